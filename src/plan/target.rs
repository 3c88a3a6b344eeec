//! Where a pass stores its pixels, and as what.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crate::frame::ColorOrder;
use crate::recipe::{ChannelRecipe, Dtype, Layout, Normalization, PadValue, Recipe, Values};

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
    pub values: Arc<Values>,
}

impl Elements {
    /// For a camera's channels in a recipe's tensor, from pixels whose channels are in this `order`.
    pub(super) fn new(recipe: &Recipe, own: &ChannelRecipe, order: ColorOrder, with_alpha: bool) -> Self {
        let channels = own.order.channels() + usize::from(with_alpha);
        Self {
            channels,
            // The back end interleaves a stack's planes, since only the batch knows the other cameras' channels.
            layout: if channels == 1 || recipe.is_stacked() { Layout::Nchw } else { recipe.options().layout },
            source_channels: source_channels(order, own.order),
            values: own.values.clone(),
        }
    }

    /// Four bytes a pixel, for the next pass to read as RGB, from pixels whose channels are in this `order`.
    pub(super) fn words(order: ColorOrder) -> Self {
        static UNCHANGED: LazyLock<Arc<Values>> = LazyLock::new(|| unchanged(Dtype::Uint8));
        let source_channels = source_channels(order, ColorOrder::Rgb);
        Self { channels: 4, layout: Layout::Nhwc, source_channels, values: UNCHANGED.clone() }
    }

    /// The same as so many planes of floats.
    pub(super) fn float_planes(order: ColorOrder, channels: usize) -> Self {
        static UNCHANGED: LazyLock<Arc<Values>> = LazyLock::new(|| unchanged(Dtype::Float32));
        let source_channels = if channels == 1 { [0; 3] } else { source_channels(order, ColorOrder::Rgb) };
        Self { channels, layout: Layout::Nchw, source_channels, values: UNCHANGED.clone() }
    }

    pub fn dtype(&self) -> Dtype {
        self.values.normalization.dtype
    }

    pub fn planes(&self) -> usize {
        if self.layout == Layout::Nchw { self.channels } else { 1 }
    }

    /// Bytes that a pixel takes in one plane.
    pub fn pixel_bytes(&self) -> usize {
        self.channels / self.planes() * self.dtype().size()
    }
}

fn source_channels(from: ColorOrder, to: ColorOrder) -> [usize; 3] {
    match (from, to) {
        (ColorOrder::Gray, _) | (_, ColorOrder::Gray) => [0; 3],
        _ if from == to => [0, 1, 2],
        _ => [2, 1, 0],
    }
}

fn unchanged(dtype: Dtype) -> Arc<Values> {
    Arc::new(Values::new(Normalization::identity(dtype), PadValue([0.0; 3])))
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
