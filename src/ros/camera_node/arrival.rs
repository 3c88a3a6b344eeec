//! A camera's message, as it waits to be converted.

use crate::frame::{Picture, RawFrame};
use crate::ros::messages::standard::Header;
use crate::ros::messages::{Time, sensor};

pub(super) struct Arrival {
    pub message: ImageMessage,
    pub received: Time,
}

pub(super) enum ImageMessage {
    Raw(sensor::Image),
    Compressed(sensor::CompressedImage),
}

impl ImageMessage {
    pub fn header(&self) -> &Header {
        match self {
            Self::Raw(image) => &image.header,
            Self::Compressed(image) => &image.header,
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Raw(image) => image.data.len(),
            Self::Compressed(image) => image.data.len(),
        }
    }

    /// The encoding or format, for [`picture`](Self::picture).
    pub fn label(&self) -> String {
        match self {
            Self::Raw(image) => image.encoding.to_string(),
            Self::Compressed(image) => image.format.to_string(),
        }
    }

    pub fn picture<'label>(&self, label: &'label str) -> Picture<'_, 'label> {
        match *self {
            Self::Raw(sensor::Image { width, height, step, is_bigendian, ref data, .. }) => {
                Picture::Raw(RawFrame { width, height, step, encoding: label, big_endian: is_bigendian != 0, data })
            }
            Self::Compressed(ref image) => Picture::Compressed { format: label, data: &image.data },
        }
    }
}
