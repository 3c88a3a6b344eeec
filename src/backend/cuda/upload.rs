//! Moves frames to the device, uploading each piece while the next is gathered.

use std::sync::{Arc, OnceLock};

use cudarc::driver::{CudaStream, result};

use super::device::Fence;
use super::memory::{DeviceBuffer, PinnedBuffer};
use super::program::FrameAddresses;
use super::staging::Staging;
use crate::backend::workers::Workers;
use crate::backend::{Lines, Task};
use crate::error::Result;
use crate::frame::{Location, Plane};

/// A thread gathers about this much before it queues the upload.
const PIECE_BYTES: usize = 512 << 10;

pub(super) struct Uploader {
    workers: Workers,
    pinned: PinnedBuffer,
    frames: DeviceBuffer,
    uploaded: Fence,
    /// Whether a copy may still be reading a frame of the caller's.
    reads_callers_memory: bool,
}

impl Uploader {
    pub fn new(stream: &CudaStream, threads: usize) -> Result<Self> {
        let (pinned, frames) = Default::default();
        Ok(Self {
            workers: Workers::new(threads),
            pinned,
            frames,
            uploaded: Fence::new(stream)?,
            reads_callers_memory: false,
        })
    }

    /// Queues the upload of what `staging` takes from each frame, and returns where it will be.
    pub fn stage(&mut self, stream: &Arc<CudaStream>, staging: &Staging, wave: &[Task]) -> Result<FrameAddresses> {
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
        let addresses = FrameAddresses::packed(frames, staging.bytes(), staging.pitch);
        failure.into_inner().map_or(Ok(addresses), |error| Err(error.into()))
    }

    /// Queues the upload of a page-locked frame as it is, and returns where it will be.
    pub fn copy_whole(&mut self, stream: &Arc<CudaStream>, Task { lines, .. }: &Task) -> Result<FrameAddresses> {
        let chroma = lines.chroma.map_or(&[][..], |(_, plane)| plane.data);
        let chroma_start = lines.first.data.len().next_multiple_of(4);
        let first = self.frames.reserve(stream, chroma_start + chroma.len().next_multiple_of(4))?;
        let planes = [(first, lines.first.data), (first + chroma_start as u64, chroma)];
        self.reads_callers_memory = true;
        // SAFETY: the buffer holds both, and `Cuda::run` keeps the frame borrowed until the fence is passed.
        let copied = planes
            .iter()
            .try_for_each(|&(to, data)| unsafe { result::memcpy_htod_async(to, data, stream.cu_stream()) });
        self.uploaded.place(stream).and(copied.map_err(Into::into))?;
        let moved = |address, plane: Plane| Plane { data: &[], step: plane.step, location: Location::Device(address) };
        let chroma = lines.chroma.map(|(start, plane)| (start, moved(planes[1].0, plane)));
        Ok(FrameAddresses::on_device(&Lines { first: moved(first, lines.first), chroma }, None))
    }

    pub fn wait_for_callers_memory(&mut self) -> Result<()> {
        if std::mem::take(&mut self.reads_callers_memory) { self.uploaded.wait() } else { Ok(()) }
    }
}
