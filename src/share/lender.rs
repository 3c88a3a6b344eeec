//! The writing side: a ring of slots that the back end fills directly.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rustix::process::{Resource, getrlimit};

use super::device_memory::DeviceMemory;
use super::host_memory::HostMemory;
use super::ledger::{Borrowers, Ledger, LoanOffer};
use super::pace::Pace;
use super::protocol::{self, Reply};
use super::server::LoanServer;
use super::{FEWEST_SLOTS, Handle, Memory, PROTOCOL_VERSION};
use crate::backend::cuda::{ContextGuard, keeping_callers_context};
use crate::base::limits;
use crate::base::memory::Buffer;
use crate::base::sync::lock;
use crate::base::workers::Workers;
use crate::engine::{Batch, Engine};
use crate::error::{Error, Result};
use crate::tensor::{HighWater, Tensor};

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
    server: LoanServer,
    /// Announces a tensor while it is being written, if the engine has no helper of its own for that.
    announcer: OnceLock<Workers>,
    slots: Vec<Option<Slot>>,
    /// Slots have this much room, so that another number of entries needs no new memory.
    room: HighWater,
    sequence: u64,
    /// The slot that was written last.
    latest: usize,
    pace: Pace,
}

struct Slot {
    offer: LoanOffer,
    room: usize,
    storage: SlotMemory,
}

enum SlotMemory {
    Host(Box<Tensor<HostMemory>>),
    Device(ContextGuard<DeviceMemory>, crate::tensor::Padding),
}

impl Lender {
    /// Starts serving readers. A tensor can be borrowed until `depth` newer frames have been begun.
    ///
    /// # Errors
    /// [`Error::NoGpu`] or the driver's error, if `engine` cannot share this kind of memory. [`Error::Socket`], if
    /// there can be no socket for the readers.
    pub fn new(engine: &Engine, memory: Memory, depth: usize) -> Result<Self> {
        Slot::new(engine, memory, 1, 0)?;
        let ledger = Arc::new(Ledger::default());
        let server = LoanServer::start(ledger.clone()).map_err(|cause| Error::Socket(cause.into()))?;
        Ok(Self {
            memory,
            depth: depth.max(1),
            most_bytes: usize::MAX,
            recent_frames: VecDeque::new(),
            ledger,
            server,
            announcer: OnceLock::new(),
            slots: Vec::new(),
            room: HighWater::default(),
            sequence: 0,
            latest: 0,
            pace: Pace::default(),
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
        lock(&self.ledger.missed).begin_frame(self.sequence + 1, tensors);
    }

    /// Says whether the next tensors differ from the last in nothing but their boxes, and so take about as long.
    #[cfg(feature = "ros")]
    pub(crate) fn set_only_boxes_are_new(&mut self, are_only_boxes_new: bool) {
        self.pace.are_only_boxes_new = are_only_boxes_new;
    }

    /// The slots that the ring needs for tensors with this much room.
    fn ring_size(&self, room: usize) -> usize {
        let bytes = if self.memory == Memory::Device { room.next_multiple_of(GPU_PAGE) } else { room };
        let largest_frame = self.recent_frames.iter().copied().max().unwrap_or(1);
        let affordable = (self.most_bytes / bytes).max(FEWEST_SLOTS);
        let for_frames = (self.depth * largest_frame).min(affordable).min(self.depth.max(MOST_OLDER_SLOTS));
        let for_one_frame = largest_frame.min(limits::TENSOR_BYTES as usize / bytes);
        // Each slot holds a file descriptor, and the rest of the process needs some too.
        let descriptors = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize / 2);
        for_frames.max(for_one_frame).min(descriptors).max(1)
    }

    /// Runs `batch` into a free slot. Readers never make this wait. The tensor is complete on return.
    ///
    /// # Errors
    /// Those of [`Engine::run`], and [`Error::NoGpu`] if the tensors are shared on a GPU that is not `engine`'s.
    pub fn write(&mut self, engine: &mut Engine, batch: &Batch) -> Result<Handle> {
        self.write_and_announce(engine, batch, |handle| handle)
    }

    /// Like [`write`](Self::write), but gives the handle to `announce` as soon as it is worth sending.
    ///
    /// A message takes about as long to reach a reader as a GPU takes to make the tensor. So when the same
    /// work was quick the last time, `announce` runs at once, on another thread, and a reader that comes
    /// early waits in its borrow. `announce` itself must therefore not borrow.
    ///
    /// # Errors
    /// Those of [`write`](Self::write). `announce` may have run by then, and its handle reads as expired.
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
        claim.surplus.iter().for_each(|&index| self.slots[index] = None);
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

        let is_quick = self.pace.will_be_quick(batch);
        let engines_workers = engine.workers().clone();
        let write = || {
            let start = Instant::now();
            slot.fill(engine, batch)?;
            claim.finish(slot.offer.clone());
            self.pace.note(batch, start.elapsed());
            Ok(())
        };
        if is_quick {
            let has_helper = engines_workers.threads() > 1;
            let workers = if has_helper { &engines_workers } else { self.announcer.get_or_init(|| Workers::new(2)) };
            let (announced, written) = workers.alongside(|| announce(handle), write);
            written.map(|()| announced)
        } else {
            write().map(|()| announce(handle))
        }
    }

    /// Fills `tensor` with `batch`, which must be the one that was written last, without converting it again.
    ///
    /// # Errors
    /// Those of [`Engine::run`], and [`Error::NoGpu`] if the tensors are shared on a GPU that is not `engine`'s.
    pub fn copy_latest<B: Buffer>(&self, engine: &mut Engine, batch: &Batch, tensor: &mut Tensor<B>) -> Result<()> {
        let slot = match self.slots.get(self.latest) {
            Some(Some(slot)) if slot.offer.reply.tensor_bytes == batch.info().bytes() as u64 => slot,
            _ => return engine.run(batch, tensor),
        };
        match &slot.storage {
            SlotMemory::Host(made) => engine.copy(batch, made.data(), tensor),
            // SAFETY: the slot has the batch's size, it is on the engine's GPU, and only this lender writes it.
            SlotMemory::Device(memory, _) => unsafe { engine.download(batch, address_for(engine, memory)?, tensor) },
        }
    }
}

impl Slot {
    fn new(engine: &Engine, memory: Memory, bytes: usize, allocation: u64) -> Result<Self> {
        let reply = Reply { allocation, mapping_bytes: bytes as u64, ..Reply::with_status(protocol::OK) };
        if memory == Memory::Host {
            let mut tensor = Box::<Tensor<HostMemory>>::default();
            let descriptor = tensor.resize(bytes)?.descriptor.clone();
            return Ok(Self { offer: LoanOffer { reply, descriptor }, room: bytes, storage: SlotMemory::Host(tensor) });
        }
        let Some(stream) = engine.stream() else {
            return Err(Error::NoGpu(format!("tensors cannot be shared in GPU memory from {engine}")));
        };
        let (memory, descriptor) = keeping_callers_context(|| DeviceMemory::export(stream.context(), bytes))?;
        let memory = ContextGuard::new(memory);
        let gpu = bytemuck::cast(stream.context().uuid()?.bytes);
        let reply = Reply { mapping_bytes: memory.bytes as u64, gpu, ..reply };
        let offer = LoanOffer { reply, descriptor: Arc::new(descriptor) };
        Ok(Self { offer, room: bytes, storage: SlotMemory::Device(memory, Default::default()) })
    }

    fn fill(&mut self, engine: &mut Engine, batch: &Batch) -> Result<()> {
        match &mut self.storage {
            SlotMemory::Host(tensor) => engine.run_within(batch, tensor),
            // SAFETY: the lender gave the memory the batch's size, and it is on the engine's GPU.
            SlotMemory::Device(memory, padding) => unsafe {
                engine.run_at(batch, address_for(engine, memory)?, padding)
            },
        }
    }
}

fn address_for(engine: &Engine, memory: &DeviceMemory) -> Result<u64> {
    if engine.stream().is_some_and(|stream| *stream.context() != memory.context) {
        return Err(Error::NoGpu("the shared tensors are on another GPU than this engine".into()));
    }
    Ok(memory.address)
}
