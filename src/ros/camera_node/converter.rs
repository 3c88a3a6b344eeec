//! The thread that turns each batch of messages into the node's outputs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use log::Level;

use super::decoder::{BatchDecoder, CameraFrames, DecodedFrames};
use super::handshake::Delivery;
use super::intrinsics;
use super::outputs::{BoxSource, Outputs};
use super::state::{Live, NodeState};
use crate::engine::Batch;
use crate::error::Error;
use crate::frame::{FrameError, FrameFormat};
use crate::pipeline::FrameOutcome;
use crate::ros::lifecycle::{Lifecycle, Watched};
use crate::ros::messages::standard::Header;
use crate::ros::messages::{self, nanoseconds};
use crate::ros::throttle::Throttle;
use crate::session::{Judged, Session, Verdict, boxes};

pub(super) struct Converter {
    state: Arc<NodeState>,
    lifecycle: Lifecycle,
    /// `None` while the converter waits for others.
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
        state: Arc<NodeState>,
        lifecycle: Lifecycle,
        topics: Vec<String>,
        session: Session,
        outputs: Outputs,
        delivery: Arc<Delivery>,
    ) -> Self {
        let numbered = || topics.iter().enumerate().map(|(index, topic)| format!("{topic} (camera{index})")).collect();
        Self {
            state,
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
        let state = self.state.clone();
        let publishers = self.outputs.publishers.clone();
        let decoder = BatchDecoder::new(state.clone());
        let decode = |set| decoder.decode(set, publishers.has_subscriber());
        while let Some(set) = state.inbox.pop() {
            self.begin_step();
            let mut next = Some(decode(set));
            while let Some(ready) = next.take() {
                // A batch that is waiting already is decoded while this one is converted.
                let result = if let Some(helpers) = decoder.helpers_beside(&ready)
                    && let Some(set) = state.inbox.try_pop()
                {
                    helpers.alongside(|| next = Some(decode(set)), || self.convert(&ready)).1
                } else {
                    self.convert(&ready)
                };
                // The failure is made known before the engine is dropped, which may hang on a GPU that has failed.
                result.inspect_err(|error| self.lifecycle.fail(error))?;
            }
            self.watched = None;
        }
        Ok(())
    }

    /// Gives the watchdog's whole time limit to what follows.
    fn begin_step(&mut self) {
        self.watched = Some(self.lifecycle.watch("converting a frame"));
    }

    fn convert(&mut self, ready: &DecodedFrames) -> Result<()> {
        let DecodedFrames { set, live, has_subscriber, .. } = ready;
        self.begin_step();
        let is_raw = set.present().all(|(_, frame)| frame.message.image.is_raw_on_host());
        self.state.expects_raw_work.store(*has_subscriber && is_raw, Relaxed);
        self.delivery.set_tensors(0);
        if self.last_live.replace(live.clone()).is_some_and(|last| !Arc::ptr_eq(&last, live)) {
            self.session.forget_warnings();
        }
        // Raw frames are judged even for nobody, since that is cheap and finds a wrong setting early.
        if !has_subscriber && ready.has_compressed_frame() {
            self.drop_for_nobody(set, set.present().count());
            return Ok(());
        }

        let Judged { verdicts, formats, batches } = self.session.plan_each(&live.recipe, ready.entries());
        let usable = self.report(set, verdicts)?;
        let Some(&first) = usable.first() else {
            // The frames have been counted, and their list of boxes has not.
            self.state.statistics.settle(FrameOutcome::Malformed, 0, set);
            return Ok(());
        };
        if !has_subscriber {
            self.drop_for_nobody(set, usable.len());
            return Ok(());
        }
        let is_allowed = live.settings.cameras.on_missing.allows_batch(usable.len(), set.frames.len());
        let outcome = match batches {
            _ if !is_allowed => FrameOutcome::Unmatched,
            Ok(batches) => {
                self.describe(ready, &formats, &batches[0]);
                let source = |format| BoxSource { camera: set.frames[first].0, format, live: live.clone() };
                let boxes_from = formats[first].filter(|_| set.boxes.is_some()).map(source);
                self.outputs.begin_frame(batches.len(), boxes_from);
                self.publish(ready, &batches, first)?
            }
            Err(error) => {
                let problem = format!("dropped a batch from {}: {error}", self.names.join(", "));
                self.faults.log(Level::Warn, &problem);
                self.state.frame_problems.note_batch(set.frames[first].0, problem);
                FrameOutcome::Malformed
            }
        };
        self.state.statistics.settle(outcome, usable.len(), set);
        Ok(())
    }

    /// Logs and counts what is wrong with each frame, and returns the places of those that can be converted.
    fn report(&mut self, set: &CameraFrames, verdicts: Vec<Verdict>) -> Result<Vec<usize>> {
        let mut usable = Vec::new();
        for (place, verdict) in verdicts.into_iter().enumerate() {
            let (camera, Some(_)) = set.frames[place] else { continue };
            let name = &self.names[camera];
            self.state.frame_problems.note(camera, name, &verdict);
            match verdict {
                Ok(warnings) => {
                    warnings.iter().filter(|it| it.is_new).for_each(|warning| log::warn!("{name}: {warning}"));
                    usable.push(place);
                }
                Err(error @ Error::Gpu(_)) => return Err(error.into()),
                Err(error) => {
                    self.faults.log(Level::Warn, &format!("dropped a frame from {name}: {error}"));
                    self.state.statistics.count(outcome_of(&error), set.new_frames().min(1));
                }
            }
        }
        let invalid_boxes = set.boxes.iter().flatten().filter(|corners| boxes::is_invalid(corners)).count();
        self.state.statistics.update(|totals| totals.boxes_invalid += invalid_boxes as u64);
        Ok(usable)
    }

    fn drop_for_nobody(&mut self, set: &CameraFrames, frames: usize) {
        let tensor = self.outputs.publishers.tensor.topic();
        let note = format!("frames arrive, but none is converted until {tensor} or another output has a subscriber");
        self.notes.log(Level::Info, &note);
        self.state.statistics.settle(FrameOutcome::NoSubscriber, frames, set);
    }

    /// Logs what each camera sends and what that becomes, when it is news.
    fn describe(&mut self, ready: &DecodedFrames, formats: &[Option<FrameFormat>], batch: &Batch) {
        let [_, height, width] = batch.info().entry_shape();
        for (&(camera, _), format) in ready.set.frames.iter().zip(formats) {
            let Some(format) = format else { continue };
            let mut source = format.to_string();
            if format.encoding().is_yuv() {
                let matrix = ready.live.recipe.camera_at(camera).yuv_matrix.for_tags(format.color_tags);
                source += &format!(" (yuv_matrix {matrix})");
            }
            self.notes.log(Level::Info, &format!("{}: {source} becomes {width}x{height}", self.names[camera]));
        }
    }

    /// The batches go out under the header of the frame at the place `first`.
    fn publish(&mut self, ready: &DecodedFrames, batches: &[Batch], first: usize) -> Result<FrameOutcome> {
        let arrival_at = |place: usize| ready.set.frames[place].1.as_ref().map(|frame| &*frame.message);
        let header_at = |place: Option<usize>| Some(arrival_at(place?)?.image.header());
        let of_padding = Header::default();
        let first = arrival_at(first).expect("a usable place has a frame");
        let header = first.image.header();
        let stamp = nanoseconds(&header.stamp);
        let mut outcome = FrameOutcome::Converted;
        self.delivery.set_tensors(batches.len());
        for (sent, batch) in batches.iter().enumerate() {
            if ready.set.is_announced && sent > 0 {
                self.watched = None;
                self.delivery.wait(&self.state, sent);
            }
            self.begin_step();
            if self.outputs.publishers.camera_info.is_wanted() {
                self.publish_intrinsics(ready, batch)?;
            }
            let headers: Vec<_> = batch.frames().map(|place| header_at(place).unwrap_or(&of_padding)).collect();
            match self.outputs.publish(self.session.engine_mut(), batch, header, &headers)? {
                FrameOutcome::Converted => {
                    let (received, time) = (nanoseconds(&first.received), ready.start.elapsed());
                    self.state.statistics.note_tensor(time, self.state.age(stamp));
                    log::debug!("published stamp={stamp} received={received} after {time:?} of work");
                }
                failure => outcome = failure,
            }
        }
        Ok(outcome)
    }

    fn publish_intrinsics(&mut self, ready: &DecodedFrames, batch: &Batch) -> Result<()> {
        let [_, height, width] = batch.info().entry_shape().map(|side| side as u32);
        for (letterbox, place) in batch.info().letterboxes.iter().zip(batch.frames()) {
            let Some((camera, Some(frame))) = place.map(|place| &ready.set.frames[place]) else { continue };
            match intrinsics::of_entry(frame, ready.live.recipe.camera_at(*camera), letterbox, [width, height]) {
                Ok(info) => {
                    let message = messages::camera_info(&info, frame.message.image.header());
                    self.outputs.publishers.camera_info.publish(&message)?;
                }
                Err(cause) => {
                    let problem = format!("the camera_info for {} is unusable: {cause}", self.names[*camera]);
                    self.faults.log(Level::Warn, &problem);
                    self.state.frame_problems.note_intrinsics(*camera, problem);
                }
            }
        }
        Ok(())
    }
}

fn outcome_of(refusal: &Error) -> FrameOutcome {
    match refusal {
        Error::NoCalibration | Error::Calibration(_) => FrameOutcome::NoCalibration,
        Error::Frame(FrameError::UnknownRange(_)) | Error::NormalizedBoxes { .. } => FrameOutcome::Ambiguous,
        Error::GpuBusy(_) => FrameOutcome::NoOutput,
        _ => FrameOutcome::Malformed,
    }
}
