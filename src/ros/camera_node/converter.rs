//! The thread that turns each batch of messages into the node's outputs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use log::Level;

use super::decoder::{BatchDecoder, Frames, Ready};
use super::handshake::Delivery;
use super::outputs::{Outcome, Outputs};
use super::{Live, NodeState, intrinsics};
use crate::base::throttle::Throttle;
use crate::engine::Batch;
use crate::error::Error;
use crate::frame::{Frame, FrameError, FrameFormat};
use crate::pipeline::settings::OnMissing;
use crate::pipeline::{Calibrated, FrameOutcome};
use crate::recipe::{CameraInfo, Recipe};
use crate::ros::arrival::Arrival;
use crate::ros::lifecycle::{Lifecycle, Watched};
use crate::ros::messages::{self, nanoseconds};
use crate::session::{Judged, Session, Verdict, is_invalid_box};

pub(super) struct Converter {
    shared: Arc<NodeState>,
    lifecycle: Lifecycle,
    /// Nothing, while the converter waits for others.
    watched: Option<Watched>,
    /// The cameras as the log names them.
    names: Vec<String>,
    session: Session,
    outputs: Outputs,
    delivery: Arc<Delivery>,
    /// The parameters that the last batch had.
    last_live: Option<Arc<Live>>,
    faults: Throttle,
    notes: Throttle,
}

impl Converter {
    pub fn new(
        shared: Arc<NodeState>,
        lifecycle: Lifecycle,
        topics: Vec<String>,
        session: Session,
        outputs: Outputs,
        delivery: Arc<Delivery>,
    ) -> Self {
        let numbered = || topics.iter().enumerate().map(|(index, topic)| format!("{topic} (camera{index})")).collect();
        Self {
            shared,
            lifecycle,
            watched: None,
            names: if topics.len() > 1 { numbered() } else { topics },
            session,
            outputs,
            delivery,
            last_live: None,
            faults: Throttle::new(Throttle::FAULTS),
            notes: Throttle::new(Throttle::NOTES),
        }
    }

    /// Works until the inbox is closed. An error is one that the node cannot go on after.
    pub fn run(mut self) -> Result<()> {
        let (shared, publishers) = (self.shared.clone(), self.outputs.publishers.clone());
        let decoder = BatchDecoder::new(shared.clone());
        let decode = |work| decoder.decode(work, publishers.has_subscriber());
        while let Some(work) = shared.inbox.pop() {
            self.begin_step();
            let mut next = Some(decode(work));
            while let Some(ready) = next.take() {
                self.begin_step();
                // A batch that is waiting already is decoded while this one is converted.
                let may_overlap = ready.images.iter().any(Option::is_some) && !ready.work.is_announced;
                let helpers = decoder.helpers().filter(|_| may_overlap);
                let result = match helpers.and_then(|helpers| Some((helpers, shared.inbox.try_pop()?))) {
                    Some((helpers, work)) => helpers.alongside(|| next = Some(decode(work)), || self.convert(ready)).1,
                    None => self.convert(ready),
                };
                // The failure is made known before the engine is dropped, which may hang on a GPU that has failed.
                result.inspect_err(|error| self.lifecycle.fail(error))?;
            }
            self.watched = None;
        }
        Ok(())
    }

    fn begin_step(&mut self) {
        self.watched = Some(self.lifecycle.watch("converting a frame"));
    }

    fn convert(&mut self, Ready { work, live, has_subscriber, images, mut failures, start }: Ready) -> Result<()> {
        let is_raw = work.present().all(|(_, frame)| !frame.message.is_compressed());
        self.shared.expects_raw_work.store(has_subscriber && is_raw, Relaxed);
        self.delivery.set_tensors(0);
        if self.last_live.replace(live.clone()).is_some_and(|last| !Arc::ptr_eq(&last, &live)) {
            self.session.forget_warnings();
        }
        // Raw frames are judged even for nobody, since that is cheap and finds a wrong setting early.
        if !has_subscriber && !is_raw {
            self.drop_for_nobody(&work, work.present().count());
            return Ok(());
        }

        let recipe = &live.recipe;
        let mut formats = Vec::new();
        let entries = work.entries(recipe, |place, arrival| {
            let camera = work.frames[place].0;
            let frame = match (&images[place], failures[place].take()) {
                (Some(image), _) => image.frame(),
                (None, Some(error)) => return Err(error),
                (None, None) => {
                    let label = arrival.message.label();
                    let raw = arrival.message.picture(&label).raw().expect("the others have been decoded");
                    Frame::new(raw, recipe.camera_at(camera).input_encoding)?
                }
            };
            formats.push((place, frame.format()));
            Ok(frame)
        });
        let Judged { verdicts, batches } = self.session.plan_each(recipe, entries);
        let usable = self.report(&work, verdicts)?;
        let Some(&first) = usable.first() else { return Ok(()) };
        if !has_subscriber {
            self.drop_for_nobody(&work, usable.len());
            return Ok(());
        }

        let outcome = match batches {
            _ if usable.len() < work.frames.len() && live.settings.cameras.on_missing == OnMissing::Drop => {
                FrameOutcome::Unmatched
            }
            Ok(batches) => {
                for (place, format) in formats.into_iter().filter(|(place, _)| usable.contains(place)) {
                    self.describe(work.frames[place].0, format, recipe, &batches[0]);
                }
                self.publish(&work, recipe, &batches, first, start)?
            }
            Err(error) => {
                self.faults.log(Level::Warn, &format!("dropped a batch from {}: {error}", self.names.join(", ")));
                FrameOutcome::Malformed
            }
        };
        self.shared.statistics.settle(outcome, usable.len(), &work);
        Ok(())
    }

    /// Logs and counts what is wrong with each frame, and returns the places of those that can be converted.
    fn report(&mut self, work: &Frames, verdicts: Vec<Verdict>) -> Result<Vec<usize>> {
        let mut usable = Vec::new();
        for (place, verdict) in verdicts.into_iter().enumerate().filter(|(place, _)| work.frames[*place].1.is_some()) {
            let camera = work.frames[place].0;
            let name = &self.names[camera];
            self.shared.frame_problems.note(camera, name, &verdict);
            match verdict {
                Ok(warnings) => {
                    warnings.iter().filter(|it| it.is_new).for_each(|warning| log::warn!("{name}: {warning}"));
                    usable.push(place);
                }
                Err(error @ Error::Gpu(_)) => return Err(error.into()),
                Err(error) => {
                    self.faults.log(Level::Warn, &format!("dropped a frame from {name}: {error}"));
                    self.shared.statistics.settle(outcome_of(&error), 1, work);
                }
            }
        }
        if let Some(boxes) = &work.boxes {
            self.shared.statistics.count_invalid_boxes(boxes.iter().filter(|it| is_invalid_box(it)).count());
        }
        Ok(usable)
    }

    fn drop_for_nobody(&mut self, work: &Frames, frames: usize) {
        let tensor = self.outputs.publishers.tensor.topic();
        let note = format!("frames arrive, but none is converted until {tensor} or another output has a subscriber");
        self.notes.log(Level::Info, &note);
        self.shared.statistics.settle(FrameOutcome::NoSubscriber, frames, work);
    }

    fn describe(&mut self, camera: usize, format: FrameFormat, recipe: &Recipe, batch: &Batch) {
        let [_, height, width] = batch.info().entry_shape();
        let matrix =
            format.encoding().is_yuv().then(|| format!(" (yuv_matrix {})", recipe.camera_at(camera).yuv_matrix));
        let note = format!("{}: {format}{} becomes {width}x{height}", self.names[camera], matrix.unwrap_or_default());
        self.notes.log(Level::Info, &note);
    }

    /// The batches go out under the header of the frame at the place `first`.
    fn publish(
        &mut self,
        work: &Frames,
        recipe: &Recipe,
        batches: &[Batch],
        first: usize,
        start: Instant,
    ) -> Result<FrameOutcome> {
        let arrival_at = |place: usize| work.frames[place].1.as_ref().map(|frame| &*frame.message);
        let first = arrival_at(first).expect("a usable place has a frame");
        let header = first.message.header();
        let (stamp, received) = (nanoseconds(&header.stamp), nanoseconds(&first.received));
        let mut outcome = FrameOutcome::Converted;
        self.delivery.set_tensors(batches.len());
        self.outputs.begin_frame(batches.len());
        for (sent, batch) in batches.iter().enumerate() {
            if work.is_announced && sent > 0 {
                self.watched = None;
                self.delivery.wait(&self.shared, sent);
            }
            self.begin_step();
            self.publish_intrinsics(work, recipe, batch)?;
            let header_of = |place: Option<usize>| Some(arrival_at(place?)?.message.header().clone());
            let headers: Vec<_> = batch.frames().map(|place| header_of(place).unwrap_or_default()).collect();
            match self.outputs.publish(self.session.engine_mut(), batch, header, &headers)? {
                Outcome::NoOutput => outcome = FrameOutcome::NoOutput,
                Outcome::Published => {
                    self.shared.statistics.note_tensor(start.elapsed(), self.shared.age(stamp));
                    log::debug!("published stamp={stamp} received={received} after {:?} of work", start.elapsed());
                }
            }
        }
        Ok(outcome)
    }

    fn publish_intrinsics(&mut self, work: &Frames, recipe: &Recipe, batch: &Batch) -> Result<()> {
        let publisher = &self.outputs.publishers.camera_info;
        if !publisher.is_wanted() {
            return Ok(());
        }
        let [_, height, width] = batch.info().entry_shape().map(|side| side as u32);
        for (letterbox, place) in batch.info().letterboxes.iter().zip(batch.frames()) {
            let Some((camera, Some(frame))) = place.map(|place| &work.frames[place]) else { continue };
            let settings = recipe.camera_at(*camera);
            let follow = |info| intrinsics::follow(info, settings.rectify, letterbox, [width, height]);
            let model = match &settings.calibration {
                // A box outside the frame gets the message of an uncalibrated camera, so that message `n` is box `n`'s.
                _ if letterbox.source_width == 0 => Ok(CameraInfo::default()),
                Some(from_file) => follow(from_file.info()).map_err(|cause| cause.to_string()),
                None => from_topic(frame).and_then(|info| follow(info).map_err(|cause| cause.to_string())),
            };
            match model {
                Ok(model) => publisher.publish(&messages::camera_info(&model, frame.message.message.header()))?,
                Err(cause) => {
                    let problem = format!("the camera_info for {} is unusable: {cause}", self.names[*camera]);
                    self.faults.log(Level::Warn, &problem);
                    self.shared.frame_problems.note_intrinsics(*camera, problem);
                }
            }
        }
        Ok(())
    }
}

fn from_topic(frame: &Calibrated<Arc<Arrival>>) -> Result<&CameraInfo, String> {
    frame.camera_info().map(|known| &known.info).map_err(ToString::to_string)
}

fn outcome_of(refusal: &Error) -> FrameOutcome {
    match refusal {
        Error::NoCalibration | Error::Calibration(_) => FrameOutcome::NoCalibration,
        Error::Frame(FrameError::UnknownRange(_)) | Error::NormalizedBoxes { .. } => FrameOutcome::Ambiguous,
        Error::GpuBusy(_) => FrameOutcome::NoOutput,
        _ => FrameOutcome::Malformed,
    }
}
