//! Where a pass stores its pixels, and as what.

use std::ops::Range;

use crate::frame::ColorOrder;
use crate::recipe::{Dtype, Layout, Normalization, Recipe};

/// One entry of a tensor.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub width: usize,
    pub height: usize,
    /// The part that shows the image. The rest is padding.
    pub columns: Range<usize>,
    pub rows: Range<usize>,
    pub elements: Elements,
}

/// From a pixel's channels to its elements.
#[derive(Clone, Debug)]
pub(crate) struct Elements {
    /// 1, 3, or 4 with alpha at full scale.
    pub channels: usize,
    pub layout: Layout,
    /// For each of the target's channels, the source's channel that it takes.
    pub source_channels: [usize; 3],
    pub normalization: Normalization,
    /// Each channel's element of padding.
    pub padding: [u32; 3],
    /// Each channel's element for every 8-bit level.
    pub table: Box<[[u32; 256]; 3]>,
    /// Whether each element is its level, so that the table is not needed.
    pub is_plain: bool,
}

impl Elements {
    /// For a recipe's tensor, from pixels whose channels are in this `order`.
    pub(super) fn new(recipe: &Recipe, order: ColorOrder, with_alpha: bool) -> Self {
        let (options, normalization) = (recipe.options(), recipe.normalization);
        let channels = options.color_order.channels() + usize::from(with_alpha);
        Self {
            channels,
            layout: if channels == 1 { Layout::Nchw } else { options.layout },
            padding: [0, 1, 2].map(|channel| normalization.element(channel, options.pad_value.0[channel] as f32)),
            ..Self::interleaved(order, options.color_order, normalization)
        }
    }

    /// For the next pass to read as RGB, from pixels whose channels are in this `order`.
    pub(super) fn between_passes(order: ColorOrder, is_float: bool) -> Self {
        let unchanged = Normalization::identity(if is_float { Dtype::Float32 } else { Dtype::Uint8 });
        Self::interleaved(order, ColorOrder::Rgb, unchanged)
    }

    /// Four samples a pixel, and no padding.
    fn interleaved(from: ColorOrder, to: ColorOrder, normalization: Normalization) -> Self {
        let source_channels = match (from, to) {
            (ColorOrder::Gray, _) | (_, ColorOrder::Gray) => [0; 3],
            _ if from == to => [0, 1, 2],
            _ => [2, 1, 0],
        };
        let levels = |channel| std::array::from_fn(|level| normalization.element(channel, level as f32));
        let table = Box::new([0, 1, 2].map(levels));
        let is_plain = normalization.is_identity();
        Self { channels: 4, layout: Layout::Nhwc, source_channels, normalization, padding: [0; 3], table, is_plain }
    }

    pub fn dtype(&self) -> Dtype {
        self.normalization.dtype
    }

    /// The fourth channel's element.
    pub fn alpha(&self) -> u32 {
        self.table[0][255]
    }

    pub fn planes(&self) -> usize {
        if self.layout == Layout::Nchw { self.channels } else { 1 }
    }

    /// Bytes that a pixel takes in one plane.
    pub fn pixel_bytes(&self) -> usize {
        self.channels / self.planes() * self.dtype().size()
    }
}

impl Target {
    /// Bytes in a row of one plane.
    pub fn row_bytes(&self) -> usize {
        self.width * self.elements.pixel_bytes()
    }

    pub fn plane_bytes(&self) -> usize {
        self.height * self.row_bytes()
    }

    pub fn bytes(&self) -> usize {
        self.elements.planes() * self.plane_bytes()
    }
}
