//! Device memory for decoded pictures, which is used again once the engine has read it.

use std::sync::{Arc, Mutex};

use cudarc::driver::CudaStream;

use crate::backend::cuda::context::{ContextGuard, in_context};
use crate::backend::cuda::fence::Fence;
use crate::backend::cuda::memory::DeviceBuffer;
use crate::base::sync::lock;
use crate::error::{Error, Result};

/// A large rig's worth. More than these are freed.
const MOST_SPARE: usize = 32;

pub(super) struct Pictures {
    /// The engine's.
    reader: ContextGuard<Arc<CudaStream>>,
    /// The engine's stream may be waiting for its caller's, so memory comes from another.
    allocator: ContextGuard<Arc<CudaStream>>,
    spare: Mutex<Vec<ContextGuard<PictureMemory>>>,
}

struct PictureMemory {
    pixels: DeviceBuffer,
    /// Behind the last work that reads the pixels.
    read: Fence,
}

/// Its pixels stay until it is dropped, and then until the engine has done what is queued.
pub(crate) struct DevicePicture {
    pool: Arc<Pictures>,
    memory: Option<ContextGuard<PictureMemory>>,
    pub(super) address: u64,
}

impl Pictures {
    pub fn new(reader: &Arc<CudaStream>) -> Result<Arc<Self>> {
        let allocator = ContextGuard::new(reader.context().new_stream()?);
        Ok(Arc::new(Self { reader: ContextGuard::new(reader.clone()), allocator, spare: Mutex::default() }))
    }

    /// So many bytes, which any stream may write at once.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<DevicePicture> {
        let mut memory = match self.take_spare() {
            Some(memory) => memory,
            None => {
                ContextGuard::new(PictureMemory { pixels: DeviceBuffer::default(), read: Fence::new(&self.reader)? })
            }
        };
        if !memory.pixels.holds(&self.allocator, bytes) {
            memory.pixels.reserve(&self.allocator, bytes)?;
            self.allocator.synchronize()?;
        }
        Ok(DevicePicture { pool: self.clone(), address: memory.pixels.address(), memory: Some(memory) })
    }

    fn take_spare(&self) -> Option<ContextGuard<PictureMemory>> {
        let mut spare = lock(&self.spare);
        let surplus = spare.len().saturating_sub(MOST_SPARE);
        let mut idle: Vec<_> = spare.extract_if(.., |memory| memory.read.is_complete()).take(surplus + 1).collect();
        // The surplus is freed without the lock.
        drop(spare);
        idle.pop()
    }
}

impl Drop for DevicePicture {
    fn drop(&mut self) {
        let Pictures { reader, spare, .. } = &*self.pool;
        // If the fence cannot be placed, the GPU has failed and reads nothing more.
        let fenced = self.memory.take().filter(|memory| in_context(reader, || memory.read.record(reader)).is_ok());
        lock(spare).extend(fenced);
    }
}

impl Drop for Pictures {
    fn drop(&mut self) {
        // The engine may still be reading a picture.
        in_context(&self.reader, || self.reader.synchronize().map_err(Error::from)).ok();
    }
}
