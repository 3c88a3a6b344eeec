//! Threads, locks and CUDA do not survive a fork.

use std::mem::ManuallyDrop;
use std::process;

use pyo3::PyResult;

use crate::error::GpuError;

/// A value that only the process that made it may use or drop. A forked child leaks its copy.
pub struct ProcessBound<T> {
    value: ManuallyDrop<T>,
    /// There is none for a value that does survive.
    process: Option<u32>,
}

impl<T> ProcessBound<T> {
    pub fn new(value: T) -> Self {
        Self::only_if(true, value)
    }

    pub fn only_if(is_bound: bool, value: T) -> Self {
        Self { value: ManuallyDrop::new(value), process: is_bound.then(process::id) }
    }

    fn is_usable(&self) -> bool {
        self.process.is_none_or(|own| own == process::id())
    }

    pub fn get(&self) -> PyResult<&T> {
        if self.is_usable() {
            return Ok(&self.value);
        }
        Err(GpuError::new_err(
            "this was made on the GPU before a fork, and CUDA does not survive one: call a tensor's `numpy()` before \
             the fork, and make a VideoDecoder after it",
        ))
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        if self.is_usable() {
            // SAFETY: nothing uses the value after this.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
