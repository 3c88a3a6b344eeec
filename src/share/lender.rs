//! The writing side: a ring of slots that the back end fills directly.

use std::sync::Arc;

#[cfg(feature = "cuda")]
use super::device_memory::{self, DeviceMemory};
use super::host_memory::HostMemory;
use super::ledger::{Ledger, Offer};
use super::protocol::{self, Reply};
use super::server::Server;
use super::{Handle, Memory, PROTOCOL_VERSION};
use crate::{Batch, Engine, Error, Result, Tensor};

/// Writes tensors into memory that other processes of the same user can borrow.
pub struct Lender {
    memory: Memory,
    depth: usize,
    ledger: Arc<Ledger>,
    server: Server,
    slots: Vec<Option<Slot>>,
    sequence: u64,
}

struct Slot {
    offer: Offer,
    storage: Storage,
}

enum Storage {
    Host(Box<Tensor<HostMemory>>),
    #[cfg(feature = "cuda")]
    Device(DeviceMemory, crate::tensor::Padding),
}

impl Lender {
    /// Starts serving readers. A tensor can be borrowed until `depth` newer ones have been begun.
    ///
    /// Fails at once if `engine` cannot share this kind of memory.
    pub fn new(engine: &Engine, memory: Memory, depth: usize) -> Result<Self> {
        Slot::new(engine, memory, 1, 0)?;
        let ledger = Arc::new(Ledger::default());
        let server = Server::start(ledger.clone()).map_err(Error::Socket)?;
        Ok(Self { memory, depth: depth.max(1), ledger, server, slots: Vec::new(), sequence: 0 })
    }

    /// Where the tensors live.
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// Runs `batch` into a free slot. Readers never make this wait. The tensor is complete on return.
    pub fn write(&mut self, engine: &mut Engine, batch: &Batch) -> Result<Handle> {
        self.sequence += 1;
        let index = self.ledger.claim(self.depth);
        self.slots.resize_with(self.slots.len().max(index + 1), || None);
        let bytes = batch.info().bytes();
        let slot = match self.slots[index].take().filter(|slot| slot.offer.reply.tensor_bytes == bytes as u64) {
            Some(slot) => slot,
            None => Slot::new(engine, self.memory, bytes, self.sequence)?,
        };
        let slot = self.slots[index].insert(slot);
        match &mut slot.storage {
            Storage::Host(tensor) => engine.run(batch, tensor)?,
            #[cfg(feature = "cuda")]
            Storage::Device(memory, _) if engine.stream().is_some_and(|stream| *stream.context() != memory.context) => {
                return Err(Error::NoGpu("the shared tensors are on another GPU than this engine".into()));
            }
            #[cfg(feature = "cuda")]
            // SAFETY: the memory has the batch's size, and is on the engine's GPU.
            Storage::Device(memory, padding) => unsafe { engine.run_at(batch, memory.address, padding) }?,
        }
        self.ledger.offer(index, self.sequence, slot.offer.clone());
        let endpoint = self.server.endpoint.clone();
        Ok(Handle { protocol_version: PROTOCOL_VERSION, endpoint, slot: index as u32, sequence: self.sequence })
    }
}

impl Slot {
    fn new(engine: &Engine, memory: Memory, bytes: usize, allocation: u64) -> Result<Self> {
        let (tensor_bytes, mapping_bytes) = (bytes as u64, bytes as u64);
        let reply = Reply { allocation, tensor_bytes, mapping_bytes, ..Reply::with_status(protocol::OK) };
        if memory == Memory::Host {
            let mut tensor = Box::<Tensor<HostMemory>>::default();
            let descriptor = tensor.resize(bytes)?.descriptor.clone();
            return Ok(Self { offer: Offer { reply, descriptor }, storage: Storage::Host(tensor) });
        }
        #[cfg(feature = "cuda")]
        if let Some(stream) = engine.stream() {
            let (memory, descriptor) = DeviceMemory::export(stream.context(), bytes)?;
            let reply =
                Reply { mapping_bytes: memory.bytes as u64, gpu: device_memory::uuid(stream.context())?, ..reply };
            let offer = Offer { reply, descriptor: Arc::new(descriptor) };
            return Ok(Self { offer, storage: Storage::Device(memory, Default::default()) });
        }
        Err(Error::NoGpu(format!("tensors cannot be shared in GPU memory from {engine}")))
    }
}
