//! A caller's frame.

use std::ffi::c_char;
use std::ops::Range;

use super::{slice, text};
use crate::frame::{Encoding, Frame, FrameError, FrameFormat, Picture, Plane, RawFrame};

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "the caller makes them")]
pub enum Memory {
    Ordinary,
    /// Page-locked host memory.
    Pinned,
    Device,
}

/// The fields of an `Image`, or the `format` and `data` of a `CompressedImage`.
#[repr(C)]
pub struct Pixels {
    pub(super) is_compressed: bool,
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

impl Pixels {
    #[cfg(test)]
    pub(super) fn of_file(file: &[u8]) -> Self {
        let (label, data, bytes, memory) = (c"".as_ptr(), file.as_ptr(), file.len(), Memory::Ordinary);
        Self { is_compressed: true, width: 0, height: 0, step: 0, is_big_endian: false, label, data, bytes, memory }
    }

    /// # Safety
    /// The memory must be as it is described, for as long as the result is used.
    pub(crate) unsafe fn picture<'a, 'label>(&self, label: &'label str) -> Picture<'a, 'label> {
        // SAFETY: passed on to the caller.
        let data = unsafe { slice(self.data, self.bytes) };
        let Self { width, height, step, is_big_endian: big_endian, .. } = *self;
        match self.is_compressed {
            true => Picture::Compressed { format: label, data },
            false => Picture::Raw(RawFrame { width, height, step, encoding: label, big_endian, data }),
        }
    }

    /// # Safety
    /// The label must be a C string.
    pub(crate) unsafe fn label(&self) -> String {
        // SAFETY: passed on to the caller.
        unsafe { text(self.label) }
    }

    #[cfg(feature = "ros")]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether helper threads will gather its rows at once.
    pub(super) fn is_ready_to_stage(&self) -> bool {
        self.memory == Memory::Ordinary && !self.is_compressed
    }

    pub(super) fn addresses(&self) -> Range<usize> {
        self.data.addr()..self.data.addr().saturating_add(self.bytes)
    }

    pub(super) fn check_address(&self) -> Result<(), FrameError> {
        if self.data.is_null() && self.bytes > 0 { Err(FrameError::Null(self.bytes)) } else { Ok(()) }
    }

    /// The frame, unless it must be decoded.
    ///
    /// # Safety
    /// The memory must be as it is described, for as long as the result is used.
    pub(super) unsafe fn raw_frame<'a>(
        &self,
        label: &str,
        input_encoding: Option<Encoding>,
    ) -> Result<Option<Frame<'a>>, FrameError> {
        if self.memory != Memory::Device {
            // SAFETY: passed on to the caller.
            let Some(raw) = unsafe { self.picture(label) }.raw() else { return Ok(None) };
            let frame = Frame::new(raw, input_encoding)?;
            return Ok(Some(if self.memory == Memory::Pinned { frame.pinned() } else { frame }));
        }
        let Self { width, height, step, is_big_endian: big_endian, .. } = *self;
        let fields = RawFrame { width, height, step, encoding: label, big_endian, data: &[] };
        // SAFETY: passed on to the caller.
        let first = unsafe { Plane::on_device(self.data.addr() as u64, step as usize) };
        Frame::from_one_buffer(FrameFormat::of(&fields, input_encoding)?, first, self.bytes).map(Some)
    }
}
