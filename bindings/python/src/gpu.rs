//! The library's GPU memory and events, for results that outlive a call.

use std::ffi::c_void;

use image_to_tensor::Stream;
use pyo3::prelude::*;

use crate::error::exception;
use crate::frame::Span;
use crate::process::ProcessBound;

pub fn stream_of(handle: usize) -> Stream {
    // SAFETY: the package passes only the engine's own stream, or one that the user or DLPack's consumer gave as such.
    unsafe { Stream::new(handle as *mut c_void) }
}

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Gpu(ProcessBound<image_to_tensor::Gpu>);

impl Gpu {
    pub fn of(engine: &image_to_tensor::Engine) -> PyResult<Option<Self>> {
        let Some(stream) = engine.stream() else { return Ok(None) };
        // As in CUDA's own runtime, the primary context stays for good, so the next engine starts quickly.
        std::mem::forget(stream.context().clone());
        Ok(Some(Self(ProcessBound::new(engine.gpu().map_err(exception)?))))
    }
}

#[pymethods]
impl Gpu {
    #[getter]
    fn index(&self) -> PyResult<usize> {
        Ok(self.0.get()?.index())
    }

    fn is_pinned(&self, host: Span) -> PyResult<bool> {
        // SAFETY: the package asks only about host memory, and the span outlives the call.
        Ok(self.0.get()?.is_pinned(unsafe { host.bytes() }))
    }

    fn allocate(&self, py: Python<'_>, bytes: usize) -> PyResult<GpuMemory> {
        let gpu = self.0.get()?;
        let memory = py.detach(|| gpu.allocate(bytes)).map_err(exception)?;
        Ok(GpuMemory { address: memory.address(), _memory: ProcessBound::new(memory) })
    }

    /// An event after the work that is on `stream` now. It keeps `borrowed` alive until that work is done.
    #[pyo3(signature = (stream, borrowed=None))]
    fn mark(&self, stream: usize, borrowed: Option<Py<PyAny>>) -> PyResult<Event> {
        let event = self.0.get()?.mark(stream_of(stream)).map_err(exception)?;
        Ok(Event { event: ProcessBound::new(event), borrowed })
    }

    /// Fills `host` from the GPU memory at `address`.
    fn download(&self, py: Python<'_>, address: u64, host: Span) -> PyResult<()> {
        let gpu = self.0.get()?;
        // SAFETY: the package has just allocated this array, and has shown it to nobody.
        let bytes = unsafe { std::slice::from_raw_parts_mut(host.address as *mut u8, host.length) };
        // SAFETY: the package vouches for as many bytes at the address, and has waited for them.
        py.detach(|| unsafe { gpu.download(address, bytes) }).map_err(exception)
    }
}

/// One result's memory.
#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct GpuMemory {
    #[pyo3(get)]
    address: u64,
    _memory: ProcessBound<image_to_tensor::GpuMemory>,
}

/// A point in a stream that the host or another stream can wait for.
#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Event {
    event: ProcessBound<image_to_tensor::Event>,
    /// What the work before the event reads or writes.
    borrowed: Option<Py<PyAny>>,
}

#[pymethods]
impl Event {
    fn is_complete(&self) -> PyResult<bool> {
        Ok(self.event.get()?.is_complete())
    }

    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        let event = self.event.get()?;
        py.detach(|| event.wait()).map_err(exception)
    }

    /// Makes the later work on `stream` wait for this point.
    fn make_stream_wait(&self, stream: usize) -> PyResult<()> {
        self.event.get()?.make_stream_wait(stream_of(stream)).map_err(exception)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if self.borrowed.is_some()
            && let Some(event) = self.event.in_this_process()
        {
            event.wait().ok();
        }
    }
}
