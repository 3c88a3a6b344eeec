//! The kernels that exist. The build script includes this file, and compiles each of [`Kernel::all`].

/// A struct of `kernels/sources.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Packed,
    Yuv,
    PlanarYuv,
    Bayer,
    Deep,
    DeepBayer,
}

/// A struct of `kernels/filters.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Filter {
    Copy,
    Bilinear,
    Convolve,
    Float,
    Remap,
    FloatRemap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub source: Source,
    pub is_grayed: bool,
    pub filter: Filter,
    pub pixels_per_thread: u32,
    /// Whether it takes a list of jobs in GPU memory, and not one job as its parameter.
    pub is_listed: bool,
}

impl Kernel {
    pub fn all() -> impl Iterator<Item = Self> {
        let mut all = Vec::new();
        for source in [Source::Packed, Source::Yuv, Source::PlanarYuv, Source::Bayer, Source::Deep, Source::DeepBayer] {
            for filter in
                [Filter::Copy, Filter::Bilinear, Filter::Convolve, Filter::Float, Filter::Remap, Filter::FloatRemap]
            {
                for (is_grayed, pixels_per_thread) in [(false, 1), (false, 4), (true, 1), (true, 4)] {
                    all.extend([false, true].map(|is_listed| Self {
                        source,
                        is_grayed,
                        filter,
                        pixels_per_thread,
                        is_listed,
                    }));
                }
            }
        }
        all.into_iter().filter(Self::exists)
    }

    pub fn exists(&self) -> bool {
        let is_planned = match (self.source, self.filter) {
            (Source::Packed, Filter::Remap) | (Source::Deep, Filter::FloatRemap) => !self.is_grayed,
            (Source::PlanarYuv, Filter::Copy) => !self.is_grayed,
            (Source::PlanarYuv, _) | (_, Filter::Remap | Filter::FloatRemap) => false,
            (Source::Deep | Source::DeepBayer, filter) => filter == Filter::Float,
            _ => true,
        };
        let may_be_wide = match self.filter {
            Filter::Copy | Filter::Bilinear => !(self.is_listed && self.is_grayed),
            Filter::Float => !self.is_listed,
            // These spend their time on their taps, and four times their code would take the driver half a second.
            Filter::Convolve | Filter::Remap | Filter::FloatRemap => false,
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
