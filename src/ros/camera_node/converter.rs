//! The thread that turns each batch of messages into the node's outputs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use log::Level;

use super::outputs::{Outcome, Outputs};
use super::{Shared, intrinsics};
use crate::base::sync::lock;
use crate::base::throttle::Throttle;
use crate::engine::Engine;
use crate::error::Error;
use crate::frame::{Frame, Image};
use crate::pipeline::Fate;
use crate::pipeline::settings::OnMissing;
use crate::recipe::Recipe;
use crate::ros::arrival::Arrival;
use crate::ros::messages::standard::Header;
use crate::ros::messages::{nanoseconds, sensor};
use crate::tensor::TensorInfo;

pub(super) struct Converter {
    shared: Arc<Shared>,
    /// The cameras' topics.
    topics: Vec<String>,
    engine: Engine,
    outputs: Outputs,
    /// Whether the last batch had one, and so the next will probably be converted.
    had_subscriber: bool,
    faults: Throttle,
    warnings: Throttle,
    notes: Throttle,
}

impl Converter {
    pub fn new(shared: Arc<Shared>, topics: Vec<String>, engine: Engine, outputs: Outputs) -> Self {
        let [faults, warnings, notes] = [Throttle::FAULTS, Throttle::NOTES, Throttle::NOTES].map(Throttle::new);
        Self { shared, topics, engine, outputs, had_subscriber: false, faults, warnings, notes }
    }

    /// Works until the inbox is closed. An error is one that the node cannot go on after.
    pub fn run(mut self) -> Result<()> {
        while let Some(arrivals) = self.shared.inbox.pop() {
            self.shared.steps.fetch_add(1, Relaxed);
            let result = self.convert(&arrivals);
            self.shared.steps.fetch_add(1, Relaxed);
            result?;
        }
        Ok(())
    }

    fn convert(&mut self, arrivals: &[Option<Arrival>]) -> Result<()> {
        let (start, shared) = (Instant::now(), self.shared.clone());
        if self.had_subscriber && !arrivals.iter().flatten().any(|it| it.message.picture("").is_compressed()) {
            self.engine.workers().rouse();
        }
        // Taken once, so that a change applies between batches.
        let (recipe, on_missing) = {
            let live = lock(&shared.live);
            (live.recipe.clone(), live.cameras.on_missing)
        };
        let has_subscriber = self.outputs.publishers.has_subscriber();
        self.had_subscriber = has_subscriber;
        let mut decoded = vec![None; arrivals.len()];
        let frames = arrivals.iter().zip(&mut decoded).enumerate();
        let frames: Vec<_> = frames
            .map(|(camera, (arrival, storage))| self.check(camera, arrival.as_ref()?, &recipe, storage, has_subscriber))
            .collect();
        let usable = frames.iter().flatten().count();
        let Some(first) = frames.iter().position(Option::is_some).and_then(|camera| arrivals[camera].as_ref()) else {
            return Ok(());
        };
        if usable < frames.len() && on_missing == OnMissing::Drop {
            shared.statistics.count(Fate::Unmatched, usable);
            return Ok(());
        }

        let header_of = |(frame, arrival): (&Option<Frame>, &Option<Arrival>)| {
            frame.and(arrival.as_ref()).map(|it| it.message.header().clone())
        };
        let headers: Vec<_> = frames.iter().zip(arrivals).map(|entry| header_of(entry).unwrap_or_default()).collect();
        let header = first.message.header();
        let published = self.engine.plan(&recipe, frames).map_err(Into::into).and_then(|batch| {
            self.publish_intrinsics(batch.info(), &headers)?;
            self.outputs.publish(&mut self.engine, &batch, header, &headers)
        });
        match published {
            Ok(Outcome::NoOutput) => shared.statistics.count(Fate::NoOutput, usable),
            Ok(Outcome::Published) => {
                shared.statistics.count(Fate::Converted, usable);
                let (stamp, received) = (nanoseconds(&header.stamp), nanoseconds(&first.received));
                shared.statistics.note_tensor(start.elapsed(), shared.age(stamp));
                log::debug!("published stamp={stamp} received={received} after {:?} of work", start.elapsed());
            }
            Err(error) if matches!(error.downcast_ref(), None | Some(Error::Gpu(_))) => return Err(error),
            Err(error) => {
                shared.statistics.count(Fate::Malformed, usable);
                self.faults.log(Level::Warn, &format!("dropped a batch from {}: {error}", self.topics.join(", ")));
            }
        }
        Ok(())
    }

    /// The frame, if it is to be converted. If not, it is counted, and what is wrong with it is logged.
    fn check<'a>(
        &mut self,
        camera: usize,
        arrival: &'a Arrival,
        recipe: &Recipe,
        storage: &'a mut Option<Image>,
        has_subscriber: bool,
    ) -> Option<Frame<'a>> {
        let (topic, statistics) = (&self.topics[camera], &self.shared.statistics);
        let planned =
            |frame: Frame<'a>| self.engine.plan(recipe, [frame]).map(|batch| (frame, batch.info().entry_shape()));
        // Raw frames are checked even for nobody, since that is free and finds a wrong setting early.
        let label = arrival.message.label();
        let picture =
            Some(arrival.message.picture(&label)).filter(|picture| has_subscriber || !picture.is_compressed());
        let frame = picture.map(|picture| picture.frame(recipe.options().input_encoding, storage));
        match frame.map(|frame| frame.map_err(Error::from).and_then(planned)) {
            Some(Err(error)) => {
                statistics.count(Fate::Malformed, 1);
                self.faults.log(Level::Warn, &format!("dropped a frame from {topic}: {error}"));
                None
            }
            Some(Ok((frame, [_, height, width]))) if has_subscriber => {
                for warning in frame.warnings(recipe.options()) {
                    self.warnings.log(Level::Warn, &format!("{topic}: {warning}"));
                }
                let format = frame.format();
                let matrix =
                    format.encoding().is_yuv().then(|| format!(" (yuv_matrix {})", recipe.options().yuv_matrix));
                self.notes.log(
                    Level::Info,
                    &format!("{topic}: {format}{} becomes {width}x{height}", matrix.unwrap_or_default()),
                );
                Some(frame)
            }
            _ => {
                statistics.count(Fate::NoSubscriber, 1);
                let tensor = self.outputs.publishers.tensor.topic();
                self.notes.log(
                    Level::Info,
                    &format!("frames arrive, but none is converted until {tensor} or another output has a subscriber"),
                );
                None
            }
        }
    }

    fn publish_intrinsics(&mut self, info: &TensorInfo, headers: &[Header]) -> Result<()> {
        let publisher = &self.outputs.publishers.camera_info;
        if !publisher.is_wanted() {
            return Ok(());
        }
        let [_, height, width] = info.entry_shape().map(|side| side as u32);
        for (camera, letterbox) in
            info.letterboxes.iter().enumerate().filter(|(_, letterbox)| letterbox.source_width > 0)
        {
            let known =
                lock(&self.shared.camera_infos)[camera].clone().ok_or_else(|| "none has arrived yet".to_string());
            match known.and_then(|known| intrinsics::follow(&known, letterbox, [width, height])) {
                Ok(model) => publisher.publish(&sensor::CameraInfo { header: headers[camera].clone(), ..model })?,
                Err(cause) => self.faults.log(
                    Level::Warn,
                    &format!("no use can be made of the camera_info beside {}: {cause}", self.topics[camera]),
                ),
            }
        }
        Ok(())
    }
}
