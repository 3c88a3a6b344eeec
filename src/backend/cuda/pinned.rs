//! The page-locked buffers that all uploads are staged in.
//!
//! Our stream may be waiting for a caller's, with earlier uploads still on it. A call then takes another buffer, so that
//! it need not wait too.

use std::sync::Arc;

use cudarc::driver::{CudaStream, PinnedHostSlice, result};

use super::fence::Fence;
use super::memory::ample;
use crate::error::Result;

/// Past either of these, a call waits for the oldest upload.
const MOST_BYTES: usize = 256 << 20;
const MOST_BUFFERS: usize = 1024;
const SMALLEST: usize = 64 << 10;
/// Maps are copied in pieces, so that they need no buffer of their own size.
const PIECE_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Free,
    /// The work that reads it is still being queued.
    Taken,
    /// It is free once the stream has passed its fence.
    Fenced,
}

struct Buffer {
    /// It is write-combined: never read it.
    memory: PinnedHostSlice<u8>,
    state: State,
    read: Fence,
}

pub(super) struct PinnedBuffers {
    stream: Arc<CudaStream>,
    /// In the order in which they were last taken.
    buffers: Vec<Buffer>,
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
        buffer.state = State::Taken;
        let place = self.buffers.len();
        self.buffers.push(buffer);
        Ok(&mut self.buffers[place].memory.as_mut_slice()?[..bytes])
    }

    fn take_free(&mut self, bytes: usize) -> Result<Option<Buffer>> {
        // The stream passes the fences in order, so the first that it has not passed ends the search.
        for buffer in self.buffers.iter_mut().filter(|buffer| buffer.state == State::Fenced) {
            if !buffer.read.is_passed() {
                break;
            }
            buffer.state = State::Free;
        }
        let fitting =
            self.buffers.iter().enumerate().filter(|(_, it)| it.state == State::Free && it.memory.len() >= bytes);
        if let Some((smallest, _)) = fitting.min_by_key(|(_, buffer)| buffer.memory.len()) {
            return Ok(Some(self.buffers.remove(smallest)));
        }
        // Freeing a buffer waits for the whole GPU, so one that is too small goes only when its room is needed.
        while self.is_full(bytes)
            && let Some(oldest) = self.buffers.iter().position(|buffer| buffer.state != State::Taken)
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

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        // SAFETY: the memory is filled before anything reads it.
        let mut memory = unsafe { self.stream.context().alloc_pinned::<u8>(ample(bytes).max(SMALLEST)) }?;
        memory.as_mut_slice()?.fill(0);
        Ok(Buffer { memory, state: State::Free, read: Fence::new(&self.stream)? })
    }

    /// Queues a copy of these bytes, which are free again on return.
    ///
    /// # Safety
    /// There must be room for them at `address`, until the stream has copied them.
    pub unsafe fn upload(&mut self, bytes: &[u8], address: u64) -> Result<()> {
        let stream = self.stream.clone();
        for (index, piece) in bytes.chunks(PIECE_BYTES).enumerate() {
            let staged = self.take(piece.len())?;
            staged.copy_from_slice(piece);
            // SAFETY: the caller vouches for the address, and the buffer is not written until its fence is passed.
            unsafe { result::memcpy_htod_async(address + (index * PIECE_BYTES) as u64, staged, stream.cu_stream()) }?;
            if piece.len() == PIECE_BYTES {
                self.buffers.last_mut().map_or(Ok(()), |buffer| buffer.fence(&stream))?;
            }
        }
        Ok(())
    }

    /// For when all the work that reads the taken buffers has been queued.
    pub fn fence(&mut self) -> Result<()> {
        let mut taken = self.buffers.iter_mut().filter(|buffer| buffer.state == State::Taken);
        taken.try_for_each(|buffer| buffer.fence(&self.stream))
    }

    /// For when the whole stream has been waited for.
    pub fn free_all(&mut self) {
        self.buffers.iter_mut().for_each(|buffer| buffer.state = State::Free);
    }
}

impl Buffer {
    fn fence(&mut self, stream: &CudaStream) -> Result<()> {
        self.read.place(stream)?;
        self.state = State::Fenced;
        Ok(())
    }
}
