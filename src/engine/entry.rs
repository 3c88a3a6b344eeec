//! What the entries of a tensor are made from.

use crate::frame::Frame;
use crate::recipe::{Calibration, CameraSettings};

/// A frame, with what is to be taken from it. A [`Frame`] or an `Option<Frame>` serves as one.
///
/// It becomes one entry of the tensor, or one for each of its tiles or boxes.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub(super) frame: Option<Frame<'a>>,
    pub(super) camera: Option<&'a CameraSettings>,
    pub(super) calibration: Option<&'a Calibration>,
    pub(super) part: Part<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Part<'a> {
    /// The camera's crop, or its tiles.
    AsSet,
    Region([u32; 4]),
    Boxes(&'a [[f64; 4]]),
}

impl<'a> Entry<'a> {
    /// The frame, read with the recipe's camera settings.
    pub fn new(frame: Frame<'a>) -> Self {
        Some(frame).into()
    }

    /// With these camera settings in place of the recipe's.
    pub fn with_camera(self, camera: &'a CameraSettings) -> Self {
        Self { camera: Some(camera), ..self }
    }

    /// With this calibration for `rectify`, unless the camera's settings have one from `camera_info_url`.
    pub fn with_calibration(self, calibration: impl Into<Option<&'a Calibration>>) -> Self {
        Self { calibration: calibration.into(), ..self }
    }

    /// Of this `[x, y, width, height]` of the frame, in place of the camera's crop or tiles.
    pub fn with_region(self, region: [u32; 4]) -> Self {
        Self { part: Part::Region(region), ..self }
    }

    /// An entry for each box `[x1, y1, x2, y2]`, in place of the camera's crop or tiles.
    ///
    /// Each shows the pixels of the frame that its box touches. It is all padding if there are none.
    pub fn with_boxes(self, boxes: &'a [[f64; 4]]) -> Self {
        Self { part: Part::Boxes(boxes), ..self }
    }
}

impl<'a> From<Frame<'a>> for Entry<'a> {
    fn from(frame: Frame<'a>) -> Self {
        Self::new(frame)
    }
}

/// `None` gives an entry that is all padding, with an empty letterbox.
impl<'a> From<Option<Frame<'a>>> for Entry<'a> {
    fn from(frame: Option<Frame<'a>>) -> Self {
        Self { frame, camera: None, calibration: None, part: Part::AsSet }
    }
}
