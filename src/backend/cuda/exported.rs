//! What a tensor needs of its GPU once it has left the engine: memory, events and the way to the host.

use std::mem;
use std::sync::{Arc, Mutex};

use cudarc::driver::{CudaStream, result};

use super::access::mapped_address;
use super::context::{ContextGuard, SharedStream, in_context};
use super::fence::{Fence, Stream};
use super::memory::with_headroom;
use crate::base::sync::lock;
use crate::error::Result;

/// Released allocations gather until they reach either of these.
const SPARE_ALLOCATIONS: usize = 8;
const SPARE_BYTES: usize = 256 << 20;
/// An idle allocation is used for a tensor that would get one this many times smaller.
const MOST_WASTE: usize = 2;

/// An engine's GPU, for results that other libraries take over. Any thread may use it, and it may outlive the engine.
#[derive(Clone)]
pub struct Gpu {
    /// Not the engine's, which may be waiting for a caller's.
    stream: SharedStream,
    /// Never locked during a wait for the GPU.
    spare: Arc<Mutex<Spare>>,
}

/// A consumer drops a tensor as soon as its own kernels are queued, and does not say when they have run. So released
/// memory is used again only after a wait for the whole GPU, and one such wait serves several allocations.
#[derive(Default)]
struct Spare {
    /// Queued work may still read these.
    released: Vec<Allocation>,
    idle: Vec<Allocation>,
}

struct Allocation {
    stream: SharedStream,
    address: u64,
    bytes: usize,
}

/// One result's memory. It is not used again until all the work that was queued before its drop is done.
pub struct GpuMemory {
    allocation: Option<Allocation>,
    gpu: Gpu,
}

/// A point in a stream.
pub struct Event {
    fence: ContextGuard<Fence>,
    gpu: Gpu,
}

impl Gpu {
    pub(crate) fn beside(engines_stream: &CudaStream) -> Result<Self> {
        let stream = in_context(engines_stream, || Ok(ContextGuard::new(engines_stream.context().new_stream()?)))?;
        Ok(Self { stream: Arc::new(stream), spare: Arc::default() })
    }

    fn run<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        in_context(&self.stream, action)
    }

    /// Its index, as CUDA counts them.
    pub fn index(&self) -> usize {
        self.stream.context().ordinal()
    }

    /// Whether all of this host memory is page-locked, so that a stream may be writing it.
    pub fn is_pinned(&self, memory: &[u8]) -> bool {
        self.run(|| Ok(mapped_address(memory).is_some())).unwrap_or(false)
    }

    /// Memory whose contents are undefined. About every eighth call waits for the whole GPU.
    ///
    /// # Errors
    /// [`GpuBusy`](crate::Error::GpuBusy) if the GPU is out of memory, and [`Gpu`](crate::Error::Gpu) if it has failed.
    pub fn allocate(&self, bytes: usize) -> Result<GpuMemory> {
        let mut allocation = self.reuse(bytes)?;
        if allocation.is_none() {
            // The number of boxes changes with every frame, and their tensors should still share memory.
            let bytes = with_headroom(bytes);
            // SAFETY: only the address is given out, so nothing safe can read the memory.
            let address = self.run(|| Ok(unsafe { result::malloc_sync(bytes) }?))?;
            allocation = Some(Allocation { stream: self.stream.clone(), address, bytes });
        }
        Ok(GpuMemory { allocation, gpu: self.clone() })
    }

    fn reuse(&self, bytes: usize) -> Result<Option<Allocation>> {
        let mut spare = lock(&self.spare);
        let idle = spare.take_idle(bytes);
        if idle.is_some() || !spare.is_full() {
            return Ok(idle);
        }
        let released = mem::take(&mut spare.released);
        drop(spare);
        // Freeing memory waits for all streams, and unlike `cuCtxSynchronize` it does not ruin a graph that another
        // thread is capturing. CUDA does not promise that it waits, so a GPU test holds each machine to it.
        // SAFETY: the memory is freed without being used.
        self.run(|| Ok(unsafe { result::free_sync(result::malloc_sync(1)?) }?))?;
        // Freeing waits for the GPU, so it comes after the lock is released.
        let of_other_sizes = mem::replace(&mut lock(&self.spare).idle, released);
        drop(of_other_sizes);
        Ok(lock(&self.spare).take_idle(bytes))
    }

    /// The point after the work that is on `stream` now.
    ///
    /// # Errors
    /// [`Destination`](crate::Error::Destination) if the stream is not of this GPU's primary context.
    pub fn mark(&self, stream: Stream) -> Result<Event> {
        self.run(|| {
            let fence = ContextGuard::new(Fence::new(&self.stream)?);
            stream.record(&fence)?;
            Ok(Event { fence, gpu: self.clone() })
        })
    }

    /// Fills `host` from GPU memory, and waits for no other stream.
    ///
    /// # Errors
    /// [`Gpu`](crate::Error::Gpu) if the GPU has failed.
    ///
    /// # Safety
    /// As many bytes must lie at `address`, and the work that writes them must be done.
    pub unsafe fn download(&self, address: u64, host: &mut [u8]) -> Result<()> {
        self.run(|| {
            // SAFETY: the bytes lie at the address, and the wait keeps `host` borrowed.
            let queued = unsafe { result::memcpy_dtoh_async(host, address, self.stream.cu_stream()) };
            self.stream.synchronize()?;
            Ok(queued?)
        })
    }
}

impl Spare {
    fn is_full(&self) -> bool {
        let bytes: usize = self.released.iter().map(|allocation| allocation.bytes).sum();
        self.released.len() >= SPARE_ALLOCATIONS || bytes >= SPARE_BYTES
    }

    fn take_idle(&mut self, bytes: usize) -> Option<Allocation> {
        let suitable = bytes..=MOST_WASTE * with_headroom(bytes);
        let fitting = self.idle.iter().enumerate().filter(|(_, allocation)| suitable.contains(&allocation.bytes));
        let (position, _) = fitting.min_by_key(|(_, allocation)| allocation.bytes)?;
        Some(self.idle.swap_remove(position))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the allocation owns the memory, and freeing waits for the work that may still read it.
        in_context(&self.stream, || Ok(unsafe { result::free_sync(self.address) }?)).ok();
    }
}

impl GpuMemory {
    /// Its `CUdeviceptr`.
    pub fn address(&self) -> u64 {
        self.allocation.as_ref().map_or(0, |allocation| allocation.address)
    }
}

impl Drop for GpuMemory {
    fn drop(&mut self) {
        let mut spare = lock(&self.gpu.spare);
        if !spare.is_full() {
            spare.released.extend(self.allocation.take());
        }
    }
}

impl Event {
    /// Whether the stream has got there.
    pub fn is_complete(&self) -> bool {
        self.gpu.run(|| Ok(self.fence.is_complete())).unwrap_or(false)
    }

    /// Waits until it has.
    ///
    /// # Errors
    /// [`Gpu`](crate::Error::Gpu) if the GPU has failed.
    pub fn wait(&self) -> Result<()> {
        self.gpu.run(|| self.fence.wait())
    }

    /// Makes the later work on `stream` wait for this point.
    ///
    /// # Errors
    /// [`Gpu`](crate::Error::Gpu) if the GPU has failed.
    pub fn make_stream_wait(&self, stream: Stream) -> Result<()> {
        self.gpu.run(|| stream.wait_for(&self.fence))
    }
}
