//! Tensors in host memory.

mod high_water;
mod info;

use std::io;
use std::sync::{Arc, Weak};

pub(crate) use self::high_water::HighWater;
pub use self::info::TensorInfo;
use crate::base::memory::{Aligned, Buffer};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::recipe::Dtype;

/// Zeroes, or an error where `vec!` would abort.
pub(crate) fn allocate(bytes: usize) -> Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(bytes).map_err(|()| Error::allocation(bytes, io::ErrorKind::OutOfMemory))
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
        Self { info: TensorInfo::default(), padding: Padding::default(), lock: None, buffer: None }
    }
}

impl<B: Buffer> Tensor<B> {
    /// What the tensor holds.
    pub fn info(&self) -> &TensorInfo {
        &self.info
    }

    /// The elements, contiguous and little-endian.
    pub fn data(&self) -> &[u8] {
        self.buffer.as_deref().and_then(|buffer| buffer.get(..self.info.bytes())).unwrap_or_default()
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
                B::allocate(bytes).map_err(|cause| Error::allocation(bytes, cause))?
            }
        };
        Ok(self.buffer.insert(buffer))
    }
}
