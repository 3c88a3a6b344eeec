//! All geometry and rounding, decided once on the host. Back ends only execute plans.

mod geometry;
mod source;
mod taps;
mod target;

#[cfg(feature = "cuda")]
use std::ops::Range;

use geometry::Geometry;
pub use geometry::Letterbox;
pub(crate) use source::{Decoding, Number, Samples, Source, YUV_BITS, YuvCoefficients};
use taps::Weights;
pub(crate) use taps::{BILINEAR_ONE, CONVOLVE_BITS, Taps};
pub(crate) use target::{Elements, Target};

use crate::error::{Error, Result};
use crate::frame::{ColorOrder, FrameFormat};
use crate::recipe::{CameraSettings, Dtype, Interpolation, Layout, Normalization, Recipe};

/// The fraction bits of [`Gray::integer`].
pub(crate) const GRAY_BITS: u32 = 15;

/// How frames of one format become a tensor entry under one recipe.
///
/// An [`Engine`](crate::Engine) makes and caches its own. Make one yourself to learn a tensor's size
/// or letterbox before there is a frame.
#[derive(Debug)]
pub struct Plan {
    letterbox: Letterbox,
    /// A filter that is wide along both axes takes two passes, and the last one reads what this one wrote.
    pub(crate) first: Option<Pass>,
    pub(crate) last: Pass,
}

/// Decode, filter, store.
#[derive(Debug)]
pub(crate) struct Pass {
    pub source: Source,
    /// Applied to each decoded pixel, leaving grey in the first lane.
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
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Filter {
    /// One 8-bit tap.
    Copy,
    /// OpenCV's: two by two 8-bit taps, along the target's x axis first, with truncating shifts.
    Bilinear,
    /// Pillow's: any number of 8-bit taps along one axis, rounded and saturated.
    Convolve,
    /// Sums in float32, from zero and in the order of the taps: along each row, then down the rows.
    Float { saturate: bool },
}

/// OpenCV's weight for each lane.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Gray {
    pub integer: [u32; 3],
    pub float: [f32; 3],
}

impl Gray {
    fn between(from: ColorOrder, to: ColorOrder) -> Option<Self> {
        match (from, to) {
            (ColorOrder::Rgb, ColorOrder::Gray) => {
                Some(Self { integer: [9798, 19235, 3735], float: [0.299, 0.587, 0.114] })
            }
            (ColorOrder::Bgr, ColorOrder::Gray) => {
                Some(Self { integer: [3735, 19235, 9798], float: [0.114, 0.587, 0.299] })
            }
            _ => None,
        }
    }
}

impl Plan {
    /// Plans `recipe` for frames of this format.
    pub fn new(recipe: &Recipe, format: FrameFormat) -> Result<Self> {
        let camera = recipe.camera();
        Self::for_source(recipe, &camera, Source::of_frame(&format, &camera), false)
    }

    /// Where the frame lies in the tensor.
    pub fn letterbox(&self) -> Letterbox {
        self.letterbox
    }

    /// The tensor's width and height.
    pub fn size(&self) -> [u32; 2] {
        [self.last.target.width as u32, self.last.target.height as u32]
    }

    pub(crate) fn for_source(
        recipe: &Recipe,
        camera: &CameraSettings,
        source: Source,
        with_alpha: bool,
    ) -> Result<Self> {
        let options = recipe.options();
        let geometry = Geometry::new(options, camera, [source.width, source.height])?;
        let Geometry { x, y, transposed, .. } = geometry;
        if !recipe.fits(1, [x.extent, y.extent]) {
            return Err(Error::TensorTooLarge { entries: 1, width: x.extent, height: y.extent });
        }

        let is_pillow = matches!(options.interpolation, Interpolation::PillowBilinear | Interpolation::PillowBicubic);
        let is_float = source.is_deep() || options.interpolation == Interpolation::LinearFloat;
        let weights = if is_float { Weights::Float } else { Weights::Integer };
        let [column_axis, row_axis] = geometry.source_axes();
        let mut pass = Pass {
            source,
            gray: Gray::between(source.order, options.color_order),
            columns: Taps::new(&column_axis, options.interpolation, weights, !transposed),
            rows: Taps::new(&row_axis, options.interpolation, weights, transposed),
            filter: Filter::Copy,
            transposed,
            target: Target {
                width: x.extent as usize,
                height: y.extent as usize,
                columns: x.pad as usize..(x.pad + x.content) as usize,
                rows: y.pad as usize..(y.pad + y.content) as usize,
                elements: elements(recipe, source.order, with_alpha),
            },
        };
        let is_resized = [column_axis, row_axis].map(|axis| axis.resized != axis.length);
        if is_float {
            pass.filter = Filter::Float { saturate: is_pillow };
        } else if is_pillow && is_resized != [false; 2] {
            pass.filter = Filter::Convolve;
        } else if pass.columns.per_output > 1 || pass.rows.per_output > 1 {
            (pass.filter, pass.columns, pass.rows) =
                (Filter::Bilinear, pass.columns.into_pairs(), pass.rows.into_pairs());
        }

        let first = (is_pillow && is_resized == [true; 2]).then(|| {
            // Pillow 13 starts with the vertical pass when that removes far more than the other would.
            let [removed_columns, removed_rows] = [x, y].map(|axis| i64::from(axis.length) - i64::from(axis.resized));
            let vertical_first = removed_rows > 0 && removed_rows > 2 * removed_columns;
            pass.split_off_first(vertical_first == transposed, weights)
        });
        Ok(Self { letterbox: geometry.letterbox(), first, last: pass })
    }

    /// An entry that is all padding.
    pub(crate) fn blank(recipe: &Recipe, [width, height]: [u32; 2]) -> Self {
        let last = Pass {
            source: Source::between_passes([0, 0], ColorOrder::Gray, false),
            gray: None,
            columns: Taps::identity(0..0, Weights::Integer),
            rows: Taps::identity(0..0, Weights::Integer),
            filter: Filter::Copy,
            transposed: false,
            target: Target {
                width: width as usize,
                height: height as usize,
                columns: 0..0,
                rows: 0..0,
                elements: elements(recipe, ColorOrder::Gray, false),
            },
        };
        Self { letterbox: Letterbox::default(), first: None, last }
    }

    pub(crate) fn bytes_between_passes(&self) -> usize {
        self.first.as_ref().map_or(0, |first| first.target.bytes())
    }

    /// Rows that are all padding are written once for each buffer, not for each frame.
    #[cfg(feature = "cuda")]
    pub(crate) fn rows_to_write(&self, is_padded: bool) -> Range<usize> {
        if is_padded { self.last.target.rows.clone() } else { 0..self.last.target.height }
    }

    /// The pass that reads the frame.
    #[cfg(feature = "cuda")]
    pub(crate) fn reading_pass(&self) -> &Pass {
        self.first.as_ref().unwrap_or(&self.last)
    }
}

fn elements(recipe: &Recipe, lanes: ColorOrder, with_alpha: bool) -> Elements {
    let options = recipe.options();
    let channels = options.color_order.channels() + usize::from(with_alpha);
    Elements::new(
        channels,
        options.layout,
        [lanes, options.color_order],
        recipe.normalization,
        options.pad_value as f32,
    )
}

impl Pass {
    /// Whether a [`Filter::Convolve`] runs along each row, and not across the rows.
    pub fn convolves_along_rows(&self) -> bool {
        self.rows.is_unweighted()
    }

    /// Whether the stored bytes are the lanes, with nothing to decode.
    pub fn is_ready_to_filter(&self) -> bool {
        self.source.decoding == Decoding::Packed && self.gray.is_none()
    }

    /// Moves the decoding and one axis's filter into a pass that runs before this one.
    fn split_off_first(&mut self, columns_first: bool, weights: Weights) -> Self {
        let (now, later) = match columns_first {
            true => (&mut self.columns, &mut self.rows),
            false => (&mut self.rows, &mut self.columns),
        };
        let span = later.span();
        let filtered = std::mem::replace(now, Taps::identity(0..now.outputs() as u32, weights));
        *later = later.clone().relative_to(span.start);
        let kept = Taps::identity(span, weights);
        let (columns, rows) = if columns_first { (filtered, kept) } else { (kept, filtered) };

        let (width, height) = (columns.outputs(), rows.outputs());
        let is_float = weights == Weights::Float;
        let unchanged = Normalization::identity(if is_float { Dtype::Float32 } else { Dtype::Uint8 });
        let elements = Elements::new(4, Layout::Nhwc, [ColorOrder::Rgb; 2], unchanged, 0.0);
        let between = Source::between_passes([width as u32, height as u32], self.source.order, is_float);
        Self {
            source: std::mem::replace(&mut self.source, between),
            gray: self.gray.take(),
            columns,
            rows,
            filter: self.filter,
            transposed: false,
            target: Target { width, height, columns: 0..width, rows: 0..height, elements },
        }
    }
}
