//! A point in a stream that the host or another stream can wait for.

use image_to_tensor::cudarc::driver::sys::{self, CUevent_flags, CUevent_wait_flags, CUresult};
use image_to_tensor::cudarc::driver::{DriverError, result};
use pyo3::prelude::*;

use super::context::Context;
use crate::error::exception;
use crate::process::ProcessBound;

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Event(ProcessBound<Recorded>);

struct Recorded {
    context: Context,
    handle: usize,
    /// What the work before the event reads or writes.
    borrowed: Option<Py<PyAny>>,
}

impl Recorded {
    fn call<T>(&self, call: impl FnOnce(sys::CUevent) -> Result<T, DriverError>) -> Result<T, DriverError> {
        self.context.run(|| call(self.handle as sys::CUevent))
    }

    fn wait(&self) -> Result<(), DriverError> {
        // SAFETY: the event lives as long as `self`.
        self.call(|event| unsafe { result::event::synchronize(event) })
    }
}

impl Drop for Recorded {
    fn drop(&mut self) {
        if self.borrowed.is_some() {
            self.wait().ok();
        }
        // SAFETY: nothing uses the event after this, and CUDA keeps it for the streams that still wait.
        self.call(|event| unsafe { result::event::destroy(event) }).ok();
    }
}

impl Event {
    pub fn record(context: Context, stream: usize, borrowed: Option<Py<PyAny>>) -> Result<Self, DriverError> {
        let handle = context.run(|| result::event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING))? as usize;
        let recorded = Recorded { context, handle, borrowed };
        // SAFETY: the event is alive, and the stream is the engine's or one that the user gave.
        recorded.call(|event| unsafe { result::event::record(event, stream as sys::CUstream) })?;
        Ok(Self(ProcessBound::new(recorded)))
    }
}

#[pymethods]
impl Event {
    fn is_complete(&self) -> PyResult<bool> {
        // SAFETY: the event is alive.
        match self.0.get()?.call(|event| unsafe { sys::cuEventQuery(event) }.result()) {
            Err(DriverError(CUresult::CUDA_ERROR_NOT_READY)) => Ok(false),
            outcome => outcome.map(|()| true).map_err(exception),
        }
    }

    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        let recorded = self.0.get()?;
        py.detach(|| recorded.wait()).map_err(exception)
    }

    /// Makes the later work on `stream` wait for this point.
    fn hold_up(&self, stream: usize) -> PyResult<()> {
        let flags = CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: the event is alive, and DLPack's consumer gave this as its stream.
        let wait = |event| unsafe { result::stream::wait_event(stream as sys::CUstream, event, flags) };
        self.0.get()?.call(wait).map_err(exception)
    }
}
