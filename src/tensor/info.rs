//! The description of a tensor.

use crate::frame::ColorOrder;
use crate::plan::Letterbox;
use crate::recipe::{Dtype, Layout, Recipe};

/// What a tensor holds: the fields of `image_to_tensor_msgs/TensorInfo`.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorInfo {
    /// The element type. Elements are little-endian.
    pub dtype: Dtype,
    /// Batch first, then as `layout` says.
    pub shape: [usize; 4],
    /// The order of the dimensions.
    pub layout: Layout,
    /// The channels.
    pub color_order: ColorOrder,
    /// value = (pixel / divide_by - mean) / std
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
    pub(crate) fn new(recipe: &Recipe, size: [u32; 2], letterboxes: Vec<Letterbox>) -> Self {
        let options = recipe.options();
        let [width, height] = size.map(|side| side as usize);
        let channels = options.color_order.channels();
        let per_channel = |values: &[f64]| values.iter().copied().cycle().take(channels).collect();
        let is_quantized = options.dtype.integer_range().is_some();
        Self {
            dtype: options.dtype,
            shape: match options.layout {
                Layout::Nchw => [letterboxes.len(), channels, height, width],
                Layout::Nhwc => [letterboxes.len(), height, width, channels],
            },
            layout: options.layout,
            color_order: options.color_order,
            divide_by: options.divide_by,
            mean: per_channel(&options.mean),
            std: per_channel(&options.std),
            quant_scale: if is_quantized { options.quant_scale } else { 1.0 },
            quant_zero_point: if is_quantized { options.quant_zero_point } else { 0 },
            letterboxes,
        }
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
        Self::new(&Recipe::default(), [0, 0], Vec::new())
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
