//! An engine's GPU, and the caller's memory that its queued work still needs.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use image_to_tensor::{Event, Gpu, Stream};
use pyo3::prelude::*;

use crate::error::exception;

pub fn stream_of(handle: usize) -> Stream {
    // SAFETY: the package passes only the engine's own stream, or one that the user or a DLPack library gave as such.
    unsafe { Stream::new(handle as *mut c_void) }
}

pub struct Device {
    pub gpu: Gpu,
    /// The `CUstream` that all the work is queued on.
    pub stream: usize,
    /// The oldest first.
    kept: Mutex<VecDeque<KeptMemory>>,
}

/// Stops other libraries from reusing memory until the work before the event is done.
struct KeptMemory {
    done: Arc<Event>,
    _owners: Vec<Py<PyAny>>,
}

impl Device {
    pub fn of(engine: &image_to_tensor::Engine) -> PyResult<Option<Self>> {
        let Some(stream) = engine.stream() else { return Ok(None) };
        // As in CUDA's own runtime, the primary context stays for good, so the next engine starts quickly.
        std::mem::forget(stream.context().clone());
        let gpu = engine.gpu().map_err(exception)?;
        Ok(Some(Self { gpu, stream: stream.cu_stream() as usize, kept: Mutex::default() }))
    }

    /// The point after the engine's work so far.
    pub fn mark(&self) -> PyResult<Arc<Event>> {
        Ok(Arc::new(self.gpu.mark(stream_of(self.stream)).map_err(exception)?))
    }

    pub fn keep_until(&self, done: Arc<Event>, owners: Vec<Py<PyAny>>) {
        self.kept().push_back(KeptMemory { done, _owners: owners });
    }

    pub fn release_finished(&self) {
        loop {
            let mut kept = self.kept();
            if !kept.front().is_some_and(|oldest| oldest.done.is_complete()) {
                return;
            }
            // Dropping an owner may run any Python code, so the lock goes first.
            let finished = kept.pop_front();
            drop(kept);
            drop(finished);
        }
    }

    /// Waits on the host for the work that is on these streams now.
    pub fn wait_for(&self, py: Python<'_>, streams: impl Iterator<Item = usize> + Send) -> PyResult<()> {
        let wait = |stream| self.gpu.mark(stream_of(stream))?.wait();
        py.detach(|| streams.into_iter().try_for_each(wait)).map_err(exception)
    }

    fn kept(&self) -> MutexGuard<'_, VecDeque<KeptMemory>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        for memory in self.kept().iter() {
            memory.done.wait().ok();
        }
    }
}
