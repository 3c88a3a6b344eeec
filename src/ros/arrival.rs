//! A camera's message, as it waits to be converted.

use super::host::container::interface::LentFrame;
use super::messages::standard::Header;
use super::messages::{Time, sensor};
use crate::ffi::text;
use crate::frame::{Picture, RawFrame};

pub(super) struct Arrival {
    pub message: ImageMessage,
    pub received: Time,
}

impl Arrival {
    pub fn is_compressed(&self) -> bool {
        self.message.picture("").raw().is_none()
    }
}

pub(super) enum ImageMessage {
    Raw(sensor::Image),
    Compressed(sensor::CompressedImage),
    Lent(Lent),
}

/// A message of a container's, which is given back when this is dropped.
pub(super) struct Lent {
    header: Header,
    frame: LentFrame,
}

// SAFETY: the interface keeps the message in place, and lets any thread release it.
unsafe impl Send for Lent {}
// SAFETY: the message is only read.
unsafe impl Sync for Lent {}

impl Lent {
    /// # Safety
    /// The frame's pointers must be as [`LentFrame`] describes them, and no other `Lent` may be made of it.
    pub unsafe fn new(frame: &LentFrame) -> Self {
        // SAFETY: the caller promises that the `frame_id` is a C string.
        let frame_id = unsafe { text(frame.frame_id) }.into();
        let header = Header { stamp: Time { sec: frame.sec, nanosec: frame.nanosec }, frame_id };
        // SAFETY: the caller promises that only this copy releases the message.
        Self { header, frame: unsafe { std::ptr::read(frame) } }
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        // SAFETY: nothing reads the message after this.
        unsafe { (self.frame.release)(self.frame.owner) }
    }
}

impl ImageMessage {
    pub fn header(&self) -> &Header {
        match self {
            Self::Raw(image) => &image.header,
            Self::Compressed(image) => &image.header,
            Self::Lent(lent) => &lent.header,
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Raw(image) => image.data.len(),
            Self::Compressed(image) => image.data.len(),
            Self::Lent(lent) => lent.frame.pixels.bytes(),
        }
    }

    /// The encoding or format, for [`picture`](Self::picture).
    pub fn label(&self) -> String {
        match self {
            Self::Raw(image) => image.encoding.to_string(),
            Self::Compressed(image) => image.format.to_string(),
            // SAFETY: the message stays in place until it is given back.
            Self::Lent(lent) => unsafe { lent.frame.pixels.label() },
        }
    }

    pub fn picture<'label>(&self, label: &'label str) -> Picture<'_, 'label> {
        match *self {
            Self::Raw(sensor::Image { width, height, step, is_bigendian, ref data, .. }) => {
                Picture::Raw(RawFrame { width, height, step, encoding: label, big_endian: is_bigendian != 0, data })
            }
            Self::Compressed(ref image) => Picture::Compressed { format: label, data: &image.data },
            // SAFETY: the pixels stay in place until `self` is dropped, and the picture borrows `self`.
            Self::Lent(ref lent) => unsafe { lent.frame.pixels.picture(label) },
        }
    }
}
