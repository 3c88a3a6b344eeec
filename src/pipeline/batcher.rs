//! Decides what goes into each batch, for the node and for bags alike. It takes its time as an argument.

use super::calibrations::Known;
use super::matcher::{Matcher, Trouble};
use super::regions::{Label, Miss, RegionMatcher};
use super::settings::CameraOptions;
use super::{Nanos, Room};
use crate::engine::Entry;
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::recipe::CameraSettings;

/// What one batch is made from.
pub(crate) struct Work<T> {
    /// Each camera's number and its frame, or none for one that is padded.
    pub frames: Vec<(usize, Option<T>)>,
    /// With `use_regions`, the boxes to take from the one frame.
    pub boxes: Option<Vec<[f64; 4]>>,
    /// Whether that frame has been in a batch before.
    pub is_repeat: bool,
}

impl<T> Work<T> {
    pub fn of_frames(frames: impl IntoIterator<Item = (usize, Option<T>)>) -> Self {
        Self { frames: frames.into_iter().collect(), boxes: None, is_repeat: false }
    }

    pub fn present(&self) -> impl Iterator<Item = (usize, &T)> {
        self.frames.iter().filter_map(|(camera, frame)| Some((*camera, frame.as_ref()?)))
    }

    /// The frames whose fate this work decides.
    pub fn new_frames(&self) -> usize {
        if self.is_repeat { 0 } else { self.present().count() }
    }

    /// What the engine is to make of one of its frames, whose `camera_info` is `known`.
    pub fn entry<'a>(
        &'a self,
        frame: Frame<'a>,
        camera: &'a CameraSettings,
        known: Option<&'a Known>,
    ) -> Result<Entry<'a>> {
        let needed = known.filter(|_| camera.needs_camera_info()).map(|known| known.calibration.as_ref());
        let calibration = needed.transpose().map_err(|cause| Error::Calibration(cause.to_string()))?;
        let entry = Entry::new(frame).with_camera(camera).with_calibration(calibration);
        Ok(self.boxes.as_ref().map_or(entry, |boxes| entry.with_boxes(boxes)))
    }
}

pub(crate) enum Batcher<T> {
    /// A frame of each camera makes a batch.
    Cameras(Matcher<T>),
    /// A list of boxes and their frame make one.
    Regions(RegionMatcher<T>),
}

impl<T: Clone> Batcher<T> {
    /// `queue` is the room of the queue that the batches go to.
    pub fn new(cameras: usize, options: &CameraOptions, queue: Room) -> Self {
        match options.use_regions {
            false => Self::Cameras(Matcher::new(cameras, options, queue)),
            true => Self::Regions(RegionMatcher::new(cameras, options, queue)),
        }
    }

    pub fn configure(&mut self, options: &CameraOptions) {
        match self {
            Self::Cameras(matcher) => matcher.configure(options),
            Self::Regions(matcher) => matcher.configure(options),
        }
    }

    /// Adds a frame that has arrived `now`. Call [`next`](Self::next) afterwards until it gives nothing.
    pub fn push(&mut self, camera: usize, label: Label, frame: T, bytes: usize, now: Nanos) {
        match self {
            Self::Cameras(matcher) => matcher.push(camera, label.stamp, frame, bytes, now),
            Self::Regions(matcher) => matcher.push(camera, label, frame, bytes),
        }
    }

    /// Likewise for a list of boxes.
    pub fn push_boxes(&mut self, label: Label, boxes: Vec<[f64; 4]>, now: Nanos) {
        if let Self::Regions(matcher) = self {
            matcher.push_boxes(label, boxes, now);
        }
    }

    /// The next batch that can be decided by `now`, and its size in bytes.
    pub fn next(&mut self, now: Nanos) -> Option<(Work<T>, usize)> {
        match self {
            Self::Cameras(matcher) => {
                matcher.next(now).map(|(frames, bytes)| (Work::of_frames(frames.into_iter().enumerate()), bytes))
            }
            Self::Regions(matcher) => matcher.next(now),
        }
    }

    /// When to call [`next`](Self::next) again if nothing comes.
    pub fn wake(&self) -> Option<Nanos> {
        match self {
            Self::Cameras(matcher) => matcher.wake(),
            Self::Regions(matcher) => matcher.wake(),
        }
    }

    /// The frames that it holds. Any other that it was given has been in a batch, or has been dropped.
    pub fn waiting(&self) -> usize {
        match self {
            Self::Cameras(matcher) => matcher.waiting(),
            Self::Regions(matcher) => matcher.waiting(),
        }
    }

    /// Drops what it holds, and forgets what it has learnt of the cameras.
    pub fn reset(&mut self) {
        match self {
            Self::Cameras(matcher) => matcher.reset(),
            Self::Regions(matcher) => matcher.reset(),
        }
    }

    pub fn trouble(&self) -> Trouble {
        if let Self::Cameras(matcher) = self { matcher.trouble() } else { Trouble::default() }
    }

    /// The lists of boxes that have found no frame since the last call.
    pub fn take_misses(&mut self) -> Vec<Miss> {
        if let Self::Regions(matcher) = self { matcher.take_misses() } else { Vec::new() }
    }
}
