//! A camera's message, as either host delivers it.

use super::container::interface::LentFrame;
use crate::ffi::pixels::label;
use crate::ffi::text;
use crate::frame::{Picture, RawFrame};
use crate::ros::messages::standard::Header;
use crate::ros::messages::{Time, sensor};

pub(in crate::ros) enum ImageMessage {
    Raw(sensor::Image),
    Compressed(sensor::CompressedImage),
    Lent(Lent),
}

/// A message of a container's, which is given back when this is dropped.
pub(in crate::ros) struct Lent {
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
            Self::Lent(lent) => lent.frame.pixels.addresses().len(),
        }
    }

    pub fn picture(&self) -> Picture<'_, '_> {
        match *self {
            Self::Raw(sensor::Image { width, height, step, ref encoding, is_bigendian, ref data, .. }) => {
                let encoding = label(bytemuck::cast_slice(encoding));
                Picture::Raw(RawFrame { width, height, step, encoding, big_endian: is_bigendian != 0, data })
            }
            Self::Compressed(sensor::CompressedImage { ref format, ref data, .. }) => {
                Picture::Compressed { format: label(bytemuck::cast_slice(format)), data }
            }
            // SAFETY: the message stays in place until `self` is dropped, and the picture borrows `self`.
            Self::Lent(ref lent) => unsafe { lent.frame.pixels.picture() },
        }
    }
}
