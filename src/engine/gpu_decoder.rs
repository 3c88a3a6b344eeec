//! `jpeg_decoder: nvjpeg`.

use std::sync::{Arc, Mutex};

use cudarc::driver::CudaStream;

use super::decoded::DecodedImage;
use crate::backend::cuda::ContextGuard;
use crate::backend::cuda::nvjpeg::Nvjpeg;
use crate::base::sync::lock;
use crate::base::workers::Workers;
use crate::error::{Error, Result};
use crate::frame::{Encoding, UncheckedJpeg};
use crate::params::ParameterError;

/// The engine's stream and threads, and nvJPEG once a camera has asked for it.
pub(super) struct GpuDecoder {
    stream: ContextGuard<Arc<CudaStream>>,
    workers: Workers,
    nvjpeg: Mutex<Option<Arc<Nvjpeg>>>,
}

impl GpuDecoder {
    pub fn new(stream: &Arc<CudaStream>, workers: &Workers) -> Self {
        Self { stream: ContextGuard::new(stream.clone()), workers: workers.clone(), nvjpeg: Mutex::default() }
    }

    pub fn nvjpeg(&self) -> Result<Arc<Nvjpeg>> {
        let mut loaded = lock(&self.nvjpeg);
        if let Some(nvjpeg) = &*loaded {
            return Ok(nvjpeg.clone());
        }
        let nvjpeg = Nvjpeg::new(&self.stream).map_err(without_nvjpeg)?;
        Ok(loaded.insert(Arc::new(nvjpeg)).clone())
    }

    /// Gives `None` for a kind of file that is left to the exact decoder.
    pub fn decode(&self, label: &str, data: &[u8], input_encoding: Option<Encoding>) -> Result<Option<DecodedImage>> {
        let nvjpeg = self.nvjpeg()?;
        let Some(jpeg) = UncheckedJpeg::if_usual(label, data) else { return Ok(None) };
        // Like every decoder, nvJPEG invents what a damaged file lacks. One thread would check for longer than it decodes.
        self.workers.wake_early();
        let decoded = nvjpeg.decode(&jpeg.file, jpeg.format, || jpeg.check_scans(&self.workers))?;
        let Some((memory, plane)) = decoded else { return Ok(None) };
        Ok(Some(DecodedImage::OnDevice { frame: jpeg.frame(plane, input_encoding)?, _memory: memory }))
    }
}

/// The exact decoder is no stand-in for it, since the pixels would differ from those that were asked for.
pub(super) fn without_nvjpeg(cause: impl std::fmt::Display) -> Error {
    ParameterError::new("jpeg_decoder", format!("is nvjpeg, but {cause}, or set `jpeg_decoder: exact`")).into()
}
