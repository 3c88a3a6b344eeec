//! Buffers that grow and are then reused.

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, sys};

use super::Cuda;
use super::context::{ContextGuard, keeping_callers_context};
use crate::error::Result;

#[derive(Debug, Default)]
pub(crate) struct DeviceBuffer {
    slice: Option<ContextGuard<CudaSlice<u8>>>,
    /// Asking the slice would record an event each time.
    address: u64,
}

impl DeviceBuffer {
    fn new(slice: CudaSlice<u8>) -> Self {
        let address = slice.device_ptr(slice.stream()).0;
        Self { slice: Some(ContextGuard::new(slice)), address }
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// Whether `reserve` would keep the contents.
    pub fn holds(&self, stream: &Arc<CudaStream>, bytes: usize) -> bool {
        self.slice.as_ref().is_some_and(|slice| slice.len() >= bytes && slice.stream() == stream)
    }

    /// The address of at least this many bytes. Work that is queued on the old memory is safe.
    pub fn reserve(&mut self, stream: &Arc<CudaStream>, bytes: usize) -> Result<u64> {
        if bytes > 0 && !self.holds(stream, bytes) {
            *self = Self::default();
            *self = keeping_callers_context(|| stream.alloc_zeros(bytes).map(Self::new))?;
        }
        Ok(self.address)
    }

    /// Like `reserve`, with room to spare for sizes that change with every frame.
    pub fn grow_to(&mut self, stream: &Arc<CudaStream>, bytes: usize) -> Result<u64> {
        self.reserve(stream, if self.holds(stream, bytes) { bytes } else { with_headroom(bytes) })
    }
}

/// A buffer that grows like this is replaced only a few times, and wastes little once it is large.
pub(super) fn with_headroom(bytes: usize) -> usize {
    bytes.next_power_of_two().min(bytes.next_multiple_of(8 << 20))
}

/// Keeps someone else's host memory page-locked, so that a tensor is downloaded straight into it.
#[derive(Debug)]
pub(crate) struct PageLock {
    context: ContextGuard<Arc<CudaContext>>,
    /// Unset where locking was not worthwhile or not allowed; copies then go through the driver's buffer.
    address: Option<usize>,
}

impl Cuda {
    /// # Safety
    /// `memory` must stay allocated, and in place, until the lock is dropped.
    pub unsafe fn lock(&self, memory: &mut [u8]) -> PageLock {
        const WORTHWHILE: usize = 128 << 10;
        let context = self.stream().context();
        let start = memory.as_mut_ptr();
        let register = || {
            context.bind_to_thread()?;
            // SAFETY: the range is valid now, and the caller keeps it so.
            unsafe { sys::cuMemHostRegister_v2(start.cast(), memory.len(), sys::CU_MEMHOSTREGISTER_PORTABLE) }.result()
        };
        let is_locked = memory.len() >= WORTHWHILE && keeping_callers_context(register).is_ok();
        PageLock { context: ContextGuard::new(context.clone()), address: is_locked.then_some(start as usize) }
    }
}

impl Drop for PageLock {
    fn drop(&mut self) {
        let Some(address) = self.address else { return };
        keeping_callers_context(|| {
            if self.context.bind_to_thread().is_ok() {
                // SAFETY: `lock` registered this address, and every run waits for its copies.
                unsafe { sys::cuMemHostUnregister(address as *mut c_void) };
            }
        });
    }
}
