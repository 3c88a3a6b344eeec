//! `jpeg_decoder: nvjpeg`.

use std::sync::{Arc, Mutex};

use cudarc::driver::CudaStream;

use crate::backend::cuda::Tidy;
use crate::backend::cuda::nvjpeg::{DevicePicture, Nvjpeg, NvjpegError};
use crate::base::sync::lock;
use crate::base::throttle::Throttle;
use crate::base::workers::Workers;
use crate::frame::{Encoding, Frame, FrameError, Jpeg};

pub(super) struct GpuDecoder {
    /// The engine's.
    stream: Tidy<Arc<CudaStream>>,
    /// The engine's too. One thread takes longer to check a file than the GPU takes to decode it.
    workers: Workers,
    /// Loaded when a camera first asks for it.
    nvjpeg: Mutex<Option<Arc<Nvjpeg>>>,
    warnings: Mutex<Throttle>,
}

pub(super) struct DeviceImage {
    frame: Frame<'static>,
    _pixels: DevicePicture,
}

impl DeviceImage {
    pub fn frame(&self) -> Frame<'_> {
        self.frame
    }
}

impl GpuDecoder {
    pub fn new(stream: &Arc<CudaStream>, workers: &Workers) -> Self {
        let warnings = Mutex::new(Throttle::new(Throttle::NOTES));
        Self { stream: Tidy::new(stream.clone()), workers: workers.clone(), nvjpeg: Mutex::default(), warnings }
    }

    pub fn nvjpeg(&self) -> Result<Arc<Nvjpeg>, NvjpegError> {
        let mut loaded = lock(&self.nvjpeg);
        let nvjpeg = loaded.take().map_or_else(|| Nvjpeg::new(&self.stream), Ok)?;
        Ok(loaded.insert(nvjpeg).clone())
    }

    /// Nothing, for a file that nvJPEG cannot take. The exact decoder then takes it, or says what is wrong with it.
    pub fn decode(
        &self,
        label: &str,
        data: &[u8],
        wanted: Option<Encoding>,
    ) -> Option<Result<DeviceImage, FrameError>> {
        let (nvjpeg, jpeg) = (self.nvjpeg().ok()?, Jpeg::outline(label, data).ok()?);
        let mut is_whole = Ok(());
        let decoded = match jpeg.is_usual {
            // Like every decoder, it invents what a damaged file lacks.
            true => nvjpeg.decode(&jpeg.file, jpeg.format, || is_whole = jpeg.check_scans(&self.workers)),
            // It misreads some progressive files, and is no quicker on the others.
            false => Err(NvjpegError::Unsuited),
        };
        match (is_whole, decoded) {
            (Err(flaw), _) => Some(Err(flaw)),
            (Ok(()), Ok(pixels)) => {
                Some(jpeg.frame(pixels.plane, wanted).map(|frame| DeviceImage { frame, _pixels: pixels }))
            }
            (Ok(()), Err(cause)) => {
                lock(&self.warnings).log(log::Level::Warn, &format!("a JPEG is decoded on the CPU, because {cause}"));
                None
            }
        }
    }
}
