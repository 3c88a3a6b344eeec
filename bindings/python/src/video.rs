//! The library's video decoder, whose tags are Python's objects.

use std::sync::{Mutex, PoisonError};

use image_to_tensor::{Carrier, Packet};
use pyo3::prelude::*;

use crate::borrow;
use crate::error::exception;

#[pyclass(frozen, module = "image_to_tensor._native")]
#[derive(Default)]
pub struct VideoDecoder(Mutex<image_to_tensor::VideoDecoder<Py<PyAny>>>);

/// A decoded picture of a video, which `Engine.convert` takes as a frame.
#[pyclass(frozen, module = "image_to_tensor")]
pub struct VideoPicture {
    pub decoded: image_to_tensor::VideoPicture,
    /// The message or the bytes that it was made from.
    #[pyo3(get)]
    packet: Py<PyAny>,
}

#[pymethods]
impl VideoPicture {
    #[getter]
    fn width(&self) -> u32 {
        self.decoded.format().width()
    }

    #[getter]
    fn height(&self) -> u32 {
        self.decoded.format().height()
    }

    fn __repr__(&self) -> String {
        format!("<VideoPicture: {}>", self.decoded.format())
    }
}

/// A picture, or why a packet has given none.
#[derive(IntoPyObject)]
enum Outcome {
    Picture(VideoPicture),
    Skipped(String),
}

#[pymethods]
impl VideoDecoder {
    #[new]
    fn new() -> Self {
        Self::default()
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
        self.with(data.py(), |decoder| decoder.push(Packet { data: bytes, stamp, carrier }, packet));
        Ok(())
    }

    fn finish(&self, py: Python<'_>) {
        self.with(py, |decoder| decoder.finish());
    }

    /// It raises for a stream that cannot be read at all.
    fn pop(&self, py: Python<'_>) -> PyResult<Option<Outcome>> {
        Ok(match self.with(py, |decoder| decoder.pop()) {
            None => None,
            Some((packet, Ok(decoded))) => Some(Outcome::Picture(VideoPicture { decoded, packet })),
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
    ) -> T {
        py.detach(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}
