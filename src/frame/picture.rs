//! Either of a camera's two messages, on its way to being a [`Frame`].

use super::{Encoding, Frame, FrameError, Image, RawFrame, compressed};

/// The pixels of a `sensor_msgs/Image` or `CompressedImage`, unchecked.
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

impl<'a> Picture<'a, '_> {
    /// Checks the picture, and decodes it into `storage` if it is compressed.
    ///
    /// Some drivers put a JPEG at the start of an `Image` with a raw label. That is decoded too.
    pub fn frame(
        self,
        input_encoding: Option<Encoding>,
        storage: &'a mut Option<Image>,
    ) -> Result<Frame<'a>, FrameError> {
        match self {
            Self::Raw(raw) if !self.is_compressed() => Frame::new(raw, input_encoding),
            _ => Ok(storage.insert(self.decode(input_encoding)?).frame()),
        }
    }

    /// For a picture that [is compressed](Self::is_compressed).
    pub(crate) fn decode(self, input_encoding: Option<Encoding>) -> Result<Image, FrameError> {
        match self {
            Self::Raw(raw) => Image::decode("", raw.data, input_encoding),
            Self::Compressed { format, data } => Image::decode(format, data, input_encoding),
        }
    }

    /// Whether [`frame`](Self::frame) has to decode it.
    pub fn is_compressed(&self) -> bool {
        !matches!(self, Self::Raw(raw) if !compressed::is_at_start_of(raw.data))
    }
}
