//! Keeps our CUDA calls from disturbing the other CUDA code in the process.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use cudarc::driver::CudaStream;
use cudarc::driver::result::ctx;
use cudarc::driver::sys::{self, CUstreamCaptureMode};

use crate::error::Result;

/// This thread's CUDA state as the caller had it, which a drop puts back.
struct CallersState {
    /// cudarc makes its own context current and leaves it so, which would send the caller's later work there.
    context: sys::CUcontext,
    /// In the default mode, any wait or allocation fails while another thread captures a graph, and ruins that graph.
    capture_mode: CUstreamCaptureMode,
}

impl Drop for CallersState {
    fn drop(&mut self) {
        // SAFETY: the pointer is to a field. The context was current on this thread, and null stands for none.
        unsafe {
            sys::cuThreadExchangeStreamCaptureMode(&mut self.capture_mode);
            ctx::set_current(self.context).ok();
        }
    }
}

/// Every call of the driver belongs within this. The driver must be loaded.
pub(crate) fn keeping_callers_context<T>(action: impl FnOnce() -> T) -> T {
    let context = ctx::get_current().ok().flatten().unwrap_or(std::ptr::null_mut());
    let mut capture_mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the pointer is to a local.
    unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut capture_mode) };
    let _callers = CallersState { context, capture_mode };
    action()
}

/// Runs `action` with the stream's context current.
pub(crate) fn in_context<T>(stream: &CudaStream, action: impl FnOnce() -> Result<T>) -> Result<T> {
    keeping_callers_context(|| {
        stream.context().bind_to_thread()?;
        action()
    })
}

/// With the outer count, only the last owner's drop calls the driver.
pub(crate) type SharedStream = Arc<ContextGuard<Arc<CudaStream>>>;

/// Holds a value of cudarc's, and restores the caller's current context after that value's drop has changed it.
#[derive(Debug)]
pub(crate) struct ContextGuard<T>(ManuallyDrop<T>);

impl<T> ContextGuard<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> Deref for ContextGuard<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for ContextGuard<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for ContextGuard<T> {
    fn drop(&mut self) {
        // SAFETY: nothing uses the value after this.
        keeping_callers_context(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}
