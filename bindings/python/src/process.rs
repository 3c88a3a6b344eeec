//! Threads, locks and CUDA do not survive a fork.

use std::mem::ManuallyDrop;
use std::process;

use pyo3::PyResult;

use crate::error::GpuError;

/// A value that only the process that made it may use or drop. A forked child leaks its copy.
pub struct ProcessBound<T> {
    value: ManuallyDrop<T>,
    process: u32,
}

impl<T> ProcessBound<T> {
    pub fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), process: process::id() }
    }

    pub fn get(&self) -> PyResult<&T> {
        if self.process == process::id() {
            return Ok(&self.value);
        }
        Err(GpuError::new_err(
            "this was made on the GPU before a fork, and CUDA does not survive one: call `numpy()` before the fork",
        ))
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        if self.process == process::id() {
            // SAFETY: nothing uses the value after this.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
