//! One trip from stored pixels, through a filter, to stored pixels.

use super::geometry::TensorAxis;
use super::map::Remapping;
use super::source::{Channels, Decoding, Samples, Source};
use super::taps::Taps;
use super::target::{Elements, Target};
use crate::frame::ColorOrder;
use crate::recipe::Dtype;

/// The fraction bits of [`Gray::integer`].
pub(crate) const GRAY_BITS: u32 = 15;

/// Decodes the pixels that have taps, filters them and stores them.
#[derive(Debug, Clone)]
pub(crate) struct Pass {
    pub source: Source,
    /// Applied to each decoded pixel, leaving grey in the first channel.
    pub gray: Option<Gray>,
    /// Along the source's x axis.
    pub columns: Taps,
    /// Along the source's y axis.
    pub rows: Taps,
    pub filter: Filter,
    /// Whether `rows` gives the target's columns, and `columns` its rows.
    pub transposed: bool,
    pub target: Target,
}

/// The arithmetic that combines taps.
#[derive(Clone, Debug)]
pub(crate) enum Filter {
    /// One 8-bit tap.
    Copy,
    /// OpenCV's: two by two 8-bit taps, along the target's x axis first, with truncating shifts.
    Bilinear,
    /// Pillow's and PyTorch's: any number of 8-bit taps along one axis, rounded and saturated.
    Convolve,
    /// Sums in float32, from zero and in the order of the taps: along each row, then down the rows.
    /// With a `rounding_scale`, each sum is then multiplied by that and rounded, with ties to even.
    Float { saturate: bool, rounding_scale: Option<f32> },
    /// The one tap picks a point of the map, whose four pixels are weighed along each row and then down the rows.
    Remap(Remapping),
}

/// OpenCV's weight for each channel.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Gray {
    pub integer: [u32; 3],
    pub float: [f32; 3],
}

impl Gray {
    pub(super) fn between(from: ColorOrder, to: ColorOrder) -> Option<Self> {
        let (integer, float) = match (from, to) {
            (ColorOrder::Rgb, ColorOrder::Gray) => ([9798, 19235, 3735], [0.299, 0.587, 0.114]),
            (ColorOrder::Bgr, ColorOrder::Gray) => ([3735, 19235, 9798], [0.114, 0.587, 0.299]),
            _ => return None,
        };
        Some(Self { integer, float })
    }
}

impl Pass {
    /// A pass that leaves its pixels for the next one. Those in this `order` are left as RGB.
    pub(super) fn intermediate(
        source: Source,
        gray: Option<Gray>,
        [columns, rows]: [Taps; 2],
        filter: Filter,
        order: ColorOrder,
    ) -> Self {
        let is_float = source.is_deep() || matches!(filter, Filter::Float { .. });
        let channels = if gray.is_some() { 1 } else { source.distinct_channels() };
        let elements = if is_float { Elements::float_planes(order, channels) } else { Elements::words(order) };
        let (width, height) = (columns.outputs(), rows.outputs());
        let target = Target { width, height, columns: 0..width, rows: 0..height, elements };
        Self { source, gray, columns, rows, filter, transposed: false, target }
    }

    /// What the next pass reads, if the channels that this one stores are in this `order`.
    pub(super) fn result(&self, order: ColorOrder) -> Source {
        let (width, height) = (self.target.width as u32, self.target.height as u32);
        let decoding = match self.target.elements.dtype() {
            Dtype::Float32 => Decoding::Deep { samples: Samples::FLOAT },
            _ => Decoding::Packed,
        };
        let channels = if self.target.elements.planes() == 3 { Channels::planar(height) } else { Channels::ONE };
        Source { width, height, pixel_bytes: 4, channels, order, decoding }
    }

    /// How many of the channels that are filtered can differ: 1 or 3.
    pub fn distinct_channels(&self) -> usize {
        if self.gray.is_some() { 1 } else { self.source.distinct_channels() }
    }

    /// Whether it is a [`Filter::Convolve`] that runs along each row, and not across the rows. Its other axis only picks pixels.
    pub fn convolves_along_rows(&self) -> bool {
        matches!(self.filter, Filter::Convolve) && self.rows.all().iter().all(|tap| tap.weight == 1)
    }

    /// Whether the sums of a [`Filter::Float`] are clamped to 0..255.
    pub fn saturates(&self) -> bool {
        matches!(self.filter, Filter::Float { saturate: true, .. })
    }

    /// What the sums of a [`Filter::Float`] are multiplied by, if they are then rounded.
    pub fn rounding_scale(&self) -> Option<f32> {
        if let Filter::Float { rounding_scale, .. } = self.filter { rounding_scale } else { None }
    }

    /// Whether the stored bytes are the channels, with nothing to decode.
    pub fn needs_no_decoding(&self) -> bool {
        self.source.decoding == Decoding::Packed && self.gray.is_none()
    }

    /// Moves the decoding and one axis's filter into a pass that runs before this one.
    pub(super) fn split_off(&mut self, axis: TensorAxis) -> Self {
        let columns_first = (axis == TensorAxis::X) != self.transposed;
        let is_float = matches!(self.filter, Filter::Float { .. });
        let filter = match self.rounding_scale() {
            Some(_) => Filter::Float { saturate: false, rounding_scale: None },
            None => self.filter.clone(),
        };
        let (now, later) =
            if columns_first { (&mut self.columns, &mut self.rows) } else { (&mut self.rows, &mut self.columns) };
        let filtered = std::mem::replace(now, Taps::identity(0..now.outputs() as u32, is_float));
        // The first pass keeps only the span that the other axis reads.
        let span = later.span();
        later.renumber(|index| index - span.start);
        let kept = Taps::identity(span, is_float);
        let taps = if columns_first { [filtered, kept] } else { [kept, filtered] };

        let first = Self::intermediate(self.source, self.gray.take(), taps, filter, ColorOrder::Rgb);
        self.source = first.result(self.source.order);
        first
    }
}
