//! A caller's frame, with what is to be taken from it.

use std::ffi::c_char;
use std::ops::Range;

use super::calibration::Calibration;
use super::pixels::{Content, Pixels};
use super::{slice, text};
use crate::engine::{Decoded, Entry};
use crate::error::Result;
use crate::frame::{FrameFormat, Location};
use crate::params::ParameterError;
use crate::recipe;
use crate::settings::LibrarySettings;

/// A frame, with what is to be taken from it.
#[repr(C)]
pub struct Input {
    /// Null for a camera that is missing, whose entry is all padding.
    pub(super) pixels: *const Pixels,
    /// The number of the camera whose settings apply, or -1 to go by the frame's place.
    pub(super) camera: i32,
    /// For `rectify` without `camera_info_url`. Otherwise it may be null.
    pub(super) calibration: *const Calibration,
    /// Whether to make an entry of each box.
    pub(super) has_boxes: bool,
    /// x1, y1, x2 and y2 of each.
    pub(super) boxes: *const f64,
    pub(super) box_count: usize,
    /// By this, a stack tells whether depth is aligned to colour. It may be null.
    pub(super) frame_id: *const c_char,
}

/// An [`Input`] whose pointers have been followed.
pub(super) struct CheckedInput<'a> {
    content: Option<Content<'a>>,
    pub addresses: Range<usize>,
    camera: Option<usize>,
    calibration: Option<&'a recipe::Calibration>,
    boxes: Option<&'a [[f64; 4]]>,
    frame_id: String,
}

/// All that the plans of an input depend on, but for its file, in a form that outlives the call.
#[derive(PartialEq)]
pub(super) struct Fingerprint {
    /// Regions of one frame share its upload, so the plans say which inputs are the same frame.
    frame: Option<(FrameFormat, usize, Range<usize>)>,
    camera: Option<usize>,
    calibration: Option<recipe::Calibration>,
    /// As bits, so that a NaN equals itself.
    boxes: Option<Vec<[u64; 4]>>,
    frame_id: String,
}

/// What was decoded at one place of a call.
#[derive(Default)]
pub(super) struct KeptFile {
    /// The caller may have put another file at the same address, so only its label and bytes show that it is the same.
    file: Option<(String, Vec<u8>)>,
    camera: Option<usize>,
    pub decoded: Decoded,
}

impl KeptFile {
    /// Makes it ready for this input, and says whether it was that already.
    pub fn reuse_for(&mut self, input: &CheckedInput) -> bool {
        let file = if let Some(Content::File(picture)) = input.content { Some(picture.file()) } else { None };
        if self.camera == input.camera && self.file.as_ref().map(|(label, bytes)| (&label[..], &bytes[..])) == file {
            return true;
        }
        let file = file.map(|(label, bytes)| (label.into(), bytes.into()));
        *self = Self { file, camera: input.camera, decoded: Decoded::default() };
        false
    }
}

impl Input {
    /// # Safety
    /// For as long as the result is used, each pointer must be null or point to what its field describes.
    pub(super) unsafe fn check<'a>(&self, settings: &LibrarySettings, place: usize) -> Result<CheckedInput<'a>> {
        let recipe = settings.recipe();
        let camera = usize::try_from(self.camera).ok();
        camera.map_or(Ok(()), |number| settings.check_camera(number))?;
        recipe.check_entry_count(self.box_count)?;
        if self.boxes.is_null() && self.box_count > 0 {
            return Err(ParameterError::new("boxes", "is null, but `box_count` is not 0").into());
        }
        // SAFETY: the caller vouches for each of the three, and `boxes` is null only if there are none.
        let (pixels, calibration, corners) =
            unsafe { (self.pixels.as_ref(), self.calibration.as_ref(), slice(self.boxes, self.box_count * 4)) };
        let input_encoding = recipe.camera_at(camera.unwrap_or(place)).input_encoding;
        Ok(CheckedInput {
            // SAFETY: the caller vouches for the memory that the pixels describe.
            content: pixels.map(|pixels| unsafe { pixels.content(input_encoding) }).transpose()?,
            addresses: pixels.map(Pixels::addresses).unwrap_or_default(),
            camera,
            calibration: calibration.map(|calibration| &calibration.0),
            boxes: self.has_boxes.then_some(corners.as_chunks().0),
            // SAFETY: the caller vouches for the text.
            frame_id: if recipe.is_stacked() { unsafe { text(self.frame_id) } } else { String::new() },
        })
    }
}

impl<'a> CheckedInput<'a> {
    pub fn entry(&'a self, decoded: &'a Decoded) -> Entry<'a> {
        let mut entry = match self.content {
            Some(Content::Frame(frame)) => Entry::new(frame),
            Some(Content::File(picture)) => Entry::of_picture(picture, decoded),
            Some(Content::Video(picture)) => picture.into(),
            None => Entry::missing(),
        };
        if let Some(number) = self.camera {
            entry = entry.of_camera(number);
        }
        if let Some(boxes) = self.boxes {
            entry = entry.with_boxes(boxes);
        }
        entry.with_calibration(self.calibration).with_frame_id(&self.frame_id)
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let frame = match self.content {
            Some(Content::Frame(frame)) => Some((frame.format(), frame.first.step, self.addresses.clone())),
            Some(Content::Video(picture)) => {
                Some((picture.format(), picture.frame().first.step, self.addresses.clone()))
            }
            _ => None,
        };
        Fingerprint {
            frame,
            camera: self.camera,
            calibration: self.calibration.cloned(),
            boxes: self.boxes.map(|boxes| bytemuck::cast_slice(boxes).into()),
            frame_id: self.frame_id.clone(),
        }
    }

    /// Whether the engine's threads can start on it at once.
    pub fn is_ready_for_threads(&self) -> bool {
        match self.content {
            Some(Content::Frame(frame)) => frame.first.location == Location::Ordinary,
            Some(Content::File(_)) => false,
            Some(Content::Video(picture)) => !picture.is_on_gpu(),
            None => true,
        }
    }
}
