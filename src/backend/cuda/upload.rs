//! Moves frames to the device, uploading each piece while the next is gathered.

use std::sync::{Arc, OnceLock};

use cudarc::driver::{CudaStream, result};

use super::device::Fence;
use super::memory::{DeviceBuffer, PinnedBuffer};
use super::staging::Staging;
use crate::Result;
use crate::backend::Entry;
use crate::backend::workers::Workers;

/// A thread gathers about this much before it queues the upload.
const PIECE_BYTES: usize = 512 << 10;

pub(super) struct Uploader {
    workers: Workers,
    pinned: PinnedBuffer,
    frames: DeviceBuffer,
    uploaded: Fence,
}

impl Uploader {
    pub fn new(stream: &CudaStream, threads: usize) -> Result<Self> {
        let (pinned, frames) = Default::default();
        Ok(Self { workers: Workers::new(threads), pinned, frames, uploaded: Fence::new(stream)? })
    }

    /// Queues the upload of what `staging` takes from each frame, and returns where it will be.
    pub fn upload(&mut self, stream: &Arc<CudaStream>, staging: &Staging, wave: &[Entry]) -> Result<u64> {
        self.uploaded.wait()?;
        let pinned = self.pinned.reserve(stream.context(), wave.len() * staging.bytes())?;
        let frames = self.frames.reserve(stream, pinned.len())?;
        let (frame_lines, piece_lines) = (staging.bytes() / staging.pitch, PIECE_BYTES.div_ceil(staging.pitch));
        let failure = OnceLock::new();
        self.workers.share(pinned.chunks_mut(piece_lines * staging.pitch).enumerate(), |(index, piece)| {
            let start = index * piece_lines;
            for (line, out) in (start..).zip(piece.chunks_exact_mut(staging.pitch)) {
                staging.gather(wave[line / frame_lines].lines, line % frame_lines, out);
            }
            let to = frames + (start * staging.pitch) as u64;
            // SAFETY: both buffers hold the whole wave, and the fence guards the pinned one until it is copied.
            let copy = || unsafe { result::memcpy_htod_async(to, piece, stream.cu_stream()) };
            if let Err(error) = stream.context().bind_to_thread().and_then(|()| copy()) {
                failure.get_or_init(|| error);
            }
        });
        self.uploaded.place(stream)?;
        failure.into_inner().map_or(Ok(frames), |error| Err(error.into()))
    }
}
