//! Where a frame's rows lie.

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
    /// Not yet pixels, but a JPEG's coefficients on the GPU, whose description lies at this `CUdeviceptr`.
    Jpeg(u64),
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
    /// - Every row of the frame must lie on the engine's GPU, and stay there unchanged until the conversion is done.
    /// - They are read in aligned four-byte words, so their allocation's length must be a multiple of four.
    pub unsafe fn on_device(address: u64, step: usize) -> Self {
        Self { data: &[], step, location: Location::Device(address) }
    }

    /// The same rows from this byte on.
    pub(crate) fn skip(self, bytes: usize) -> Self {
        match self.location {
            Location::Device(address) => Self { location: Location::Device(address + bytes as u64), ..self },
            _ => Self { data: self.data.get(bytes..).unwrap_or_default(), ..self },
        }
    }

    pub(crate) fn is_on_device(&self) -> bool {
        matches!(self.location, Location::Device(_) | Location::Jpeg(_))
    }
}

/// The bytes from `offset` on, with zeroes for those past the end.
#[cold]
pub(crate) fn last_bytes<const N: usize>(data: &[u8], offset: usize) -> [u8; N] {
    let rest = data.get(offset..).unwrap_or_default();
    std::array::from_fn(|byte| rest.get(byte).copied().unwrap_or(0))
}
