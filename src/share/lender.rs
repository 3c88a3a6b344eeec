//! The writing side: a ring of slots that the back end fills directly.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};

#[cfg(feature = "cuda")]
use super::device_memory::{self, DeviceMemory};
use super::host_memory::HostMemory;
use super::ledger::{Borrowers, Ledger, Offer};
use super::protocol::{self, Reply};
use super::server::Server;
use super::{FEWEST_SLOTS, Handle, Memory, PROTOCOL_VERSION};
#[cfg(feature = "cuda")]
use crate::backend::cuda::{Tidy, keeping_callers_context};
use crate::base::limits;
use crate::base::sync::lock;
use crate::engine::{Batch, Engine};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::tensor::{HighWater, Tensor};

/// Work that takes no longer than this is announced before it is done. A reader would notice a longer wait.
const QUICK: Duration = Duration::from_millis(2);
/// The ring grows past this only in order to hold one whole frame.
const MOST_OLDER_SLOTS: usize = 256;
/// The ring shrinks again once a frame of many tensors is this many frames ago.
const REMEMBERED_FRAMES: usize = 100;
/// Shared GPU memory comes in multiples of this.
const GPU_PAGE: usize = 2 << 20;

/// Writes tensors into memory that other processes of the same user can borrow.
pub struct Lender {
    memory: Memory,
    depth: usize,
    most_bytes: usize,
    /// How many tensors each of the last frames has given.
    recent_frames: VecDeque<usize>,
    ledger: Arc<Ledger>,
    server: Server,
    slots: Vec<Option<Slot>>,
    /// Slots have this much room, so that another number of entries needs no new memory.
    room: HighWater,
    sequence: u64,
    /// The slot of the tensor with that number.
    latest: usize,
    /// The plans of the last batch, if it was written quickly.
    quick_plans: Vec<Arc<Plan>>,
}

struct Slot {
    offer: Offer,
    room: usize,
    storage: Storage,
}

enum Storage {
    Host(Box<Tensor<HostMemory>>),
    #[cfg(feature = "cuda")]
    Device(Tidy<DeviceMemory>, crate::tensor::Padding),
}

impl Lender {
    /// Starts serving readers. A tensor can be borrowed until `depth` newer frames have been begun.
    ///
    /// Fails at once if `engine` cannot share this kind of memory.
    pub fn new(engine: &Engine, memory: Memory, depth: usize) -> Result<Self> {
        Slot::new(engine, memory, 1, 0)?;
        let ledger = Arc::new(Ledger::default());
        let server = Server::start(ledger.clone()).map_err(Error::Socket)?;
        Ok(Self {
            memory,
            depth: depth.max(1),
            most_bytes: usize::MAX,
            recent_frames: VecDeque::new(),
            ledger,
            server,
            slots: Vec::new(),
            room: HighWater::default(),
            sequence: 0,
            latest: 0,
            quick_plans: Vec::new(),
        })
    }

    /// Lowers the depth, though not below four, for tensors of which it would keep more than this many bytes.
    pub fn within(self, most_bytes: usize) -> Self {
        Self { most_bytes, ..self }
    }

    /// A count of this lender's readers.
    pub fn borrowers(&self) -> Borrowers {
        Borrowers(self.ledger.clone())
    }

    /// Where the tensors live.
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// Says that the next so many tensors are one frame's, so that they are kept together. Otherwise each is a frame.
    pub fn begin_frame(&mut self, tensors: usize) {
        self.recent_frames.truncate(self.depth.max(REMEMBERED_FRAMES));
        self.recent_frames.push_front(tensors);
        lock(&self.ledger.misses).begin_frame(self.sequence + 1, tensors);
    }

    /// The slots that the ring needs for tensors with this much room.
    fn ring_size(&self, room: usize) -> usize {
        let bytes = if self.memory == Memory::Device { room.next_multiple_of(GPU_PAGE) } else { room };
        let largest_frame = self.recent_frames.iter().copied().max().unwrap_or(1);
        let for_frames = (self.depth * largest_frame).min((self.most_bytes / bytes).max(FEWEST_SLOTS));
        let for_one_frame = largest_frame.min(limits::TENSOR_BYTES as usize / bytes);
        // Each slot holds a file descriptor, and the rest of the process needs some too.
        let descriptors = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize / 2);
        for_frames.min(self.depth.max(MOST_OLDER_SLOTS)).max(for_one_frame).min(descriptors).max(1)
    }

    /// Runs `batch` into a free slot. Readers never make this wait. The tensor is complete on return.
    pub fn write(&mut self, engine: &mut Engine, batch: &Batch) -> Result<Handle> {
        self.write_and_announce(engine, batch, |handle| handle)
    }

    /// Like [`write`](Self::write), but gives the handle to `announce` as soon as it is worth sending.
    ///
    /// A message takes about as long to reach a reader as a GPU takes to make the tensor. So when the same
    /// work was quick the last time, `announce` runs at once, on one of the engine's threads, and a reader that comes
    /// early waits in its borrow. `announce` itself must therefore not borrow.
    pub fn write_and_announce<T: Send>(
        &mut self,
        engine: &mut Engine,
        batch: &Batch,
        announce: impl FnOnce(Handle) -> T + Send,
    ) -> Result<T> {
        self.sequence += 1;
        let room = self.room.after(batch.info());
        let claim = self.ledger.claim(self.ring_size(room), self.sequence);
        self.slots.resize_with(self.slots.len().max(claim.slot + 1), || None);
        claim.spare.iter().for_each(|&spare| self.slots[spare] = None);
        self.latest = claim.slot;
        let place = &mut self.slots[claim.slot];
        let slot = match place.take().filter(|slot| slot.room == room) {
            Some(slot) => place.insert(slot),
            None => place.insert(Slot::new(engine, self.memory, room, self.sequence)?),
        };
        slot.offer.reply.tensor_bytes = batch.info().bytes() as u64;
        let handle = Handle {
            protocol_version: PROTOCOL_VERSION,
            endpoint: self.server.endpoint.clone(),
            slot: claim.slot as u32,
            sequence: self.sequence,
        };

        let was_quick = batch.plans().map(Arc::as_ptr).eq(self.quick_plans.iter().map(Arc::as_ptr));
        let workers = engine.workers().clone();
        let write = || {
            let start = Instant::now();
            slot.fill(engine, batch)?;
            claim.finish(slot.offer.clone());
            self.quick_plans = if start.elapsed() < QUICK { batch.plans().cloned().collect() } else { Vec::new() };
            Ok(())
        };
        if was_quick {
            let (announced, written) = workers.alongside(|| announce(handle), write);
            written.map(|()| announced)
        } else {
            write().map(|()| announce(handle))
        }
    }
}

impl Lender {
    /// Fills `tensor` with the batch that was written last, without converting it again.
    #[cfg(feature = "ros")]
    pub(crate) fn copy_latest<B: crate::base::memory::Buffer>(
        &self,
        engine: &mut Engine,
        batch: &Batch,
        tensor: &mut Tensor<B>,
    ) -> Result<()> {
        let latest = self.slots.get(self.latest).and_then(Option::as_ref);
        match latest
            .filter(|slot| slot.offer.reply.tensor_bytes == batch.info().bytes() as u64)
            .map(|slot| &slot.storage)
        {
            Some(Storage::Host(made)) => engine.copy(batch, made.data(), tensor),
            #[cfg(feature = "cuda")]
            // SAFETY: the slot has the batch's size, and only this lender writes it.
            Some(Storage::Device(memory, _)) => unsafe { engine.download(batch, memory.address, tensor) },
            None => engine.run(batch, tensor),
        }
    }
}

impl Slot {
    fn new(engine: &Engine, memory: Memory, bytes: usize, allocation: u64) -> Result<Self> {
        let (tensor_bytes, mapping_bytes) = (bytes as u64, bytes as u64);
        let reply = Reply { allocation, tensor_bytes, mapping_bytes, ..Reply::with_status(protocol::OK) };
        if memory == Memory::Host {
            let mut tensor = Box::<Tensor<HostMemory>>::default();
            let descriptor = tensor.resize(bytes)?.descriptor.clone();
            return Ok(Self { offer: Offer { reply, descriptor }, room: bytes, storage: Storage::Host(tensor) });
        }
        #[cfg(feature = "cuda")]
        if let Some(stream) = engine.stream() {
            let (memory, descriptor) = keeping_callers_context(|| DeviceMemory::export(stream.context(), bytes))?;
            let memory = Tidy::new(memory);
            let reply =
                Reply { mapping_bytes: memory.bytes as u64, gpu: device_memory::uuid(stream.context())?, ..reply };
            let offer = Offer { reply, descriptor: Arc::new(descriptor) };
            return Ok(Self { offer, room: bytes, storage: Storage::Device(memory, Default::default()) });
        }
        Err(Error::NoGpu(format!("tensors cannot be shared in GPU memory from {engine}")))
    }

    fn fill(&mut self, engine: &mut Engine, batch: &Batch) -> Result<()> {
        match &mut self.storage {
            Storage::Host(tensor) => engine.run_within(batch, tensor),
            #[cfg(feature = "cuda")]
            Storage::Device(memory, _) if engine.stream().is_some_and(|stream| *stream.context() != memory.context) => {
                Err(Error::NoGpu("the shared tensors are on another GPU than this engine".into()))
            }
            #[cfg(feature = "cuda")]
            // SAFETY: the lender gave the memory the batch's size, and it is on the engine's GPU.
            Storage::Device(memory, padding) => unsafe { engine.run_at(batch, memory.address, padding) },
        }
    }
}
