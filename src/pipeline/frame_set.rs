//! What one batch is made from.

use super::Label;
use super::calibrations::{Missing, ReceivedInfo, Ticket};
use crate::engine::{Decoded, Entry};
use crate::error::{Error, Result};
use crate::recipe::{Calibration, Recipe};

/// The frames of one batch.
pub(crate) struct FrameSet<T> {
    /// Each camera's number and its frame, or none for one that is padded.
    pub frames: Vec<(usize, Option<T>)>,
    /// With `use_regions`, the boxes to take from the one frame, or from all those of a stack.
    pub boxes: Option<Vec<[f64; 4]>>,
    /// Whether its frames have been in a batch before.
    pub is_repeat: bool,
    /// Whether a replay has announced its frames, and waits for each of its tensors.
    pub is_announced: bool,
}

/// A camera's message, with the ticket for its `camera_info`. That is filled in before the frame's batch is released.
#[derive(Clone)]
pub(crate) struct Calibrated<T> {
    pub message: T,
    pub(super) label: Label,
    pub(super) ticket: Ticket,
}

impl<T> Calibrated<T> {
    /// For a message that comes with no `camera_info`.
    pub fn alone(message: T) -> Self {
        Self { message, label: Label::default(), ticket: Ticket::default() }
    }

    /// Another form of the same message.
    pub fn with_message<U>(&self, message: U) -> Calibrated<U> {
        Calibrated { message, label: self.label.clone(), ticket: self.ticket.clone() }
    }

    pub fn camera_info(&self) -> Result<&ReceivedInfo, &Missing> {
        self.ticket.get().map_or(Err(&Missing::NoneYet), |info| info.as_deref())
    }

    fn calibration(&self) -> Result<&Calibration> {
        match self.camera_info() {
            Ok(received) => received.calibration.as_ref().map_err(|cause| Error::Calibration(cause.to_string())),
            Err(Missing::NoneYet) => Err(Error::NoCalibration),
            Err(cause) => Err(Error::Calibration(cause.to_string())),
        }
    }
}

impl<T> FrameSet<T> {
    pub fn of_frames(frames: impl IntoIterator<Item = (usize, Option<T>)>) -> Self {
        Self { frames: frames.into_iter().collect(), boxes: None, is_repeat: false, is_announced: false }
    }

    /// The same batch, with its frames in another form.
    pub fn with_frames<U>(&self, frames: impl IntoIterator<Item = (usize, Option<U>)>) -> FrameSet<U> {
        let frames = frames.into_iter().collect();
        FrameSet { frames, boxes: self.boxes.clone(), is_repeat: self.is_repeat, is_announced: self.is_announced }
    }

    pub fn present(&self) -> impl Iterator<Item = (usize, &T)> {
        self.frames.iter().filter_map(|(camera, frame)| Some((*camera, frame.as_ref()?)))
    }

    /// How many of its frames have not been counted with an earlier batch.
    pub fn new_frames(&self) -> usize {
        if self.is_repeat { 0 } else { self.present().count() }
    }
}

impl<T> FrameSet<Calibrated<T>> {
    /// What the session is to make of each place. `decoded` has room for each, and `entry_of` reads a message.
    pub fn entries<'a>(
        &'a self,
        recipe: &Recipe,
        decoded: &'a [Decoded],
        entry_of: impl Fn(&'a T, &'a Decoded) -> Entry<'a>,
    ) -> Vec<Result<Entry<'a>>> {
        let entry = |((camera, frame), decoded): (&'a (usize, Option<Calibrated<T>>), &'a Decoded)| {
            let Some(frame) = frame else { return Ok(Entry::missing()) };
            let mut entry = entry_of(&frame.message, decoded).of_camera(*camera).with_frame_id(&frame.label.frame_id);
            if recipe.camera_at(*camera).needs_camera_info() {
                entry = entry.with_calibration(frame.calibration()?);
            }
            Ok(self.boxes.as_ref().map_or(entry, |boxes| entry.with_boxes(boxes)))
        };
        self.frames.iter().zip(decoded).map(entry).collect()
    }
}
