//! What the entries of a tensor are made from.

use crate::frame::Frame;
use crate::recipe::{Calibration, CameraSettings, Recipe};

/// A frame, with what is to be taken from it. A [`Frame`] or an `Option<Frame>` serves as one.
///
/// It becomes one entry of the tensor, or one for each of its tiles or boxes.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub(crate) frame: Option<Frame<'a>>,
    camera: Option<&'a CameraSettings>,
    camera_number: Option<usize>,
    pub(crate) rig: u64,
    calibration: Option<&'a Calibration>,
    pub(crate) part: Part<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Part<'a> {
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

    /// From the recipe's camera with this number. Otherwise the entry's place in the batch says which camera it is from.
    pub fn of_camera(self, number: usize) -> Self {
        Self { camera_number: Some(number), ..self }
    }

    /// From the rig with this number, where one [`Session`](crate::Session) serves several. It then keeps what it has
    /// learnt of their cameras apart.
    pub fn of_rig(self, rig: u64) -> Self {
        Self { rig, ..self }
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

    /// Whether only its place in the batch says which camera it is from.
    pub(super) fn goes_by_place(&self) -> bool {
        self.camera.is_none() && self.camera_number.is_none()
    }

    /// What tells its camera from the others, even where they all have the same settings.
    pub(crate) fn sender(&self, place: usize) -> (u64, usize) {
        (self.rig, self.camera_number.unwrap_or(place))
    }

    /// The camera whose settings it has, at this place in a batch. A recipe without a rig has only one.
    pub(crate) fn camera_number(&self, recipe: &Recipe, place: usize) -> usize {
        self.camera_number.unwrap_or(if recipe.cameras().is_empty() { 0 } else { place })
    }

    pub(crate) fn settings<'s>(&'s self, recipe: &'s Recipe, place: usize) -> &'s CameraSettings {
        self.camera.unwrap_or(recipe.camera_at(self.camera_number(recipe, place)))
    }

    /// The one that it is to be rectified by, if it has these settings.
    pub(crate) fn calibration<'s>(&'s self, settings: &'s CameraSettings) -> Option<&'s Calibration> {
        settings.calibration.as_ref().or(self.calibration).filter(|_| settings.rectify)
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
        Self { frame, camera: None, camera_number: None, rig: 0, calibration: None, part: Part::AsSet }
    }
}
