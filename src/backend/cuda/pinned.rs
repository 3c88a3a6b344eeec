//! The page-locked buffers that all uploads are staged in.
//!
//! Our stream may be waiting for a caller's, with earlier uploads still on it. A call then takes another buffer, so
//! that it need not wait too.

use std::sync::Arc;

use cudarc::driver::{CudaStream, PinnedHostSlice, result};

use super::fence::Fence;
use super::memory::{DeviceBuffer, with_headroom};
use crate::error::Result;

/// Past either of these, a call waits for the oldest upload.
const MOST_BYTES: usize = 256 << 20;
const MOST_BUFFERS: usize = 1024;
const SMALLEST: usize = 64 << 10;
/// Maps are copied in pieces, so that they need no buffer of their own size.
const PIECE_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
enum BufferState {
    Free,
    /// The work that reads it is still being queued.
    Taken,
    /// It is free once the stream has passed its fence.
    Fenced,
}

struct PinnedBuffer {
    /// It is write-combined: never read it.
    memory: PinnedHostSlice<u8>,
    state: BufferState,
    read: Fence,
}

pub(super) struct PinnedBuffers {
    pub stream: Arc<CudaStream>,
    /// In the order in which they were last taken.
    buffers: Vec<PinnedBuffer>,
}

impl PinnedBuffers {
    pub fn new(stream: Arc<CudaStream>) -> Self {
        Self { stream, buffers: Vec::new() }
    }

    /// Memory to fill, and to queue reads of, until the next [`fence`](Self::fence) or [`free_all`](Self::free_all).
    pub fn take(&mut self, bytes: usize) -> Result<&mut [u8]> {
        let mut buffer = match self.take_free(bytes)? {
            Some(buffer) => buffer,
            None => self.allocate(bytes)?,
        };
        buffer.state = BufferState::Taken;
        let place = self.buffers.len();
        self.buffers.push(buffer);
        Ok(&mut self.buffers[place].memory.as_mut_slice()?[..bytes])
    }

    fn take_free(&mut self, bytes: usize) -> Result<Option<PinnedBuffer>> {
        // The stream passes the fences in order, so the first that it has not passed ends the search.
        for buffer in self.buffers.iter_mut().filter(|buffer| buffer.state == BufferState::Fenced) {
            if !buffer.read.is_complete() {
                break;
            }
            buffer.state = BufferState::Free;
        }
        let free = self.buffers.iter().enumerate().filter(|(_, buffer)| buffer.state == BufferState::Free);
        let fitting = free.filter(|(_, buffer)| buffer.memory.len() >= bytes);
        if let Some((smallest, _)) = fitting.min_by_key(|(_, buffer)| buffer.memory.len()) {
            return Ok(Some(self.buffers.remove(smallest)));
        }
        // Freeing a buffer waits for the whole GPU, so one that is too small goes only when its room is needed.
        while self.is_full(bytes)
            && let Some(oldest) = self.buffers.iter().position(|buffer| buffer.state != BufferState::Taken)
        {
            self.buffers[oldest].read.wait()?;
            let buffer = self.buffers.remove(oldest);
            if buffer.memory.len() >= bytes {
                return Ok(Some(buffer));
            }
        }
        Ok(None)
    }

    fn is_full(&self, more: usize) -> bool {
        let bytes: usize = self.buffers.iter().map(|buffer| buffer.memory.len()).sum();
        bytes + more > MOST_BYTES || self.buffers.len() >= MOST_BUFFERS
    }

    fn allocate(&self, bytes: usize) -> Result<PinnedBuffer> {
        // SAFETY: the memory is filled before anything reads it.
        let mut memory = unsafe { self.stream.context().alloc_pinned::<u8>(with_headroom(bytes).max(SMALLEST)) }?;
        memory.as_mut_slice()?.fill(0);
        Ok(PinnedBuffer { memory, state: BufferState::Free, read: Fence::new(&self.stream)? })
    }

    /// Queues a copy of these bytes to an offset in `buffer`, after the work that reads its old contents. It grows if it must.
    pub fn upload(&mut self, bytes: &[u8], buffer: &mut DeviceBuffer, offset: usize) -> Result<()> {
        let stream = self.stream.clone();
        let address = buffer.grow_to(&stream, offset + bytes.len())? + offset as u64;
        for (index, piece) in bytes.chunks(PIECE_BYTES).enumerate() {
            let staged = self.take(piece.len())?;
            staged.copy_from_slice(piece);
            // SAFETY: the device buffer is long enough, and is freed in the stream's order. The pinned one is not
            // written again until its fence is passed.
            unsafe { result::memcpy_htod_async(address + (index * PIECE_BYTES) as u64, staged, stream.cu_stream()) }?;
            if piece.len() == PIECE_BYTES {
                self.buffers.last_mut().expect("`take` has just put it there").fence(&stream)?;
            }
        }
        Ok(())
    }

    /// For when all the work that reads the taken buffers has been queued.
    pub fn fence(&mut self) -> Result<()> {
        let mut taken = self.buffers.iter_mut().filter(|buffer| buffer.state == BufferState::Taken);
        taken.try_for_each(|buffer| buffer.fence(&self.stream))
    }

    /// For when the whole stream has been waited for.
    pub fn free_all(&mut self) {
        self.buffers.iter_mut().for_each(|buffer| buffer.state = BufferState::Free);
    }
}

impl PinnedBuffer {
    fn fence(&mut self, stream: &CudaStream) -> Result<()> {
        self.read.record(stream)?;
        self.state = BufferState::Fenced;
        Ok(())
    }
}
