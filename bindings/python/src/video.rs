//! The library's video decoder, whose tags are Python's objects.

use std::sync::{Mutex, PoisonError};

use image_to_tensor::{Carrier, FrameFormat, Packet};
use pyo3::prelude::*;

use crate::borrow;
use crate::engine::Engine;
use crate::error::exception;
use crate::process::ProcessBound;

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct VideoDecoder(ProcessBound<Mutex<image_to_tensor::VideoDecoder<Py<PyAny>>>>);

/// A decoded picture of a video, which `Engine.convert` takes as a frame.
#[pyclass(frozen, module = "image_to_tensor")]
pub struct VideoPicture {
    pub decoded: ProcessBound<image_to_tensor::VideoPicture>,
    format: FrameFormat,
    /// Whether NVDEC has decoded it. Then only an engine on that GPU can convert it.
    #[pyo3(get)]
    is_on_gpu: bool,
    /// The message or the bytes that it was made from.
    #[pyo3(get)]
    pub packet: Py<PyAny>,
}

#[pymethods]
impl VideoPicture {
    #[getter]
    fn width(&self) -> u32 {
        self.format.width()
    }

    #[getter]
    fn height(&self) -> u32 {
        self.format.height()
    }

    fn __repr__(&self) -> String {
        format!("<VideoPicture: {}>", self.format)
    }
}

/// A picture, or why a packet has given none.
#[derive(IntoPyObject)]
enum Outcome {
    Picture(Py<VideoPicture>),
    Skipped(String),
}

#[pymethods]
impl VideoDecoder {
    #[new]
    fn new(engine: Option<&Engine>) -> PyResult<Self> {
        let on_gpu = engine.filter(|engine| engine.is_on_gpu).map(Engine::decoder).transpose()?;
        let decoder = on_gpu.map_or_else(image_to_tensor::VideoDecoder::new, image_to_tensor::Decoder::for_video);
        Ok(Self(ProcessBound::only_if(on_gpu.is_some(), Mutex::new(decoder))))
    }

    /// Only an `FFMPEGPacket` has a `pts`, and only a `CompressedImage` has a header beside its format.
    fn push(
        &self,
        packet: Py<PyAny>,
        data: &Bound<'_, PyAny>,
        stamp: i64,
        label: &str,
        pts: Option<u64>,
        has_header: bool,
    ) -> PyResult<()> {
        let carrier = match pts {
            Some(pts) => Carrier::FfmpegPacket { encoding: label, pts },
            None if has_header => Carrier::CompressedImage { format: label },
            None => Carrier::CompressedVideo { format: label },
        };
        let array = borrow::bytes(data)?;
        // SAFETY: it is NumPy's, so on the host, and the array outlives the call.
        let bytes = unsafe { array.bytes() };
        self.with(data.py(), |decoder| decoder.push(Packet { data: bytes, stamp, carrier }, packet))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |decoder| decoder.finish())
    }

    fn why_on_cpu(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.with(py, |decoder| decoder.why_on_cpu().map(String::from))
    }

    /// It raises for a stream that cannot be read at all.
    fn pop(&self, py: Python<'_>) -> PyResult<Option<Outcome>> {
        Ok(match self.with(py, |decoder| decoder.pop())? {
            None => None,
            Some((packet, Ok(decoded))) => {
                let (format, is_on_gpu) = (decoded.format(), decoded.is_on_gpu());
                let decoded = ProcessBound::only_if(is_on_gpu, decoded);
                Some(Outcome::Picture(Py::new(py, VideoPicture { decoded, format, is_on_gpu, packet })?))
            }
            Some((_, Err(cause))) if cause.is_lasting() => return Err(exception(cause)),
            Some((_, Err(cause))) => Some(Outcome::Skipped(cause.to_string())),
        })
    }
}

impl VideoDecoder {
    /// The GIL is released first, so that each camera's decoder can have a core of its own.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut image_to_tensor::VideoDecoder<Py<PyAny>>) -> T + Send,
    ) -> PyResult<T> {
        let decoder = self.0.get()?;
        Ok(py.detach(|| work(&mut decoder.lock().unwrap_or_else(PoisonError::into_inner))))
    }
}
