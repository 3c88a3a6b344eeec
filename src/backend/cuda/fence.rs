//! Waiting for the GPU, and making one stream wait for another.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUevent_flags, CUresult, CUstreamCaptureStatus};
use cudarc::driver::{CudaContext, CudaStream, DriverError};

use super::device::explain;
use crate::base::sync::{POLLING, poll};
use crate::error::{Error, Result};

/// A CUDA stream of the caller's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stream(sys::CUstream);

impl Stream {
    /// # Safety
    /// `handle` must be a `CUstream` or `cudaStream_t` for as long as the result is used. Null is the default stream.
    pub unsafe fn new(handle: *mut c_void) -> Self {
        Self(handle.cast())
    }

    pub(super) fn is(self, stream: &CudaStream) -> bool {
        self.0 == stream.cu_stream()
    }

    pub(super) fn is_busy(self) -> bool {
        // SAFETY: `new` requires a live stream.
        unsafe { sys::cuStreamQuery(self.0) != CUresult::CUDA_SUCCESS }
    }

    pub(super) fn check_not_capturing(self) -> Result<()> {
        let mut capture = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: `new` requires a live stream, and the pointer is to a local.
        unsafe { sys::cuStreamIsCapturing(self.0, &mut capture) }.result().map_err(unusable_stream)?;
        if capture != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE {
            let problem =
                "its stream is capturing a graph, which would hold this one frame: convert before each launch";
            return Err(Error::Destination(problem.into()));
        }
        Ok(())
    }

    /// Places `fence` after the work that is on this stream now.
    pub(super) fn record(self, fence: &Fence) -> Result<()> {
        // SAFETY: `new` requires a live stream, and the fence owns its event.
        unsafe { sys::cuEventRecord(fence.event, self.0) }.result().map_err(unusable_stream)
    }

    /// Makes the later work on `ours` wait for the work that is on this stream now.
    pub(super) fn delay(self, ours: &CudaStream, fence: &Fence) -> Result<()> {
        self.record(fence)?;
        Self(ours.cu_stream()).wait_for(fence)
    }

    /// Makes the later work on this stream wait for `fence`.
    pub(super) fn wait_for(self, fence: &Fence) -> Result<()> {
        // SAFETY: `new` requires a live stream, and the fence owns its event.
        Ok(unsafe { sys::cuStreamWaitEvent(self.0, fence.event, 0) }.result()?)
    }
}

fn unusable_stream(error: DriverError) -> Error {
    Error::Destination(format!("its stream is not one of this GPU's primary context: {}", explain(error)))
}

/// A point in a stream that the host can wait for without burning a core. Its context must be current.
pub(crate) struct Fence {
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

    /// Places the fence after the work that is on `stream` now.
    pub fn record(&self, stream: &CudaStream) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        Ok(unsafe { sys::cuEventRecord(self.event, stream.cu_stream()) }.result()?)
    }

    fn status(&self) -> CUresult {
        // SAFETY: the event is alive.
        unsafe { sys::cuEventQuery(self.event) }
    }

    pub fn is_complete(&self) -> bool {
        self.status() == CUresult::CUDA_SUCCESS
    }

    pub fn wait(&self) -> Result<()> {
        if ends_within(POLLING, || self.status())? { Ok(()) } else { self.sleep() }
    }

    /// Waits for all that is on the stream. Most waits are over before they need the fence.
    pub fn wait_for(&self, stream: &CudaStream) -> Result<()> {
        self.poll_and_wait_for(stream, POLLING)
    }

    /// The same, and it sleeps only after this long.
    pub fn poll_and_wait_for(&self, stream: &CudaStream, polling: Duration) -> Result<()> {
        // SAFETY: the stream is alive.
        if ends_within(polling, || unsafe { sys::cuStreamQuery(stream.cu_stream()) })? {
            return Ok(());
        }
        self.record(stream)?;
        self.sleep()
    }

    fn sleep(&self) -> Result<()> {
        // SAFETY: the event is alive.
        Ok(unsafe { sys::cuEventSynchronize(self.event) }.result()?)
    }
}

/// Polls for so long, and says whether the work has ended. Work that has failed is an error.
fn ends_within(polling: Duration, query: impl Fn() -> CUresult) -> Result<bool> {
    let mut status = CUresult::CUDA_ERROR_NOT_READY;
    let has_ended = poll(polling, || {
        status = query();
        status != CUresult::CUDA_ERROR_NOT_READY
    });
    if has_ended {
        status.result()?;
    }
    Ok(has_ended)
}

impl Drop for Fence {
    fn drop(&mut self) {
        if self.context.bind_to_thread().is_ok() {
            // SAFETY: nothing uses the event after this.
            unsafe { sys::cuEventDestroy_v2(self.event) };
        }
    }
}
