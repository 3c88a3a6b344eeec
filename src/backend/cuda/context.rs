//! cudarc makes its context current and leaves it so, which would send the caller's later work there.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use cudarc::driver::CudaStream;
use cudarc::driver::result::ctx;

use crate::error::Result;

/// Runs `action`, and then makes current again whichever context was, or none. The driver must be loaded.
pub(crate) fn keeping_callers_context<T>(action: impl FnOnce() -> T) -> T {
    let callers = ctx::get_current().ok().flatten();
    let outcome = action();
    // SAFETY: this context was current on this thread a moment ago, and null stands for none.
    unsafe { ctx::set_current(callers.unwrap_or(std::ptr::null_mut())) }.ok();
    outcome
}

/// Runs `action` with the stream's context current.
pub(super) fn in_context<T>(stream: &CudaStream, action: impl FnOnce() -> Result<T>) -> Result<T> {
    keeping_callers_context(|| {
        stream.context().bind_to_thread()?;
        action()
    })
}

/// A value of cudarc's whose drop leaves the caller's context alone.
#[derive(Debug)]
pub(crate) struct Tidy<T>(ManuallyDrop<T>);

impl<T> Tidy<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> Deref for Tidy<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Tidy<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for Tidy<T> {
    fn drop(&mut self) {
        // SAFETY: nothing uses the value after this.
        keeping_callers_context(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}
