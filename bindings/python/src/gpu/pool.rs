//! GPU memory for results.
//!
//! Python drops a tensor as soon as the model's kernels are queued, and DLPack does not say when they have run. So
//! released memory is used again only after a wait for the whole GPU, and one such wait serves several blocks.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use image_to_tensor::cudarc::driver::{DriverError, result};

use super::context::Context;

/// Released blocks gather until they reach either of these.
const SPARE_BLOCKS: usize = 8;
const SPARE_BYTES: usize = 256 << 20;

struct Block {
    context: Context,
    address: u64,
    bytes: usize,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.context.synchronize().ok();
        // SAFETY: the block owns the memory, and no work on it is left.
        self.context.run(|| unsafe { result::free_sync(self.address) }).ok();
    }
}

#[derive(Default)]
struct Spare {
    /// Queued work may still read these.
    released: Vec<Block>,
    idle: Vec<Block>,
}

impl Spare {
    fn is_full(&self) -> bool {
        let bytes: usize = self.released.iter().map(|block| block.bytes).sum();
        self.released.len() >= SPARE_BLOCKS || bytes >= SPARE_BYTES
    }

    fn take_idle(&mut self, bytes: usize) -> Option<Block> {
        let position = self.idle.iter().position(|block| block.bytes == bytes)?;
        Some(self.idle.swap_remove(position))
    }
}

pub struct Pool {
    pub context: Context,
    /// Never locked during a wait for the GPU, since a thread that holds the GIL may need it.
    spare: Mutex<Spare>,
}

impl Pool {
    pub fn new(context: Context) -> Self {
        Self { context, spare: Mutex::default() }
    }

    pub fn lease(self: &Arc<Self>, bytes: usize) -> Result<Lease, DriverError> {
        let block = match self.reuse(bytes)? {
            Some(block) => block,
            None => {
                // SAFETY: the engine writes every byte before anything reads it.
                let address = self.context.run(|| unsafe { result::malloc_sync(bytes) })?;
                Block { context: self.context, address, bytes }
            }
        };
        Ok(Lease { block: Some(block), pool: self.clone() })
    }

    fn reuse(&self, bytes: usize) -> Result<Option<Block>, DriverError> {
        let mut spare = self.spare();
        let idle = spare.take_idle(bytes);
        if idle.is_some() || !spare.is_full() {
            return Ok(idle);
        }
        let released = mem::take(&mut spare.released);
        drop(spare);
        self.context.synchronize()?;
        let of_other_sizes = mem::replace(&mut self.spare().idle, released);
        drop(of_other_sizes);
        Ok(self.spare().take_idle(bytes))
    }

    fn spare(&self) -> MutexGuard<'_, Spare> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A block that goes back to its pool when it is dropped, unless the pool has enough.
pub struct Lease {
    block: Option<Block>,
    pool: Arc<Pool>,
}

impl Lease {
    pub fn address(&self) -> u64 {
        self.block.as_ref().map_or(0, |block| block.address)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut spare = self.pool.spare();
        if !spare.is_full() {
            spare.released.extend(self.block.take());
        }
    }
}
