//! Waiting for the GPU, and making one stream wait for another.

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUevent_flags, CUresult};
use cudarc::driver::{CudaContext, CudaStream, DriverError};

use super::device::explain;
use crate::base::sync::{POLLING, poll};
use crate::error::{Error, Result};

/// A point in a stream that the host can wait for without burning a core. Its context must be current.
pub(super) struct Fence {
    event: sys::CUevent,
    context: Arc<CudaContext>,
}

// SAFETY: the driver lets any thread use an event.
unsafe impl Send for Fence {}
// SAFETY: the driver lets threads use an event at the same time.
unsafe impl Sync for Fence {}

impl Fence {
    pub fn new(stream: &CudaStream) -> Result<Self> {
        // Taking the time would hold the stream up for two microseconds, and cudarc cannot combine flags.
        let flags = CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32 | CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        let mut event = std::ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { sys::cuEventCreate(&mut event, flags) }.result()?;
        Ok(Self { event, context: stream.context().clone() })
    }

    pub fn place(&self, stream: &CudaStream) -> Result<()> {
        // SAFETY: both are alive.
        Ok(unsafe { sys::cuEventRecord(self.event, stream.cu_stream()) }.result()?)
    }

    /// # Safety
    /// `stream` must be a `CUstream`.
    pub unsafe fn place_on_callers(&self, stream: *mut c_void) -> Result<()> {
        // SAFETY: passed on to the caller, and the event is alive.
        unsafe { sys::cuEventRecord(self.event, stream.cast()) }.result().map_err(unusable_stream)
    }

    /// Makes the later work on `stream` wait for this point.
    ///
    /// # Safety
    /// `stream` must be a `CUstream`.
    pub unsafe fn hold_up(&self, stream: *mut c_void) -> Result<()> {
        // SAFETY: passed on to the caller, and the event is alive.
        Ok(unsafe { sys::cuStreamWaitEvent(stream.cast(), self.event, 0) }.result()?)
    }

    pub fn is_passed(&self) -> bool {
        // SAFETY: the event is alive.
        unsafe { sys::cuEventQuery(self.event) == CUresult::CUDA_SUCCESS }
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        finished(|| unsafe { sys::cuEventQuery(self.event) }).unwrap_or_else(|| self.sleep())
    }

    /// Waits for all that is on the stream. Most waits are over before they need the fence.
    pub fn wait_for(&self, stream: &CudaStream) -> Result<()> {
        // SAFETY: the stream is alive.
        let outcome = finished(|| unsafe { sys::cuStreamQuery(stream.cu_stream()) });
        outcome.unwrap_or_else(|| self.place(stream).and_then(|()| self.sleep()))
    }

    fn sleep(&self) -> Result<()> {
        // SAFETY: the event is alive.
        Ok(unsafe { sys::cuEventSynchronize(self.event) }.result()?)
    }
}

fn unusable_stream(error: DriverError) -> Error {
    Error::Destination(format!("its stream is not one of this GPU's primary context: {}", explain(error)))
}

/// # Safety
/// `stream` must be a `CUstream`.
pub(super) unsafe fn check_not_capturing(stream: *mut c_void) -> Result<()> {
    let mut capture = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the caller vouches for the stream, and the pointer is to a local.
    unsafe { sys::cuStreamIsCapturing(stream.cast(), &mut capture) }.result().map_err(unusable_stream)?;
    if capture != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE {
        let problem = "its stream is capturing a graph, which would hold this one frame: convert before each launch";
        return Err(Error::Destination(problem.into()));
    }
    Ok(())
}

/// How the work ended, if it does so soon.
fn finished(query: impl Fn() -> CUresult) -> Option<Result<()>> {
    let mut status = CUresult::CUDA_ERROR_NOT_READY;
    let has_ended = poll(POLLING, || {
        status = query();
        status != CUresult::CUDA_ERROR_NOT_READY
    });
    has_ended.then(|| Ok(status.result()?))
}

impl Drop for Fence {
    fn drop(&mut self) {
        // SAFETY: nothing uses the event after this.
        self.context.bind_to_thread().and_then(|()| unsafe { sys::cuEventDestroy_v2(self.event) }.result()).ok();
    }
}
