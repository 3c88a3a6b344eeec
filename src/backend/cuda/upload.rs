//! Brings frames within a kernel's reach.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use cudarc::driver::{CudaStream, sys};

use super::access::{HostAccess, mapped_address};
use super::memory::DeviceBuffer;
use super::pinned::PinnedBuffers;
use super::program::FrameAddresses;
use super::rectangles::{Rectangle, rectangles, room_for};
use super::staging::Staging;
use crate::backend::Task;
use crate::base::workers::Workers;
use crate::error::Result;
use crate::frame::Location;

/// A thread gathers about this much at a time.
const PIECE_BYTES: usize = 128 << 10;
/// An upload is queued once so many pieces are ready. A call of the driver costs about as much as gathering one.
const PIECES_PER_UPLOAD: usize = 3;

pub(super) struct Uploader {
    pub workers: Workers,
    pub pinned: PinnedBuffers,
    frames: DeviceBuffer,
}

impl Uploader {
    pub fn new(stream: &Arc<CudaStream>, threads: usize) -> Self {
        Self {
            workers: Workers::new(threads),
            pinned: PinnedBuffers::new(stream.clone()),
            frames: DeviceBuffer::default(),
        }
    }

    /// Queues what must be done before a kernel can read these frames, and returns where they will be.
    pub fn bring(
        &mut self,
        stream: &Arc<CudaStream>,
        access: HostAccess,
        staging: &Staging,
        frames: &[Task],
    ) -> Result<FrameAddresses> {
        let Task { lines, .. } = frames[0];
        match lines.first.location {
            Location::Device(_) => Ok(FrameAddresses::on_device(&lines, frames.get(1).map(|next| &next.lines))),
            Location::Pinned => self.copy(stream, staging, frames),
            Location::Ordinary => self.stage(stream, access, staging, frames),
        }
    }

    /// Gathers what `staging` takes from each frame, and uploads each piece while the next is gathered.
    fn stage(
        &mut self,
        stream: &Arc<CudaStream>,
        access: HostAccess,
        staging: &Staging,
        wave: &[Task],
    ) -> Result<FrameAddresses> {
        let at = |address| FrameAddresses::packed(address, staging.bytes(), staging.pitch);
        if staging.bytes() == 0 {
            return Ok(at(self.frames.address()));
        }
        let pinned = self.pinned.take(wave.len() * staging.bytes())?;
        let (frame_lines, piece_lines) = (staging.bytes() / staging.pitch, PIECE_BYTES.div_ceil(staging.pitch));
        let (source, bytes, piece_bytes) = (pinned.as_ptr(), pinned.len(), piece_lines * staging.pitch);
        let gather = |(index, piece): (usize, &mut [u8])| {
            let lines = (index * piece_lines..).map(|line| (wave[line / frame_lines].lines, line % frame_lines));
            staging.gather(lines, piece);
        };
        if let Some(address) = access.reads_gathered_lines(&wave[0]).then(|| mapped_address(pinned)).flatten() {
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
        outcome?;
        Ok(at(frames))
    }

    /// Copies the part of page-locked frames that is read.
    fn copy(&mut self, stream: &Arc<CudaStream>, staging: &Staging, wave: &[Task]) -> Result<FrameAddresses> {
        let room = self.frames.reserve_amply(stream, wave.len() * room_for(&wave[0].lines))?;
        let (rectangles, copies) = rectangles(staging, wave.iter().map(|task| task.lines), room);
        // SAFETY: the buffer has room for the copies, and the schedule keeps the frames until they are read.
        rectangles.iter().try_for_each(|rectangle| unsafe { queue_copy(stream, rectangle) })?;
        Ok(copies)
    }
}

/// # Safety
/// Both of the rectangle's places must be valid until the stream has copied it.
unsafe fn queue_copy(
    stream: &CudaStream,
    rectangle @ &Rectangle { from, to, step, row_bytes }: &Rectangle,
) -> Result<()> {
    let copy = sys::CUDA_MEMCPY2D {
        srcMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_HOST,
        srcHost: from.as_ptr().cast(),
        srcPitch: step,
        dstMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
        dstDevice: to,
        dstPitch: step,
        WidthInBytes: row_bytes,
        Height: rectangle.rows(),
        srcXInBytes: 0,
        srcY: 0,
        srcDevice: 0,
        srcArray: ptr::null_mut(),
        dstXInBytes: 0,
        dstY: 0,
        dstHost: ptr::null_mut(),
        dstArray: ptr::null_mut(),
    };
    // SAFETY: passed on to the caller.
    let status = unsafe {
        match row_bytes == step {
            true => sys::cuMemcpyHtoDAsync_v2(to, copy.srcHost, from.len(), stream.cu_stream()),
            false => sys::cuMemcpy2DAsync_v2(&copy, stream.cu_stream()),
        }
    };
    Ok(status.result()?)
}
