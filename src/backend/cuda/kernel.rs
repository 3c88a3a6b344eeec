//! The kernels that exist. The build script includes this file, and compiles each of [`Kernel::all`].

/// A struct of `kernels/sources.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Packed,
    Yuv,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub source: Source,
    pub is_grayed: bool,
    pub filter: Filter,
    pub pixels_per_thread: u32,
}

impl Kernel {
    pub fn all() -> impl Iterator<Item = Self> {
        let sources = [Source::Packed, Source::Yuv, Source::Bayer, Source::Deep, Source::DeepBayer];
        let filters = [Filter::Copy, Filter::Bilinear, Filter::Convolve, Filter::Float];
        let variants = [(false, 1), (false, 4), (true, 1), (true, 4)];
        let pairs = sources.into_iter().flat_map(move |source| filters.map(|filter| (source, filter)));
        let with_variants = move |(source, filter)| {
            variants.map(|(is_grayed, pixels_per_thread)| Self { source, is_grayed, filter, pixels_per_thread })
        };
        pairs.flat_map(with_variants).filter(Self::exists)
    }

    pub fn exists(&self) -> bool {
        let is_deep = matches!(self.source, Source::Deep | Source::DeepBayer);
        // A wide filter's time goes into its taps, and four times their code would take the driver half a second.
        let is_too_long = self.filter == Filter::Convolve && self.pixels_per_thread > 1;
        (self.filter == Filter::Float || !is_deep) && !is_too_long
    }

    /// What `kernels/convert.cu` is compiled with: its source's and filter's types, and the pixels for a thread.
    #[allow(dead_code, reason = "the build script and the tests use it")]
    pub fn arguments(&self) -> [String; 3] {
        let source = if self.is_grayed { format!("Grayed<{:?}>", self.source) } else { format!("{:?}", self.source) };
        [source, format!("{:?}", self.filter), self.pixels_per_thread.to_string()]
    }
}
