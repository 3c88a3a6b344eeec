//! Tensors in host memory, and their description.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};

use crate::{ColorOrder, Dtype, Error, Layout, Letterbox, Plan, Recipe, Result};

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
        let ([width, height], channels) = (size.map(|side| side as usize), options.color_order.channels());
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

/// Host memory that a [`Tensor`] can live in, such as an outgoing message's own buffer.
///
/// # Safety
/// The bytes must stay at one address for as long as the value lives, even when it is moved: the GPU
/// is given that address.
pub unsafe trait Buffer: DerefMut<Target = [u8]> + Sized {
    /// A buffer of exactly this length.
    fn allocate(bytes: usize) -> io::Result<Self>;
}

/// The default [`Buffer`], aligned for any element type.
#[derive(Debug)]
pub struct Aligned {
    blocks: Vec<u128>,
    bytes: usize,
}

impl Deref for Aligned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.blocks)[..self.bytes]
    }
}

impl DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.blocks)[..self.bytes]
    }
}

// SAFETY: the bytes are on the heap, and the vector is never resized.
unsafe impl Buffer for Aligned {
    fn allocate(bytes: usize) -> io::Result<Self> {
        let blocks = bytemuck::try_zeroed_vec(bytes.div_ceil(16)).map_err(|()| io::ErrorKind::OutOfMemory)?;
        Ok(Self { blocks, bytes })
    }
}

/// Zeroes, or an error where `vec!` would abort.
pub(crate) fn allocate(bytes: usize) -> Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(bytes).map_err(|()| Error::Allocation { bytes, cause: io::ErrorKind::OutOfMemory.into() })
}

/// The plan whose padding each entry of a buffer holds.
#[derive(Debug, Default)]
pub(crate) struct Padding(Vec<Weak<Plan>>);

impl Padding {
    pub fn of<'a>(plans: impl Iterator<Item = &'a Arc<Plan>>) -> Self {
        Self(plans.map(Arc::downgrade).collect())
    }

    pub fn is_in_place(&self, entry: usize, plan: &Arc<Plan>) -> bool {
        self.0.get(entry).is_some_and(|known| known.as_ptr() == Arc::as_ptr(plan))
    }
}

/// A batch of network inputs in host memory.
///
/// Keep one and convert into it again and again: its memory, and the padding in it, are reused.
#[derive(Debug)]
pub struct Tensor<B = Aligned> {
    pub(crate) info: TensorInfo,
    pub(crate) padding: Padding,
    /// Declared before the buffer, so that it is released first.
    #[cfg(feature = "cuda")]
    pub(crate) lock: Option<crate::backend::cuda::PageLock>,
    pub(crate) buffer: Option<B>,
}

impl Tensor {
    /// An empty tensor.
    pub fn new() -> Self {
        Self::default()
    }

    /// The elements, if they are float32.
    pub fn as_f32(&self) -> Option<&[f32]> {
        bytemuck::try_cast_slice(self.data()).ok().filter(|_| self.info.dtype == Dtype::Float32)
    }
}

impl<B> Default for Tensor<B> {
    fn default() -> Self {
        Self {
            info: TensorInfo::default(),
            padding: Padding::default(),
            #[cfg(feature = "cuda")]
            lock: None,
            buffer: None,
        }
    }
}

impl<B: Buffer> Tensor<B> {
    /// What the tensor holds.
    pub fn info(&self) -> &TensorInfo {
        &self.info
    }

    /// The elements, contiguous and little-endian.
    pub fn data(&self) -> &[u8] {
        self.buffer.as_deref().unwrap_or_default()
    }

    /// The elements as float32 numbers, whatever their type. Quantised ones stay whole numbers.
    pub fn floats(&self) -> impl ExactSizeIterator<Item = f32> + '_ {
        self.info.dtype.floats(self.data())
    }

    /// Keeps the buffer if it has this length, and replaces it otherwise.
    pub(crate) fn resize(&mut self, bytes: usize) -> Result<&B> {
        let buffer = match self.buffer.take_if(|buffer| buffer.len() == bytes) {
            Some(buffer) => buffer,
            None => {
                *self = Self::default();
                B::allocate(bytes).map_err(|cause| Error::Allocation { bytes, cause })?
            }
        };
        Ok(self.buffer.insert(buffer))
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
