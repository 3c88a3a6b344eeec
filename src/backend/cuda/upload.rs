//! Puts frames where a kernel can read them.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use cudarc::driver::{CudaStream, DriverError, result, sys};

use super::access::{HostAccess, mapped_address};
use super::jpeg::pixels::JpegStager;
use super::memory::DeviceBuffer;
use super::pinned::PinnedBuffers;
use super::program::FrameAddresses;
use super::rectangles::{Rectangle, copy_bytes, rectangles};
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
    jpegs: JpegStager,
}

impl Uploader {
    pub fn new(stream: &Arc<CudaStream>, threads: usize) -> Self {
        Self {
            workers: Workers::new(threads),
            pinned: PinnedBuffers::new(stream.clone()),
            frames: DeviceBuffer::default(),
            jpegs: JpegStager::default(),
        }
    }

    /// Queues what must be done before a kernel can read these frames, and returns where they will be.
    pub fn upload(&mut self, access: HostAccess, staging: &Staging, frames: &[Task]) -> Result<FrameAddresses> {
        let Task { lines, .. } = frames[0];
        match lines.first.location {
            Location::Device(_) => Ok(FrameAddresses::on_device(&lines, frames.get(1).map(|next| &next.lines))),
            Location::Pinned => self.copy(staging, frames),
            Location::Ordinary => {
                let address = self.stage(access, staging, frames)?;
                Ok(FrameAddresses::packed(address, staging.bytes(), staging.pitch))
            }
            Location::Jpeg(_) => {
                let address = self.frames.grow_to(&self.pinned.stream, frames.len() * staging.bytes())?;
                if staging.bytes() > 0 {
                    // SAFETY: the buffer was just sized, and is freed in the stream's order. Only a decoder makes such
                    // frames, and it keeps them while the batch borrows them.
                    unsafe { self.jpegs.stage(&mut self.pinned, staging, frames, address) }?;
                }
                Ok(FrameAddresses::packed(address, staging.bytes(), staging.pitch))
            }
        }
    }

    /// Gathers what `staging` takes from each frame, and uploads each piece while the next is gathered.
    fn stage(&mut self, access: HostAccess, staging: &Staging, frames: &[Task]) -> Result<u64> {
        let bytes = frames.len() * staging.bytes();
        if bytes == 0 {
            return Ok(self.frames.address());
        }
        let stream = self.pinned.stream.clone();
        let pinned = self.pinned.take(bytes)?;
        let frame_lines = staging.lines.len();
        let piece_lines = PIECE_BYTES.div_ceil(staging.pitch);
        let piece_bytes = piece_lines * staging.pitch;
        let gather = |(index, piece): (usize, &mut [u8])| {
            let lines = (index * piece_lines..).map(|line| (frames[line / frame_lines].lines, line % frame_lines));
            staging.gather(lines, piece);
        };
        if access.reads_gathered_lines(&frames[0])
            && let Some(address) = mapped_address(pinned)
        {
            self.workers.share(pinned.chunks_mut(piece_bytes).enumerate(), gather);
            return Ok(address);
        }

        let source = pinned.as_ptr();
        let address = self.frames.grow_to(&stream, bytes)?;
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
                // SAFETY: both buffers hold all the frames, no thread writes these pieces any more, and the fence
                // guards them until they are copied.
                let copied = unsafe {
                    let (to, from) = (address + start as u64, source.add(start).cast());
                    sys::cuMemcpyHtoDAsync_v2(to, from, end - start, stream.cu_stream()).result()
                };
                sent += ready;
                outcome = outcome.and(copied);
            }
        };
        self.workers
            .share_with_progress(pinned.chunks_mut(piece_bytes).enumerate(), gather, || upload(PIECES_PER_UPLOAD));
        upload(1);
        outcome?;
        Ok(address)
    }

    /// Copies the part of page-locked frames that is read.
    fn copy(&mut self, staging: &Staging, frames: &[Task]) -> Result<FrameAddresses> {
        let stream = &self.pinned.stream;
        let address = self.frames.grow_to(stream, frames.len() * copy_bytes(&frames[0].lines))?;
        let (rectangles, copies) = rectangles(staging, frames, address);
        for rectangle in &rectangles {
            // SAFETY: the buffer has room for the copies, and the schedule keeps the frames until they are read.
            unsafe { queue_copy(stream, rectangle) }?;
        }
        Ok(copies)
    }
}

/// # Safety
/// The rectangle's source and destination must both be valid until the stream has copied it.
unsafe fn queue_copy(stream: &CudaStream, rectangle: &Rectangle) -> Result<(), DriverError> {
    let &Rectangle { from, to, step, row_bytes } = rectangle;
    if row_bytes == step {
        // SAFETY: the caller keeps both sides valid, and rows without gaps are one run of bytes.
        return unsafe { result::memcpy_htod_async(to, from, stream.cu_stream()) };
    }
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
    // SAFETY: the caller keeps both sides valid, and `copy` describes exactly the rectangle.
    unsafe { sys::cuMemcpy2DAsync_v2(&copy, stream.cu_stream()) }.result()
}
