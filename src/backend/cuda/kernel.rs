//! The kernels that exist. The build script includes this file, and compiles each of [`Kernel::all`].

use self::FilterKind::*;
use self::SourceKind::*;

/// The other files of `kernels/` that are compiled, each to one module.
pub(crate) const OTHER_FILES: [&str; 4] = ["taps.cu", "probe.cu", "jpeg/entropy.cu", "jpeg/pixels.cu"];

/// A struct of `kernels/sources.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SourceKind {
    Packed,
    Planar,
    Yuv,
    Bayer,
    Deep,
    DeepBayer,
}

/// A struct of `kernels/filters.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FilterKind {
    Copy,
    Bilinear,
    Convolve,
    Float,
    Remap,
    FloatRemap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kernel {
    pub source: SourceKind,
    pub is_grayed: bool,
    pub filter: FilterKind,
    pub pixels_per_thread: u32,
    /// Whether it takes a list of jobs in GPU memory, and not one job as its parameter.
    pub is_listed: bool,
}

impl Kernel {
    pub fn all() -> impl Iterator<Item = Self> {
        let mut all = Vec::new();
        for source in [Packed, Planar, Yuv, Bayer, Deep, DeepBayer] {
            for filter in [Copy, Bilinear, Convolve, Float, Remap, FloatRemap] {
                for (is_grayed, pixels_per_thread) in [(false, 1), (false, 4), (true, 1), (true, 4)] {
                    for is_listed in [false, true] {
                        all.push(Self { source, is_grayed, filter, pixels_per_thread, is_listed });
                    }
                }
            }
        }
        all.into_iter().filter(Self::exists)
    }

    pub fn exists(&self) -> bool {
        let is_planned = match (self.source, self.filter) {
            (Packed, Remap) | (Deep, FloatRemap) => !self.is_grayed,
            (_, Remap | FloatRemap) => false,
            (Deep | DeepBayer, filter) => filter == Float,
            _ => true,
        };
        let may_be_wide = match self.filter {
            Copy | Bilinear => !(self.is_listed && self.is_grayed),
            Float => !self.is_listed,
            // These spend their time on their taps, and four times their code would take the driver half a second.
            Convolve | Remap | FloatRemap => false,
        };
        is_planned && (self.pixels_per_thread == 1 || may_be_wide)
    }

    /// What `kernels/convert.cu` is compiled with: its source's and filter's types, and the pixels for a thread.
    #[allow(dead_code, reason = "the build script and the tests use it")]
    pub fn arguments(&self) -> [String; 3] {
        let source = if self.is_grayed { format!("Grayed<{:?}>", self.source) } else { format!("{:?}", self.source) };
        [source, format!("{:?}", self.filter), self.pixels_per_thread.to_string()]
    }
}
