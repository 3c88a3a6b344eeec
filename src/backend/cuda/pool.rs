//! Device memory for what a decoder makes, which is used again once the engines have read it.

use std::sync::{Arc, Mutex};

use cudarc::driver::CudaStream;

use super::context::{ContextGuard, in_context};
use super::fence::Fence;
use super::memory::DeviceBuffer;
use crate::base::sync::lock;
use crate::error::Result;

/// As many as the offline tool has under way. More than these are freed.
const MOST_SPARE: usize = 16;

pub(crate) struct Pool {
    /// An engine's stream may be waiting for its caller's, so memory comes from another.
    allocator: ContextGuard<Arc<CudaStream>>,
    spare: Mutex<Vec<ContextGuard<Memory>>>,
}

#[derive(Default)]
struct Memory {
    buffer: DeviceBuffer,
    /// Behind the last work that reads the buffer, on each stream.
    reads: Vec<Fence>,
}

/// It stays until this is dropped, and then until its readers have done what is queued.
pub(crate) struct PooledMemory {
    pool: Arc<Pool>,
    memory: Option<ContextGuard<Memory>>,
    readers: Mutex<Vec<ContextGuard<Arc<CudaStream>>>>,
    pub address: u64,
}

impl Pool {
    /// For the GPU of this stream, whose context must be current.
    pub fn beside(stream: &CudaStream) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { allocator: ContextGuard::new(stream.context().new_stream()?), spare: Mutex::default() }))
    }

    /// So many bytes, which any stream may write at once.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<PooledMemory> {
        let mut memory = self.take_spare().unwrap_or_else(|| ContextGuard::new(Memory::default()));
        if !memory.buffer.holds(&self.allocator, bytes) {
            memory.buffer.grow_to(&self.allocator, bytes)?;
            self.allocator.synchronize()?;
        }
        let address = memory.buffer.address();
        Ok(PooledMemory { pool: self.clone(), memory: Some(memory), readers: Mutex::default(), address })
    }

    fn take_spare(&self) -> Option<ContextGuard<Memory>> {
        let mut spare = lock(&self.spare);
        let surplus = spare.len().saturating_sub(MOST_SPARE);
        let is_idle = |memory: &mut ContextGuard<Memory>| memory.reads.iter().all(Fence::is_complete);
        let mut idle: Vec<_> = spare.extract_if(.., is_idle).take(surplus + 1).collect();
        // The surplus is freed without the lock.
        drop(spare);
        idle.pop()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // The memory waits for its readers, which needs the context.
        let free = || {
            lock(&self.spare).clear();
            Ok(())
        };
        in_context(&self.allocator, free).ok();
    }
}

impl Memory {
    fn fence(&mut self, readers: &[ContextGuard<Arc<CudaStream>>]) -> Result<()> {
        for (index, reader) in readers.iter().enumerate() {
            if index == self.reads.len() {
                self.reads.push(Fence::new(reader)?);
            }
            self.reads[index].record(reader)?;
        }
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        for read in &self.reads {
            // If the wait fails, the GPU has failed and reads nothing more.
            read.wait().ok();
        }
    }
}

impl PooledMemory {
    /// Says that work which reads the memory has been left on this stream of the same GPU.
    pub(super) fn note_reader(&self, stream: &Arc<CudaStream>) {
        let mut readers = lock(&self.readers);
        if !readers.iter().any(|reader| Arc::ptr_eq(reader, stream)) {
            readers.push(ContextGuard::new(stream.clone()));
        }
    }
}

impl Drop for PooledMemory {
    fn drop(&mut self) {
        let Some(mut memory) = self.memory.take() else { return };
        // If a fence cannot be placed, the GPU has failed and reads nothing more.
        if in_context(&self.pool.allocator, || memory.fence(&lock(&self.readers))).is_ok() {
            lock(&self.pool.spare).push(memory);
        }
    }
}
