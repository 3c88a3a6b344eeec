//! Moves frames to the device, uploading each piece while the next is gathered.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use cudarc::driver::{CudaStream, result, sys};

use super::device::Fence;
use super::memory::{DeviceBuffer, PinnedBuffer};
use super::program::FrameAddresses;
use super::staging::Staging;
use crate::backend::workers::Workers;
use crate::backend::{Lines, Task};
use crate::error::Result;
use crate::frame::{Location, Plane};

/// A thread gathers about this much at a time.
const PIECE_BYTES: usize = 128 << 10;
/// An upload is queued once so many pieces are ready. A call of the driver costs about as much as gathering one.
const PIECES_PER_UPLOAD: usize = 3;

pub(super) struct Uploader {
    pub workers: Workers,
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
        if staging.bytes() == 0 {
            return Ok(FrameAddresses::packed(self.frames.address(), 0, staging.pitch));
        }
        self.uploaded.wait()?;
        let pinned = self.pinned.reserve(stream.context(), wave.len() * staging.bytes())?;
        let frames = self.frames.reserve_amply(stream, pinned.len())?;
        let (frame_lines, piece_lines) = (staging.bytes() / staging.pitch, PIECE_BYTES.div_ceil(staging.pitch));
        let (source, bytes, piece_bytes) = (pinned.as_ptr(), pinned.len(), piece_lines * staging.pitch);
        let is_ready: Vec<_> = pinned.chunks(piece_bytes).map(|_| AtomicBool::new(false)).collect();
        let gather = |(index, piece): (usize, &mut [u8])| {
            let lines = (index * piece_lines..).map(|line| (wave[line / frame_lines].lines, line % frame_lines));
            staging.gather(lines, piece);
            is_ready[index].store(true, Release);
        };
        // Only this thread calls the driver: the others would wait for its lock, with its code in none of their caches.
        let (mut sent, mut outcome) = (0, Ok(()));
        let mut upload = |fewest: usize| {
            let ready = is_ready[sent..].iter().take_while(|it| it.load(Acquire)).count();
            if ready >= fewest {
                let (start, end) = (sent * piece_bytes, ((sent + ready) * piece_bytes).min(bytes));
                // SAFETY: both buffers hold the whole wave, no thread writes these pieces any more, and the fence
                // guards them until they are copied.
                let copied = unsafe {
                    let (to, from) = (frames + start as u64, source.add(start).cast());
                    sys::cuMemcpyHtoDAsync_v2(to, from, end - start, stream.cu_stream()).result()
                };
                (sent, outcome) = (sent + ready, outcome.and(copied));
            }
        };
        self.workers.share_with_chore(pinned.chunks_mut(piece_bytes).enumerate(), gather, || upload(PIECES_PER_UPLOAD));
        upload(1);
        self.uploaded.place(stream)?;
        outcome?;
        Ok(FrameAddresses::packed(frames, staging.bytes(), staging.pitch))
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
