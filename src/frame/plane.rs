//! Where a frame's rows lie.

use super::{ChromaRows, Encoding, FrameError, FrameFormat, Pixels};

/// Rows of samples at a fixed distance from each other, in the host's memory or a GPU's.
#[derive(Clone, Copy, Default)]
pub struct Plane<'a> {
    /// Empty for a plane in a GPU's own memory.
    pub(crate) data: &'a [u8],
    pub(crate) step: usize,
    pub(crate) location: Location,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Location {
    #[default]
    Ordinary,
    Pinned,
    /// At this `CUdeviceptr`.
    Device(u64),
}

impl<'a> Plane<'a> {
    /// Rows that start `step` bytes apart. The data may end with the last row's last pixel.
    pub fn new(data: &'a [u8], step: usize) -> Self {
        Self { data, step, location: Location::Ordinary }
    }

    /// The same in page-locked memory, which a GPU reads without the CPU's help.
    ///
    /// Memory that is not page-locked gives the same result, more slowly.
    pub fn pinned(data: &'a [u8], step: usize) -> Self {
        Self { data, step, location: Location::Pinned }
    }

    /// Rows at this `CUdeviceptr`, such as a hardware decoder's.
    ///
    /// # Safety
    /// Every row of the frame must lie on the engine's GPU, and stay there unchanged until the conversion is done.
    /// They are read in aligned four-byte words, so their allocation's length must be a multiple of four.
    pub unsafe fn on_device(address: u64, step: usize) -> Self {
        Self { data: &[], step, location: Location::Device(address) }
    }

    /// The same rows from this byte on.
    pub(crate) fn skip(self, bytes: usize) -> Self {
        match self.location {
            Location::Device(address) => Self { location: Location::Device(address + bytes as u64), ..self },
            _ => Self { data: &self.data[bytes..], ..self },
        }
    }

    /// Or 0, where it is not on the device.
    #[cfg(feature = "cuda")]
    pub(crate) fn address_on_gpu(&self) -> u64 {
        if let Location::Device(address) = self.location { address } else { 0 }
    }

    /// One that a GPU reads in place is both here and [on the device](Self::is_on_device). A blank entry's is neither.
    #[cfg(feature = "cuda")]
    pub(crate) fn is_in_host_memory(&self) -> bool {
        !self.data.is_empty()
    }

    pub(crate) fn is_on_device(&self) -> bool {
        matches!(self.location, Location::Device(_))
    }
}

/// A plane's rows, and the bytes of each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Extent {
    pub rows: usize,
    pub row_bytes: usize,
}

impl Extent {
    /// From the first row's start to the last one's end.
    pub fn bytes(self, step: usize) -> usize {
        (self.rows - 1) * step + self.row_bytes
    }
}

impl Encoding {
    /// Whether the chroma is a plane of its own.
    pub fn has_two_planes(self) -> bool {
        matches!(self.pixels, Pixels::Yuv(layout) if layout.chroma_rows != ChromaRows::Interleaved)
    }
}

impl FrameFormat {
    /// Of the first plane, and of the chroma plane if there is one.
    pub(crate) fn extents(&self) -> (Extent, Option<Extent>) {
        let first = Extent { rows: self.height as usize, row_bytes: self.row_bytes() as usize };
        let chroma = match self.encoding.pixels {
            Pixels::Yuv(layout) if layout.chroma_rows == ChromaRows::HalfHeight => {
                Some(Extent { rows: first.rows / 2, ..first })
            }
            Pixels::Yuv(layout) if layout.chroma_rows == ChromaRows::DoubleWidth => {
                Some(Extent { row_bytes: first.row_bytes * 2, ..first })
            }
            Pixels::Yuv(layout) if layout.chroma_rows == ChromaRows::Planar => {
                Some(Extent { row_bytes: first.row_bytes / 2, ..first })
            }
            _ => None,
        };
        (first, chroma)
    }

    /// The chroma plane of a frame that has it in the same memory, so many rows after the first plane's start.
    pub(crate) fn chroma_after<'a>(&self, first: Plane<'a>, rows: usize) -> Option<Plane<'a>> {
        let (luma, chroma) = self.extents();
        let step = first.step * chroma?.row_bytes / luma.row_bytes;
        Some(Plane { step, ..first.skip(rows * first.step) })
    }

    /// The plane without the data after its last row.
    pub(super) fn fitted<'a>(&self, plane: Plane<'a>, extent: Extent) -> Result<Plane<'a>, FrameError> {
        let step = u32::try_from(plane.step).ok().filter(|&step| step as usize >= extent.row_bytes);
        let step = step.ok_or(FrameError::Step { format: *self, step: plane.step.try_into().unwrap_or(u32::MAX) })?;
        let (found, needed) = (plane.data.len(), extent.bytes(plane.step));
        if found < needed && !plane.is_on_device() {
            return Err(FrameError::Length { format: *self, step, found, needed: needed as u64 });
        }
        Ok(Plane { data: &plane.data[..needed.min(found)], ..plane })
    }
}
