//! The steps that belong to a camera, and not to the model.

use super::{Flip, RecipeOptions, Rotation, YuvMatrix};
use crate::base::limits::SOURCE_SIDE;
use crate::frame::Encoding;
use crate::params::ParameterError;

/// How one camera's frames become the upright picture that a recipe then resizes.
///
/// A [`Recipe`](super::Recipe) holds the settings for every camera. An entry of a batch can have its own. The fields
/// mean what those of the same name in [`RecipeOptions`] do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "RecipeOptions documents them")]
pub struct CameraSettings {
    pub input_encoding: Option<Encoding>,
    pub input_bits: u32,
    pub yuv_matrix: YuvMatrix,
    pub crop: Option<[u32; 4]>,
    pub rotate: Rotation,
    pub flip: Flip,
}

impl From<&RecipeOptions> for CameraSettings {
    fn from(&RecipeOptions { input_encoding, input_bits, yuv_matrix, crop, rotate, flip, .. }: &RecipeOptions) -> Self {
        Self { input_encoding, input_bits, yuv_matrix, crop, rotate, flip }
    }
}

impl Default for CameraSettings {
    fn default() -> Self {
        (&RecipeOptions::default()).into()
    }
}

impl CameraSettings {
    pub(crate) fn check(&self) -> Result<(), ParameterError> {
        match self.crop {
            Some([_, _, 0, _] | [_, _, _, 0]) => {
                Err(ParameterError::new("crop", "has no area: give [x, y, width, height], or [] for no crop"))
            }
            Some(crop) if crop.iter().any(|&number| number > SOURCE_SIDE) => Err(ParameterError::new(
                "crop",
                format!("is {crop:?}, and no frame is over {SOURCE_SIDE} pixels a side"),
            )),
            _ if !(1..=16).contains(&self.input_bits) => Err(ParameterError::new("input_bits", "must be 1 to 16")),
            _ => Ok(()),
        }
    }
}
