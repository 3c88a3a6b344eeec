//! `jpeg_decoder: nvjpeg`.

use std::sync::{Arc, Mutex};

use cudarc::driver::CudaStream;

use crate::backend::cuda::Tidy;
use crate::backend::cuda::nvjpeg::{DevicePicture, Nvjpeg};
use crate::base::sync::lock;
use crate::base::workers::Workers;
use crate::error::Result;
use crate::frame::{Encoding, Frame, UncheckedJpeg};

/// The engine's stream and threads, and nvJPEG once a camera has asked for it.
pub(super) struct GpuDecoder {
    stream: Tidy<Arc<CudaStream>>,
    workers: Workers,
    nvjpeg: Mutex<Option<Arc<Nvjpeg>>>,
}

pub(super) struct DeviceImage {
    frame: Frame<'static>,
    _picture: DevicePicture,
}

impl DeviceImage {
    pub fn frame(&self) -> Frame<'_> {
        self.frame
    }
}

impl GpuDecoder {
    pub fn new(stream: &Arc<CudaStream>, workers: &Workers) -> Self {
        Self { stream: Tidy::new(stream.clone()), workers: workers.clone(), nvjpeg: Mutex::default() }
    }

    pub fn nvjpeg(&self) -> Result<Arc<Nvjpeg>> {
        let mut loaded = lock(&self.nvjpeg);
        let load = || Nvjpeg::new(&self.stream).map(Arc::new).map_err(super::decoder::without_nvjpeg);
        let nvjpeg = loaded.take().map_or_else(load, Ok)?;
        Ok(loaded.insert(nvjpeg).clone())
    }

    /// Nothing, for a kind of file that is left to the exact decoder.
    pub fn decode(&self, label: &str, data: &[u8], input_encoding: Option<Encoding>) -> Result<Option<DeviceImage>> {
        let nvjpeg = self.nvjpeg()?;
        let Some(jpeg) = UncheckedJpeg::if_usual(label, data) else { return Ok(None) };
        // Like every decoder, nvJPEG invents what a damaged file lacks. One thread would check for longer than it decodes.
        self.workers.rouse();
        let decoded = nvjpeg.decode(&jpeg.file, jpeg.format, || jpeg.check_scans(&self.workers))?;
        let Some((picture, plane)) = decoded else { return Ok(None) };
        Ok(Some(DeviceImage { frame: jpeg.frame(plane, input_encoding)?, _picture: picture }))
    }
}
