//! The description of a tensor.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crate::frame::ColorOrder;
use crate::plan::Letterbox;
use crate::recipe::{ChannelRecipe, Dtype, Layout, Recipe};

/// What a tensor holds: the fields of `image_to_tensor_msgs/TensorInfo`.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorInfo {
    /// The element type. Elements are little-endian.
    pub dtype: Dtype,
    /// Batch first, then as `layout` says.
    pub shape: [usize; 4],
    /// The order of the dimensions.
    pub layout: Layout,
    /// The channels. In a stack, those of the first camera.
    pub color_order: ColorOrder,
    /// The channels of a stack's other cameras, in order. A message has all in its `color_order`, as in `rgb+depth`.
    pub stacked_orders: Vec<ColorOrder>,
    /// value = (pixel / divide_by - mean) / std, with the pixel on 0..255 or in metres.
    pub divide_by: f64,
    /// One for each channel.
    pub mean: Vec<f64>,
    /// One for each channel.
    pub std: Vec<f64>,
    /// Integer elements are round(value / quant_scale) + quant_zero_point. 1 for floats.
    pub quant_scale: f64,
    /// 0 for floats.
    pub quant_zero_point: i32,
    /// One for each batch entry.
    pub letterboxes: Vec<Letterbox>,
}

impl TensorInfo {
    /// `layers` has the channels of each camera that makes up an entry.
    pub(crate) fn new(
        recipe: &Recipe,
        size: [u32; 2],
        layers: &[Arc<ChannelRecipe>],
        letterboxes: Vec<Letterbox>,
    ) -> Self {
        let options = recipe.options();
        let [width, height] = size.map(|side| side as usize);
        let channels = layers.iter().map(|layer| layer.order.channels()).sum();
        // There is one `divide_by`. Where the cameras' differ, each is multiplied into its `mean` and `std`.
        let are_alike = layers.iter().all(|layer| layer.divide_by == layers[0].divide_by);
        let per_channel = |values: fn(&ChannelRecipe) -> &[f64]| {
            let scaled = |layer: &ChannelRecipe, value: f64| if are_alike { value } else { value * layer.divide_by };
            layers.iter().flat_map(|layer| values(layer).iter().map(move |&value| scaled(layer, value))).collect()
        };
        let is_quantized = options.dtype.integer_range().is_some();
        Self {
            dtype: options.dtype,
            shape: match options.layout {
                Layout::Nchw => [letterboxes.len(), channels, height, width],
                Layout::Nhwc => [letterboxes.len(), height, width, channels],
            },
            layout: options.layout,
            color_order: layers[0].order,
            stacked_orders: layers[1..].iter().map(|layer| layer.order).collect(),
            divide_by: if are_alike { layers[0].divide_by } else { 1.0 },
            mean: per_channel(|layer| &layer.mean),
            std: per_channel(|layer| &layer.std),
            quant_scale: if is_quantized { options.quant_scale } else { 1.0 },
            quant_zero_point: if is_quantized { options.quant_zero_point } else { 0 },
            letterboxes,
        }
    }

    /// Each camera's colour order, and which of an entry's channels are its own.
    pub fn layers(&self) -> impl Iterator<Item = (ColorOrder, Range<usize>)> {
        let orders = std::iter::once(self.color_order).chain(self.stacked_orders.iter().copied());
        orders.scan(0, |end, order| {
            *end += order.channels();
            Some((order, *end - order.channels()..*end))
        })
    }

    /// The colour orders as a message has them, such as `bgr` or `rgb+depth`.
    pub fn color_orders(&self) -> String {
        Vec::from_iter(self.layers().map(|(order, _)| order.name())).join("+")
    }

    /// What undoes the quantisation and the normalisation of a channel: pixel = element * gain + bias.
    pub(crate) fn gain_and_bias(&self, channel: usize) -> [f64; 2] {
        let (scale, zero_point) = match self.dtype.integer_range() {
            Some(_) => (self.quant_scale, f64::from(self.quant_zero_point)),
            None => (1.0, 0.0),
        };
        let of_channel = |values: &[f64]| values.get(channel).or(values.first()).copied();
        let gain = scale * of_channel(&self.std).unwrap_or(1.0) * self.divide_by;
        [gain, of_channel(&self.mean).unwrap_or(0.0) * self.divide_by - zero_point * gain]
    }

    /// The channels, height and width of an entry, whatever the layout.
    pub fn entry_shape(&self) -> [usize; 3] {
        match (self.layout, self.shape) {
            (Layout::Nchw, [_, channels, height, width]) | (Layout::Nhwc, [_, height, width, channels]) => {
                [channels, height, width]
            }
        }
    }

    /// The length of one entry's data.
    pub(crate) fn entry_bytes(&self) -> usize {
        self.entry_shape().iter().product::<usize>() * self.dtype.size()
    }

    /// The length of the data.
    pub fn bytes(&self) -> usize {
        self.shape.iter().fold(self.dtype.size(), |bytes, &side| bytes.saturating_mul(side))
    }
}

/// That of an empty tensor.
impl Default for TensorInfo {
    fn default() -> Self {
        static RECIPE: LazyLock<Recipe> = LazyLock::new(Recipe::default);
        Self::new(&RECIPE, [0, 0], std::slice::from_ref(&RECIPE.channels), Vec::new())
    }
}

impl Dtype {
    /// Elements of this type as float32 numbers.
    pub(crate) fn floats(self, data: &[u8]) -> impl ExactSizeIterator<Item = f32> + '_ {
        data.chunks_exact(self.size()).map(move |element| match (self, element) {
            (_, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]),
            (_, &[a, b]) => half::f16::from_le_bytes([a, b]).to_f32(),
            (Self::Int8, _) => (element[0] as i8).into(),
            _ => element[0].into(),
        })
    }
}
