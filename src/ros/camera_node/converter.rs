//! The thread that turns each batch of messages into the node's outputs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use log::Level;

use super::decoder::{BatchDecoder, Ready};
use super::outputs::{Outcome, Outputs};
use super::{Shared, intrinsics};
use crate::base::throttle::Throttle;
use crate::engine::{Batch, Decoded, Engine, Entry};
use crate::error::Error;
use crate::frame::Frame;
use crate::pipeline::settings::OnMissing;
use crate::pipeline::{Fate, Known, Work};
use crate::recipe::{CameraInfo, CameraSettings, Recipe};
use crate::ros::arrival::Arrival;
use crate::ros::messages::{self, nanoseconds};

pub(super) struct Converter {
    shared: Arc<Shared>,
    /// The cameras as the log names them.
    names: Vec<String>,
    engine: Engine,
    outputs: Outputs,
    /// As it was when the present batch was taken.
    has_subscriber: bool,
    faults: Throttle,
    warnings: Throttle,
    notes: Throttle,
}

/// A camera's message, with what is known of that camera.
struct Shot<'a> {
    camera: usize,
    arrival: &'a Arrival,
    settings: &'a CameraSettings,
    known: Option<Arc<Known>>,
}

impl Converter {
    pub fn new(shared: Arc<Shared>, topics: Vec<String>, engine: Engine, outputs: Outputs) -> Self {
        let numbered = || topics.iter().enumerate().map(|(index, topic)| format!("{topic} (camera{index})")).collect();
        let names = if topics.len() > 1 { numbered() } else { topics };
        let [faults, warnings, notes] = [Throttle::FAULTS, Throttle::NOTES, Throttle::NOTES].map(Throttle::new);
        Self { shared, names, engine, outputs, has_subscriber: false, faults, warnings, notes }
    }

    /// Works until the inbox is closed. An error is one that the node cannot go on after.
    pub fn run(mut self) -> Result<()> {
        let (shared, publishers) = (self.shared.clone(), self.outputs.publishers.clone());
        let decoder = BatchDecoder::new(shared.clone());
        let decode = |work| decoder.decode(work, publishers.has_subscriber());
        let mut next = None;
        while let Some(ready) = next.take().or_else(|| shared.inbox.pop().map(decode)) {
            // A batch that is waiting already is decoded while this one is converted.
            let helpers = decoder.helpers().filter(|_| ready.images.iter().any(Option::is_some));
            let waiting = helpers.and_then(|helpers| Some((helpers, shared.inbox.try_pop()?)));
            shared.steps.fetch_add(1, Relaxed);
            let result;
            (next, result) = match waiting {
                Some((helpers, work)) => helpers.alongside(|| Some(decode(work)), || self.convert(&ready)),
                None => (None, self.convert(&ready)),
            };
            shared.steps.fetch_add(1, Relaxed);
            result?;
        }
        Ok(())
    }

    fn convert(&mut self, &Ready { ref work, ref live, has_subscriber, ref images, start }: &Ready) -> Result<()> {
        self.has_subscriber = has_subscriber;
        self.shared.expects_raw_work.store(has_subscriber && images.iter().all(Option::is_none), Relaxed);
        for image in images {
            if let Some(Err(Error::Gpu(cause))) = image {
                return Err(Error::Gpu(cause.clone()).into());
            }
        }
        let shots: Vec<_> = work
            .frames
            .iter()
            .map(|(camera, arrival)| Some(self.shot(*camera, arrival.as_ref()?, &live.recipe)))
            .collect();
        let entries = shots.iter().zip(images);
        let entries: Vec<_> =
            entries.map(|(shot, image)| self.check(work, shot.as_ref()?, &live.recipe, image)).collect();
        let usable: Vec<_> = shots.iter().zip(&entries).filter_map(|(shot, entry)| entry.and(shot.as_ref())).collect();
        let Some(first) = usable.first() else { return Ok(()) };

        let fate = if usable.len() < entries.len() && live.settings.cameras.on_missing == OnMissing::Drop {
            Fate::Unmatched
        } else {
            let entries = entries.iter().map(|entry| entry.unwrap_or(None.into()));
            match self.engine.plan_batches(&live.recipe, entries) {
                Ok(batches) => self.publish(&batches, &shots, first, start)?,
                Err(error) => {
                    self.faults.log(Level::Warn, &format!("dropped a batch from {}: {error}", self.names.join(", ")));
                    Fate::Malformed
                }
            }
        };
        self.shared.statistics.settle(fate, usable.len(), work);
        Ok(())
    }

    fn shot<'a>(&self, camera: usize, arrival: &'a Arrival, recipe: &'a Recipe) -> Shot<'a> {
        let (settings, calibrations) = (recipe.camera_at(camera), &self.shared.calibrations[camera]);
        let label = messages::label(arrival.message.header());
        if settings.needs_camera_info() && self.has_subscriber {
            calibrations.wait_for(label.stamp);
        }
        Shot { camera, arrival, settings, known: calibrations.at(&label, nanoseconds(&arrival.received)) }
    }

    /// The frame, if it is to be converted. If not, it is counted, and what is wrong with it is logged.
    fn check<'a>(
        &mut self,
        work: &'a Work<Arc<Arrival>>,
        shot: &'a Shot,
        recipe: &Recipe,
        image: &'a Option<Result<Decoded, Error>>,
    ) -> Option<Entry<'a>> {
        let planned = |frame: Frame<'a>| {
            let entry = work.entry(frame, shot.settings, shot.known.as_deref())?;
            Ok((frame, entry, self.engine.plan_batches(recipe, [entry])?[0].info().entry_shape()))
        };
        // Raw frames are checked even for nobody, since that is free and finds a wrong setting early.
        let label = shot.arrival.message.label();
        let frame = match image {
            Some(Ok(image)) => Some(Ok(image.frame())),
            Some(Err(error)) => return self.refuse(work, shot, error),
            None => shot.arrival.message.picture(&label).raw().map(|raw| Frame::new(raw, shot.settings.input_encoding)),
        };
        match frame.map(|frame| frame.map_err(Error::from).and_then(planned)) {
            Some(Ok((frame, entry, [_, height, width]))) if self.has_subscriber => {
                self.describe(shot, &frame, [width, height]);
                Some(entry)
            }
            Some(Err(error)) => self.refuse(work, shot, &error),
            _ => {
                let tensor = self.outputs.publishers.tensor.topic();
                self.notes.log(
                    Level::Info,
                    &format!("frames arrive, but none is converted until {tensor} or another output has a subscriber"),
                );
                self.shared.statistics.settle(Fate::NoSubscriber, 1, work);
                None
            }
        }
    }

    fn refuse<'a>(&mut self, work: &Work<Arc<Arrival>>, shot: &Shot, error: &Error) -> Option<Entry<'a>> {
        self.faults.log(Level::Warn, &format!("dropped a frame from {}: {error}", self.names[shot.camera]));
        let fate = match error {
            Error::NoCalibration | Error::Calibration(_) => Fate::NoCalibration,
            Error::GpuBusy(_) => Fate::NoOutput,
            _ => Fate::Malformed,
        };
        self.shared.statistics.settle(fate, 1, work);
        None
    }

    fn describe(&mut self, shot: &Shot, frame: &Frame, [width, height]: [usize; 2]) {
        let (name, format) = (&self.names[shot.camera], frame.format());
        for warning in shot.settings.warnings(frame) {
            self.warnings.log(Level::Warn, &format!("{name}: {warning}"));
        }
        let matrix = format.encoding().is_yuv().then(|| format!(" (yuv_matrix {})", shot.settings.yuv_matrix));
        self.notes
            .log(Level::Info, &format!("{name}: {format}{} becomes {width}x{height}", matrix.unwrap_or_default()));
    }

    /// `shots` has a place for each frame that the batches were planned from. They go out under the header of `first`.
    fn publish(&mut self, batches: &[Batch], shots: &[Option<Shot>], first: &Shot, start: Instant) -> Result<Fate> {
        let (header, mut fate) = (first.arrival.message.header(), Fate::Converted);
        let (stamp, received) = (nanoseconds(&header.stamp), nanoseconds(&first.arrival.received));
        self.outputs.expect(batches);
        for batch in batches {
            let of_entries: Vec<_> = batch.frames().map(|frame| shots[frame?].as_ref()).collect();
            let header_of =
                |shot: &Option<&Shot>| shot.map(|it| it.arrival.message.header().clone()).unwrap_or_default();
            self.publish_intrinsics(batch, &of_entries)?;
            match self.outputs.publish(
                &mut self.engine,
                batch,
                header,
                &Vec::from_iter(of_entries.iter().map(header_of)),
            )? {
                Outcome::NoOutput => fate = Fate::NoOutput,
                Outcome::Published => {
                    self.shared.statistics.note_tensor(start.elapsed(), self.shared.age(stamp));
                    log::debug!("published stamp={stamp} received={received} after {:?} of work", start.elapsed());
                }
            }
        }
        Ok(fate)
    }

    fn publish_intrinsics(&mut self, batch: &Batch, of_entries: &[Option<&Shot>]) -> Result<()> {
        let publisher = &self.outputs.publishers.camera_info;
        if !publisher.is_wanted() {
            return Ok(());
        }
        let [_, height, width] = batch.info().entry_shape().map(|side| side as u32);
        for (letterbox, shot) in batch.info().letterboxes.iter().zip(of_entries) {
            let Some(Shot { camera, arrival, settings, known }) = shot else { continue };
            // A box outside the frame gets the message of an uncalibrated camera, so that message `n` is box `n`'s.
            if letterbox.source_width == 0 {
                publisher.publish(&messages::camera_info(&CameraInfo::default(), arrival.message.header()))?;
                continue;
            }
            let info = settings.calibration.as_ref().map(|it| it.info()).or(known.as_ref().map(|it| &it.info));
            let follow = |info| intrinsics::follow(info, settings.rectify, letterbox, [width, height]);
            match info.ok_or("none has arrived yet".into()).and_then(|info| follow(info).map_err(|it| it.to_string())) {
                Ok(model) => publisher.publish(&messages::camera_info(&model, arrival.message.header()))?,
                Err(cause) => self.faults.log(
                    Level::Warn,
                    &format!("no use can be made of the camera_info beside {}: {cause}", self.names[*camera]),
                ),
            }
        }
        Ok(())
    }
}
