//! What one batch is made from.

use super::calibrations::{Missing, ReceivedInfo, Ticket};
use crate::engine::Entry;
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::recipe::Recipe;

/// The frames of one batch.
pub(crate) struct Work<T> {
    /// Each camera's number and its frame, or none for one that is padded.
    pub frames: Vec<(usize, Option<T>)>,
    /// With `use_regions`, the boxes to take from the one frame.
    pub boxes: Option<Vec<[f64; 4]>>,
    /// Whether that frame has been in a batch before.
    pub is_repeat: bool,
    /// Whether a replay has announced its frames, and waits for each of its tensors.
    pub is_announced: bool,
}

/// A camera's message, with the `camera_info` that it was given when it arrived.
#[derive(Clone)]
pub(crate) struct Calibrated<T> {
    pub message: T,
    pub(super) ticket: Ticket,
}

impl<T> Calibrated<T> {
    /// For a message that comes with no `camera_info`.
    pub fn alone(message: T) -> Self {
        Self { message, ticket: Ticket::default() }
    }

    /// Another form of the same message.
    pub fn with_message<U>(&self, message: U) -> Calibrated<U> {
        Calibrated { message, ticket: self.ticket.clone() }
    }

    pub fn camera_info(&self) -> Result<&ReceivedInfo, &Missing> {
        self.ticket.get().map_or(Err(&Missing::NoneYet), |info| info.as_deref())
    }
}

impl<T> Work<T> {
    pub fn of_frames(frames: impl IntoIterator<Item = (usize, Option<T>)>) -> Self {
        Self { frames: frames.into_iter().collect(), boxes: None, is_repeat: false, is_announced: false }
    }

    pub fn present(&self) -> impl Iterator<Item = (usize, &T)> {
        self.frames.iter().filter_map(|(camera, frame)| Some((*camera, frame.as_ref()?)))
    }

    /// How many of its frames have not been counted with an earlier batch.
    pub fn new_frames(&self) -> usize {
        if self.is_repeat { 0 } else { self.present().count() }
    }
}

impl<T> Work<Calibrated<T>> {
    /// What the session is to make of each place. `read` gives the frame in the message at a place.
    pub fn entries<'a>(
        &'a self,
        recipe: &Recipe,
        mut read: impl FnMut(usize, &'a T) -> Result<Frame<'a>>,
    ) -> Vec<Result<Entry<'a>>> {
        let entry = |(place, (camera, shot)): (usize, &'a (usize, Option<Calibrated<T>>))| {
            let Some(shot) = shot else { return Ok(None.into()) };
            let mut entry = Entry::new(read(place, &shot.message)?).of_camera(*camera);
            if recipe.camera_at(*camera).needs_camera_info() {
                let calibration = match shot.camera_info() {
                    Ok(received) => {
                        received.calibration.as_ref().map_err(|cause| Error::Calibration(cause.to_string()))?
                    }
                    Err(Missing::NoneYet) => return Err(Error::NoCalibration),
                    Err(cause) => return Err(Error::Calibration(cause.to_string())),
                };
                entry = entry.with_calibration(calibration);
            }
            Ok(self.boxes.as_ref().map_or(entry, |boxes| entry.with_boxes(boxes)))
        };
        self.frames.iter().enumerate().map(entry).collect()
    }
}
