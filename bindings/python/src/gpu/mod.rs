//! What a result needs of CUDA once it has left the engine: memory, events and the way to the host.

mod context;
mod event;
mod pool;

use std::sync::Arc;

use image_to_tensor::cudarc::driver::{CudaContext, result};
use pyo3::prelude::*;

use self::context::Context;
pub use self::event::Event;
use self::pool::{Lease, Pool};
use crate::error::exception;
use crate::frame::Span;
use crate::process::ProcessBound;

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Gpu {
    #[pyo3(get)]
    index: usize,
    pool: ProcessBound<Arc<Pool>>,
}

impl Gpu {
    pub fn of(context: &CudaContext) -> PyResult<Self> {
        let pool = Pool::new(Context::primary(context.cu_device()).map_err(exception)?);
        Ok(Self { index: context.ordinal(), pool: ProcessBound::new(Arc::new(pool)) })
    }
}

#[pymethods]
impl Gpu {
    fn allocate(&self, py: Python<'_>, bytes: usize) -> PyResult<GpuMemory> {
        let pool = self.pool.get()?;
        let lease = py.detach(|| pool.lease(bytes)).map_err(exception)?;
        Ok(GpuMemory { address: lease.address(), _lease: ProcessBound::new(lease) })
    }

    /// An event after the work that is on `stream` now. It keeps `borrowed` alive until that work is done.
    #[pyo3(signature = (stream, borrowed=None))]
    fn mark(&self, stream: usize, borrowed: Option<Py<PyAny>>) -> PyResult<Event> {
        Event::record(self.pool.get()?.context, stream, borrowed).map_err(exception)
    }

    /// Fills `host` from the GPU memory at `address`.
    fn download(&self, py: Python<'_>, address: u64, host: Span) -> PyResult<()> {
        let context = self.pool.get()?.context;
        // SAFETY: the package has just allocated this array, and has shown it to nobody.
        let bytes = unsafe { std::slice::from_raw_parts_mut(host.address as *mut u8, host.length) };
        // SAFETY: the package vouches for as many bytes at the address.
        py.detach(|| context.run(|| unsafe { result::memcpy_dtoh_sync(bytes, address) })).map_err(exception)
    }
}

/// One result's memory.
#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct GpuMemory {
    #[pyo3(get)]
    address: u64,
    _lease: ProcessBound<Lease>,
}
