//! Where a pass stores its pixels, and as what.

use std::ops::Range;

use crate::frame::ColorOrder;
use crate::recipe::{Dtype, Layout, Normalization};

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

/// From a pixel's lanes to its elements.
#[derive(Clone, Debug)]
pub(crate) struct Elements {
    /// 1, 3, or 4 with alpha at full scale.
    pub channels: usize,
    pub layout: Layout,
    /// The lane that each channel takes.
    pub lanes: [usize; 3],
    pub normalization: Normalization,
    /// Each channel's element of padding.
    pub padding: [u32; 3],
    /// Each channel's element for every 8-bit level.
    pub table: Box<[[u32; 256]; 3]>,
    /// Whether each element is its level, so that the table is not needed.
    pub is_plain: bool,
}

impl Elements {
    pub(super) fn new(
        channels: usize,
        layout: Layout,
        [from, to]: [ColorOrder; 2],
        normalization: Normalization,
        pad_value: [f32; 3],
    ) -> Self {
        let lanes = match (from, to) {
            (ColorOrder::Gray, _) | (_, ColorOrder::Gray) => [0; 3],
            _ if from == to => [0, 1, 2],
            _ => [2, 1, 0],
        };
        let levels = |channel| std::array::from_fn(|level| normalization.element(channel, level as f32));
        Self {
            channels,
            layout: if channels == 1 { Layout::Nchw } else { layout },
            lanes,
            normalization,
            padding: [0, 1, 2].map(|channel| normalization.element(channel, pad_value[channel])),
            table: Box::new([0, 1, 2].map(levels)),
            is_plain: normalization.is_identity(),
        }
    }

    /// Four samples a pixel, for the next pass to read.
    pub(super) fn between_passes(orders: [ColorOrder; 2], is_float: bool) -> Self {
        let unchanged = Normalization::identity(if is_float { Dtype::Float32 } else { Dtype::Uint8 });
        Self::new(4, Layout::Nhwc, orders, unchanged, [0.0; 3])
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
    /// An image with no padding.
    pub(super) fn filled(width: usize, height: usize, elements: Elements) -> Self {
        Self { width, height, columns: 0..width, rows: 0..height, elements }
    }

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
