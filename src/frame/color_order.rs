//! The order of a pixel's channels.

use crate::params::choice;

choice! {
    /// A tensor's channels.
    ColorOrder {
        /// Red, green, blue.
        Rgb = "rgb",
        /// Blue, green, red.
        Bgr = "bgr",
        /// One channel, by OpenCV's weights.
        Gray = "gray",
    }
}

impl ColorOrder {
    /// The number of channels.
    pub fn channels(self) -> usize {
        if self == Self::Gray { 1 } else { 3 }
    }
}
