//! Buffers that grow and are then reused.

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, sys};

use super::context::{Tidy, keeping_callers_context};
use super::pinned::PinnedBuffers;
use crate::error::Result;

/// Device memory.
#[derive(Debug, Default)]
pub(crate) struct DeviceBuffer {
    slice: Option<Tidy<CudaSlice<u8>>>,
    /// Asking the slice would record an event each time.
    address: u64,
}

impl DeviceBuffer {
    fn new(slice: CudaSlice<u8>) -> Self {
        let address = slice.device_ptr(slice.stream()).0;
        Self { slice: Some(Tidy::new(slice)), address }
    }

    /// Queues a copy of these bytes into memory of exactly their size.
    pub(super) fn holding(stream: &Arc<CudaStream>, pinned: &mut PinnedBuffers, bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::default();
        buffer.reserve(stream, bytes.len())?;
        buffer.overwrite(stream, pinned, bytes)?;
        Ok(buffer)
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
    pub fn reserve_amply(&mut self, stream: &Arc<CudaStream>, bytes: usize) -> Result<u64> {
        self.reserve(stream, if self.holds(stream, bytes) { bytes } else { ample(bytes) })
    }

    /// Queues a copy of these bytes, after the work that reads the old ones, and returns their address.
    pub(super) fn overwrite(
        &mut self,
        stream: &Arc<CudaStream>,
        pinned: &mut PinnedBuffers,
        bytes: &[u8],
    ) -> Result<u64> {
        let address = self.reserve_amply(stream, bytes.len())?;
        // SAFETY: the buffer is that long, and is freed in the stream's order.
        unsafe { pinned.upload(bytes, address) }?;
        Ok(address)
    }
}

/// A buffer that grows like this is replaced only a few times, and wastes little once it is large.
pub(super) fn ample(bytes: usize) -> usize {
    bytes.next_power_of_two().min(bytes.next_multiple_of(8 << 20))
}

/// Keeps someone else's host memory page-locked, so that a tensor is downloaded straight into it.
#[derive(Debug)]
pub(crate) struct PageLock {
    context: Tidy<Arc<CudaContext>>,
    /// Unset where locking was not worthwhile or not allowed; copies then go through the driver's buffer.
    address: Option<usize>,
}

impl PageLock {
    const WORTHWHILE: usize = 128 << 10;

    /// # Safety
    /// `memory` must stay allocated, and in place, until the lock is dropped.
    pub(super) unsafe fn new(context: &Arc<CudaContext>, memory: &mut [u8]) -> Self {
        let (start, flags) = (memory.as_mut_ptr(), sys::CU_MEMHOSTREGISTER_PORTABLE);
        // SAFETY: the range is valid now, and the caller keeps it so.
        let register = || unsafe { sys::cuMemHostRegister_v2(start.cast(), memory.len(), flags) }.result();
        let is_locked = memory.len() >= Self::WORTHWHILE
            && keeping_callers_context(|| context.bind_to_thread().and_then(|()| register())).is_ok();
        Self { context: Tidy::new(context.clone()), address: is_locked.then_some(start as usize) }
    }
}

impl Drop for PageLock {
    fn drop(&mut self) {
        if let Some(address) = self.address {
            // SAFETY: `new` registered this address, and every run waits for its copies.
            let unregister = |()| unsafe { sys::cuMemHostUnregister(address as *mut c_void) };
            keeping_callers_context(|| self.context.bind_to_thread().map(unregister)).ok();
        }
    }
}
