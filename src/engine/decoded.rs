//! Where a decoded picture is kept.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::backend::cuda::PooledMemory;
use crate::error::Result;
use crate::frame::{Frame, Image};

/// Room for the pixels of one JPEG or PNG. It starts empty, and is filled once, so use a new one for each picture.
///
/// The pixels may lie on the GPU, so they are for the engines on the GPU that decoded them.
#[derive(Default)]
pub struct Decoded(OnceLock<Result<DecodedImage>>);

pub(super) enum DecodedImage {
    OnHost(Image),
    OnDevice { frame: Frame<'static>, memory: Arc<PooledMemory> },
}

impl Decoded {
    /// Room for each picture of a batch.
    pub fn several(count: usize) -> Vec<Self> {
        (0..count).map(|_| Self::default()).collect()
    }

    /// Whether a picture has been decoded into it, with or without success.
    pub fn is_filled(&self) -> bool {
        self.0.get().is_some()
    }

    /// It keeps what it has, if another thread was quicker.
    pub(super) fn fill(&self, image: Result<DecodedImage>) {
        self.0.get_or_init(|| image);
    }

    pub(super) fn pooled_memory(&self) -> Option<&PooledMemory> {
        if let Ok(DecodedImage::OnDevice { memory, .. }) = self.0.get()? { Some(memory) } else { None }
    }

    pub(super) fn get_or_decode(&self, decode: impl FnOnce() -> Result<DecodedImage>) -> Result<Frame<'_>> {
        match self.0.get_or_init(decode) {
            Ok(DecodedImage::OnHost(image)) => Ok(image.frame()),
            Ok(DecodedImage::OnDevice { frame, .. }) => Ok(*frame),
            Err(error) => Err(error.clone()),
        }
    }
}

impl fmt::Debug for Decoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoded").field("is_filled", &self.is_filled()).finish()
    }
}
