//! A caller's frame.

use std::ffi::c_char;

use super::{slice, text};
use crate::engine::{Decoded, Decoder};
use crate::error::Error;
use crate::frame::{Frame, FrameFormat, Picture, Plane, RawFrame};
use crate::recipe::CameraSettings;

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

impl Pixels {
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

    pub(super) unsafe fn frame<'a>(
        &self,
        decoder: &Decoder,
        camera: &CameraSettings,
        storage: &'a mut Option<Decoded>,
    ) -> Result<Frame<'a>, Error> {
        // SAFETY: passed on to the caller.
        let label = unsafe { self.label() };
        if self.memory != Memory::Device {
            // SAFETY: passed on to the caller.
            let picture = unsafe { self.picture(&label) };
            let frame = decoder.frame(picture, camera, storage)?;
            return Ok(if self.memory == Memory::Pinned && picture.raw().is_some() { frame.pinned() } else { frame });
        }
        let Self { width, height, step, is_big_endian: big_endian, .. } = *self;
        let format = FrameFormat::of(
            &RawFrame { width, height, step, encoding: &label, big_endian, data: &[] },
            camera.input_encoding,
        )?;
        // SAFETY: passed on to the caller.
        let first = unsafe { Plane::on_device(self.data.addr() as u64, step as usize) };
        Ok(Frame::from_one_buffer(format, first, self.bytes)?)
    }
}
