//! Device memory for coefficients, which is used again once the engine has read it.

use std::sync::{Arc, Mutex};

use cudarc::driver::CudaStream;

use crate::backend::cuda::context::{ContextGuard, in_context};
use crate::backend::cuda::fence::Fence;
use crate::backend::cuda::memory::DeviceBuffer;
use crate::base::sync::lock;
use crate::error::{Error, Result};

/// As many as the offline tool has under way. More than these are freed.
const MOST_SPARE: usize = 16;

pub(super) struct Pool {
    /// The engine's.
    reader: ContextGuard<Arc<CudaStream>>,
    /// The engine's stream may be waiting for its caller's, so memory comes from another.
    allocator: ContextGuard<Arc<CudaStream>>,
    spare: Mutex<Vec<ContextGuard<Memory>>>,
}

struct Memory {
    buffer: DeviceBuffer,
    /// Behind the last work that reads the buffer.
    read: Fence,
}

/// Those of the files that were decoded together. They stay until this is dropped, and then until the engine has done
/// what is queued.
pub(crate) struct Coefficients {
    pool: Arc<Pool>,
    memory: Option<ContextGuard<Memory>>,
    pub(super) address: u64,
}

impl Pool {
    pub fn new(reader: &Arc<CudaStream>) -> Result<Arc<Self>> {
        let allocator = ContextGuard::new(reader.context().new_stream()?);
        Ok(Arc::new(Self { reader: ContextGuard::new(reader.clone()), allocator, spare: Mutex::default() }))
    }

    /// So many bytes, which any stream may write at once.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Coefficients> {
        let mut memory = match self.take_spare() {
            Some(memory) => memory,
            None => ContextGuard::new(Memory { buffer: DeviceBuffer::default(), read: Fence::new(&self.reader)? }),
        };
        if !memory.buffer.holds(&self.allocator, bytes) {
            memory.buffer.grow_to(&self.allocator, bytes)?;
            self.allocator.synchronize()?;
        }
        Ok(Coefficients { pool: self.clone(), address: memory.buffer.address(), memory: Some(memory) })
    }

    fn take_spare(&self) -> Option<ContextGuard<Memory>> {
        let mut spare = lock(&self.spare);
        let surplus = spare.len().saturating_sub(MOST_SPARE);
        let mut idle: Vec<_> = spare.extract_if(.., |memory| memory.read.is_complete()).take(surplus + 1).collect();
        // The surplus is freed without the lock.
        drop(spare);
        idle.pop()
    }
}

impl Drop for Coefficients {
    fn drop(&mut self) {
        let Pool { reader, spare, .. } = &*self.pool;
        // If the fence cannot be placed, the GPU has failed and reads nothing more.
        let fenced = self.memory.take().filter(|memory| in_context(reader, || memory.read.record(reader)).is_ok());
        lock(spare).extend(fenced);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // The engine may still be reading a buffer.
        in_context(&self.reader, || self.reader.synchronize().map_err(Error::from)).ok();
    }
}
