//! Brings frames within a kernel's reach.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use cudarc::driver::{CudaStream, sys};

use super::device::Device;
use super::fence::Fence;
use super::fetch::{fetches, room_for};
use super::memory::{DeviceBuffer, PinnedBuffer};
use super::program::FrameAddresses;
use super::reach::{Reach, mapped_address};
use super::staging::Staging;
use crate::backend::Task;
use crate::backend::workers::Workers;
use crate::error::Result;
use crate::frame::Location;

/// A thread gathers about this much at a time.
const PIECE_BYTES: usize = 128 << 10;
/// An upload is queued once so many pieces are ready. A call of the driver costs about as much as gathering one.
const PIECES_PER_UPLOAD: usize = 3;

pub(super) struct Uploader {
    pub workers: Workers,
    pinned: PinnedBuffer,
    frames: DeviceBuffer,
    /// Behind the last work that reads the host's memory.
    uploaded: Fence,
    /// Whether that may be a frame of the caller's.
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

    /// Queues what must be done before a kernel can read these frames, and returns where they will be.
    /// [`end_wave`](Self::end_wave) must follow the kernels.
    pub fn bring(
        &mut self,
        device: &mut Device,
        reach: Reach,
        staging: &Staging,
        frames: &[Task],
    ) -> Result<FrameAddresses> {
        let Task { lines, .. } = frames[0];
        match lines.first.location {
            Location::Device(_) => {
                self.reads_callers_memory |= frames.iter().any(|task| !task.lines.first.data.is_empty());
                Ok(FrameAddresses::on_device(&lines, frames.get(1).map(|next| &next.lines)))
            }
            Location::Mapped(_) => self.fetch(device, staging, frames),
            Location::Ordinary | Location::Pinned => self.stage(&device.stream, reach, staging, frames),
        }
    }

    pub fn end_wave(&self, stream: &CudaStream, reach: Reach) -> Result<()> {
        // Only on a GPU that shares memory do the kernels themselves read the host's.
        if reach == Reach::Nothing { Ok(()) } else { self.uploaded.place(stream) }
    }

    /// Gathers what `staging` takes from each frame, and uploads each piece while the next is gathered.
    fn stage(
        &mut self,
        stream: &Arc<CudaStream>,
        reach: Reach,
        staging: &Staging,
        wave: &[Task],
    ) -> Result<FrameAddresses> {
        let at = |address| FrameAddresses::packed(address, staging.bytes(), staging.pitch);
        if staging.bytes() == 0 {
            return Ok(at(self.frames.address()));
        }
        self.uploaded.wait()?;
        let pinned = self.pinned.reserve(stream.context(), wave.len() * staging.bytes())?;
        let (frame_lines, piece_lines) = (staging.bytes() / staging.pitch, PIECE_BYTES.div_ceil(staging.pitch));
        let (source, bytes, piece_bytes) = (pinned.as_ptr(), pinned.len(), piece_lines * staging.pitch);
        let gather = |(index, piece): (usize, &mut [u8])| {
            let lines = (index * piece_lines..).map(|line| (wave[line / frame_lines].lines, line % frame_lines));
            staging.gather(lines, piece);
        };
        if let Some(address) = (reach != Reach::Nothing).then(|| mapped_address(pinned)).flatten() {
            self.workers.share(pinned.chunks_mut(piece_bytes).enumerate(), gather);
            return Ok(at(address));
        }

        let frames = self.frames.reserve_amply(stream, bytes)?;
        let is_ready: Vec<_> = pinned.chunks(piece_bytes).map(|_| AtomicBool::new(false)).collect();
        let gather = |(index, piece): (usize, &mut [u8])| {
            gather((index, piece));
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
        Ok(at(frames))
    }

    /// Has the GPU itself copy the lines of page-locked frames that are read.
    fn fetch(&mut self, device: &mut Device, staging: &Staging, wave: &[Task]) -> Result<FrameAddresses> {
        let room = self.frames.reserve_amply(&device.stream, wave.len() * room_for(&wave[0].lines))?;
        let (fetches, copies) = fetches(staging, wave.iter().map(|task| task.lines), room);
        self.reads_callers_memory = true;
        // SAFETY: the buffer has room for the copies, and `Cuda::run` keeps the frames borrowed until the fence is passed.
        let fetched = fetches.iter().try_for_each(|fetch| unsafe { device.fetch(fetch) });
        self.uploaded.place(&device.stream).and(fetched).map(|()| copies)
    }

    pub fn wait_for_callers_memory(&mut self) -> Result<()> {
        if std::mem::take(&mut self.reads_callers_memory) { self.uploaded.wait() } else { Ok(()) }
    }
}
