//! What the entries of a tensor are made from.

use super::decoded::Decoded;
use crate::backend::cuda::PooledMemory;
use crate::error::Error;
use crate::frame::{Encoding, Frame, Picture, is_compressed_depth};
use crate::recipe::{Calibration, CameraSettings, Recipe};
use crate::video::VideoPicture;

/// A frame or a picture, with what is to be taken from it. A [`Frame`], an `Option<Frame>` or a `&VideoPicture`
/// serves as one.
///
/// It becomes one entry of the tensor, or one for each of its tiles or boxes.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub(super) pixels: EntryPixels<'a>,
    pub(crate) selection: Selection<'a>,
    pub(crate) calibration: Option<&'a Calibration>,
    pub(super) frame_id: &'a str,
    pub(crate) rig: u64,
    camera: Option<&'a CameraSettings>,
    pub(crate) camera_number: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum EntryPixels<'a> {
    Missing,
    Frame(Frame<'a>),
    Picture(Picture<'a, 'a>, &'a Decoded),
    Video(&'a VideoPicture),
}

/// What is taken from the frame.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Selection<'a> {
    /// Whichever the camera's settings ask for.
    CropOrTiles,
    Region([u32; 4]),
    Boxes(&'a [[f64; 4]]),
}

impl<'a> Entry<'a> {
    /// The frame, read with the recipe's camera settings.
    pub fn new(frame: Frame<'a>) -> Self {
        Self::of(EntryPixels::Frame(frame))
    }

    /// A camera's message or a picture file. If it is compressed, it is decoded into `decoded` when it is first needed.
    pub fn of_picture(picture: Picture<'a, 'a>, decoded: &'a Decoded) -> Self {
        Self::of(EntryPixels::Picture(picture, decoded))
    }

    /// An entry that is all padding, with an empty letterbox, for a camera that sent nothing.
    pub fn missing() -> Self {
        Self::of(EntryPixels::Missing)
    }

    fn of(pixels: EntryPixels<'a>) -> Self {
        Self {
            pixels,
            selection: Selection::CropOrTiles,
            calibration: None,
            frame_id: "",
            rig: 0,
            camera: None,
            camera_number: None,
        }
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

    /// With its message's `frame_id`, by which a stack tells whether depth is aligned to colour.
    pub fn with_frame_id(self, frame_id: &'a str) -> Self {
        Self { frame_id, ..self }
    }

    /// Of this `[x, y, width, height]` of the frame, in place of the camera's crop or tiles.
    pub fn with_region(self, region: [u32; 4]) -> Self {
        Self { selection: Selection::Region(region), ..self }
    }

    /// An entry for each box `[x1, y1, x2, y2]`, in place of the camera's crop or tiles.
    ///
    /// Each shows the pixels of the frame that its box touches. It is all padding if there are none.
    pub fn with_boxes(self, boxes: &'a [[f64; 4]]) -> Self {
        Self { selection: Selection::Boxes(boxes), ..self }
    }

    /// Whether it has a picture that is still to be decoded.
    pub fn is_compressed(&self) -> bool {
        matches!(self.pixels, EntryPixels::Picture(picture, decoded) if !decoded.is_filled() && picture.raw().is_none())
    }

    /// Whether it will prove to be depth, if it has these settings and can be read at all.
    pub(super) fn is_depth(&self, settings: &CameraSettings) -> bool {
        match (self.pixels, settings.input_encoding) {
            (EntryPixels::Picture(Picture::Compressed { format, .. }, _), stated) if is_compressed_depth(format) => {
                stated.is_none_or(|stated| stated.name() != "mono16")
            }
            (_, Some(stated)) => stated.is_depth(),
            (EntryPixels::Frame(frame), None) => frame.format().encoding().is_depth(),
            (EntryPixels::Picture(Picture::Raw(raw), _), None) => {
                Encoding::named(raw.encoding).is_some_and(Encoding::is_depth)
            }
            (_, None) => false,
        }
    }

    /// What holds its pixels, once one of our decoders has left them on the GPU.
    pub(super) fn pooled_memory(&self) -> Option<&'a PooledMemory> {
        match self.pixels {
            EntryPixels::Picture(_, decoded) => decoded.pooled_memory(),
            EntryPixels::Video(picture) => picture.pooled_memory(),
            EntryPixels::Missing | EntryPixels::Frame(_) => None,
        }
    }

    pub(crate) fn is_missing(&self) -> bool {
        matches!(self.pixels, EntryPixels::Missing)
    }

    /// Whether only its place in the batch says which camera it is from.
    pub(super) fn goes_by_place(&self) -> bool {
        self.camera.is_none() && self.camera_number.is_none()
    }

    /// The number of the camera that sent it.
    pub(crate) fn sender(&self, place: usize) -> usize {
        self.camera_number.unwrap_or(place)
    }

    pub(crate) fn settings<'s>(&'s self, recipe: &'s Recipe, place: usize) -> &'s CameraSettings {
        self.camera.unwrap_or(recipe.camera_at(self.sender(place)))
    }

    /// The calibration that it is to be rectified by, if it has these settings.
    pub(crate) fn rectified_by<'s>(&'s self, settings: &'s CameraSettings) -> Option<&'s Calibration> {
        if settings.rectify { settings.calibration.as_ref().or(self.calibration) } else { None }
    }

    /// Adds the camera's number to an error, where the caller has given no other way to tell whose settings apply.
    pub(crate) fn name_camera_in(&self, cause: Error, recipe: &Recipe, place: usize) -> Error {
        let is_cameras_fault = !cause.is_of_gpu() && !matches!(cause, Error::Allocation { .. });
        if is_cameras_fault && recipe.is_for_rig() && self.goes_by_place() {
            return Error::Camera { index: place, cause: Box::new(cause) };
        }
        cause
    }
}

impl<'a> From<Frame<'a>> for Entry<'a> {
    fn from(frame: Frame<'a>) -> Self {
        Self::new(frame)
    }
}

impl<'a> From<&'a VideoPicture> for Entry<'a> {
    fn from(picture: &'a VideoPicture) -> Self {
        Self::of(EntryPixels::Video(picture))
    }
}

/// `None` gives [`Entry::missing`].
impl<'a> From<Option<Frame<'a>>> for Entry<'a> {
    fn from(frame: Option<Frame<'a>>) -> Self {
        frame.map_or_else(Self::missing, Self::new)
    }
}
