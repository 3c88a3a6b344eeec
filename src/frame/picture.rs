//! Either of a camera's two messages, on its way to being a [`Frame`](super::Frame).

use super::compressed;

/// The fields of a `sensor_msgs/Image`, unchecked.
#[derive(Clone, Copy, Debug)]
pub struct RawFrame<'data, 'label> {
    /// Pixels in a row.
    pub width: u32,
    /// Rows.
    pub height: u32,
    /// Bytes from one row to the next.
    pub step: u32,
    /// The name of an [`Encoding`](super::Encoding).
    pub encoding: &'label str,
    /// The byte order of 16-bit and float samples.
    pub big_endian: bool,
    /// The rows.
    pub data: &'data [u8],
}

/// The pixels of a `sensor_msgs/Image` or `CompressedImage`, unchecked. A [`Decoder`](crate::Decoder) takes both.
#[derive(Clone, Copy, Debug)]
pub enum Picture<'data, 'label> {
    /// An `Image`.
    Raw(RawFrame<'data, 'label>),
    /// A `CompressedImage`, or a picture file.
    Compressed {
        /// The message's field of this name, which may be empty.
        format: &'label str,
        /// A JPEG or PNG.
        data: &'data [u8],
    },
}

impl<'data, 'label> Picture<'data, 'label> {
    /// The frame, unless it must be decoded. Some drivers put a JPEG at the start of an `Image` with a raw label.
    pub fn raw(self) -> Option<RawFrame<'data, 'label>> {
        match self {
            Self::Raw(raw) if !compressed::is_picture_file(raw.data) => Some(raw),
            _ => None,
        }
    }

    /// The format and the bytes of a picture that is not raw.
    pub(crate) fn file(self) -> (&'label str, &'data [u8]) {
        match self {
            Self::Raw(raw) => ("", raw.data),
            Self::Compressed { format, data } => (format, data),
        }
    }
}
