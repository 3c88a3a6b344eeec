//! CUDA calls that leave the caller's current context as it was.

use std::ptr;

use image_to_tensor::cudarc::driver::{DriverError, result, sys};

/// A GPU's primary context, which the engine, PyTorch and CuPy all work in.
#[derive(Clone, Copy)]
pub struct Context(usize);

impl Context {
    /// It is never released, as in CUDA's own runtime, so that a result may outlive its engine.
    pub fn primary(device: sys::CUdevice) -> Result<Self, DriverError> {
        // SAFETY: the device is that of a running engine.
        unsafe { result::primary_ctx::retain(device) }.map(|context| Self(context as usize))
    }

    pub fn run<T>(self, call: impl FnOnce() -> Result<T, DriverError>) -> Result<T, DriverError> {
        // SAFETY: the context is retained for good.
        unsafe { sys::cuCtxPushCurrent_v2(self.0 as sys::CUcontext) }.result()?;
        let outcome = call();
        let mut popped = ptr::null_mut();
        // SAFETY: this undoes the push above, and the pointer is to a local.
        unsafe { sys::cuCtxPopCurrent_v2(&mut popped) }.result()?;
        outcome
    }

    /// Waits for all the work on this GPU, on every stream.
    pub fn synchronize(self) -> Result<(), DriverError> {
        self.run(result::ctx::synchronize)
    }
}
