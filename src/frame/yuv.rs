//! What a YUV frame's numbers mean.

use super::FrameError;
use crate::params::choice;

choice! {
    /// The colour matrix and range of YUV frames. Only a video stream can state its own.
    YuvMatrix {
        /// What a video stream's tags say, and otherwise `Bt601`.
        Auto = "auto",
        /// BT.601 with luma on 16..235, as in OpenCV and cv_bridge.
        Bt601 = "bt601",
        /// BT.601 on 0..255, as from Raspberry Pi cameras.
        Bt601Full = "bt601_full",
        /// BT.709 with luma on 16..235.
        Bt709 = "bt709",
        /// BT.709 on 0..255.
        Bt709Full = "bt709_full",
    }
}

/// What a frame itself says of its matrix and range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColorTags {
    None,
    Known(YuvMatrix),
    /// It says nothing, and its kind of sender often uses the full range.
    Doubtful,
    /// By its number in ITU-T H.273.
    OtherMatrix(u8),
}

impl YuvMatrix {
    /// The one that applies to a frame with these tags. It is never `Auto`.
    pub(crate) fn for_tags(self, tags: ColorTags) -> Self {
        match (self, tags) {
            (Self::Auto, ColorTags::Known(tagged)) => tagged,
            (Self::Auto, _) => Self::Bt601,
            (stated, _) => stated,
        }
    }

    /// Refuses tags that leave `Auto` to guess.
    pub(crate) fn check(self, tags: ColorTags) -> Result<(), FrameError> {
        match (self, tags) {
            (Self::Auto, ColorTags::Doubtful) => Err(FrameError::UnknownRange(
                "the video does not say whether its levels are on 16..235 or 0..255: set `yuv_matrix` to bt601 or \
                 bt601_full. Isaac ROS sends bt601_full"
                    .into(),
            )),
            (Self::Auto, ColorTags::OtherMatrix(number)) => {
                let name = if matches!(number, 9 | 10) { "BT.2020".into() } else { format!("number {number}") };
                Err(FrameError::UnknownRange(format!(
                    "the video's colour matrix is {name}: have the sender use BT.601 or BT.709, or set `yuv_matrix` if \
                     only the tag is wrong"
                )))
            }
            _ => Ok(()),
        }
    }
}
