//! A caller's frame.

use std::ffi::{CStr, c_char};
use std::ops::Range;

use super::slice;
use super::video::VideoPicture;
use crate::frame::{Encoding, Frame, FrameError, FrameFormat, Picture, Plane, RawFrame};
use crate::video;

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "the caller makes them")]
pub enum Memory {
    Ordinary,
    /// Page-locked host memory.
    Pinned,
    Device,
    /// `data` is a decoded `VideoPicture`, and `bytes` is 0. The other fields are not read.
    VideoPicture,
}

/// The fields of an `Image`, or the `format` and `data` of a `CompressedImage`.
#[repr(C)]
pub struct Pixels {
    is_compressed: bool,
    width: u32,
    height: u32,
    step: u32,
    is_big_endian: bool,
    /// The encoding or the format.
    label: *const c_char,
    data: *const u8,
    bytes: usize,
    memory: Memory,
}

/// What a caller's pixels turn out to be.
#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Frame(Frame<'a>),
    /// It must be decoded.
    File(Picture<'a, 'a>),
    Video(&'a video::VideoPicture),
}

impl Pixels {
    #[cfg(test)]
    pub(super) fn of_file(file: &[u8]) -> Self {
        let (label, data, bytes, memory) = (c"".as_ptr(), file.as_ptr(), file.len(), Memory::Ordinary);
        Self { is_compressed: true, width: 0, height: 0, step: 0, is_big_endian: false, label, data, bytes, memory }
    }

    /// # Safety
    /// For as long as the result is used, `label` must be null or a C string, and `data` must be `bytes` bytes of host memory.
    pub(crate) unsafe fn picture<'a>(&self) -> Picture<'a, 'a> {
        // SAFETY: these are the two conditions of this function.
        let (fields, data) = unsafe { (self.fields(), slice(self.data, self.bytes)) };
        if self.is_compressed {
            return Picture::Compressed { format: fields.encoding, data };
        }
        Picture::Raw(RawFrame { data, ..fields })
    }

    /// # Safety
    /// For as long as the result is used, `label` must be null or a C string, and `data` must be null or `bytes` bytes of
    /// the kind of memory that is stated.
    pub(super) unsafe fn content<'a>(&self, input_encoding: Option<Encoding>) -> Result<Content<'a>, FrameError> {
        if self.data.is_null() && self.bytes > 0 {
            return Err(FrameError::Null(self.bytes));
        }
        if self.memory == Memory::VideoPicture {
            // SAFETY: the caller vouches for the picture.
            let picture = unsafe { self.data.cast::<VideoPicture>().as_ref() }.and_then(|it| it.decoded.as_ref().ok());
            return picture.map(Content::Video).ok_or(FrameError::Null(self.bytes));
        }
        if self.memory == Memory::Device {
            // SAFETY: the caller vouches for the label, and for the bytes on the device.
            let (fields, first) =
                unsafe { (self.fields(), Plane::on_device(self.data.addr() as u64, self.step as usize)) };
            let format = FrameFormat::of(&fields, input_encoding)?;
            return Frame::from_one_buffer(format, first, self.bytes).map(Content::Frame);
        }
        // SAFETY: the caller vouches for the label and the bytes, which are on the host.
        let picture = unsafe { self.picture() };
        let Some(raw) = picture.raw() else { return Ok(Content::File(picture)) };
        let frame = Frame::new(raw, input_encoding)?;
        Ok(Content::Frame(if self.memory == Memory::Pinned { frame.pinned() } else { frame }))
    }

    /// All but the data.
    ///
    /// # Safety
    /// For as long as the result is used, `label` must be null or a C string.
    unsafe fn fields<'a>(&self) -> RawFrame<'a, 'a> {
        // SAFETY: it is not null here, so it is a C string.
        let encoding = if self.label.is_null() { "" } else { label(unsafe { CStr::from_ptr(self.label) }.to_bytes()) };
        RawFrame {
            width: self.width,
            height: self.height,
            step: self.step,
            encoding,
            big_endian: self.is_big_endian,
            data: &[],
        }
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.data.addr()..self.data.addr().saturating_add(self.bytes)
    }
}

/// A message's encoding or format.
pub(crate) fn label(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or("(not UTF-8)")
}
