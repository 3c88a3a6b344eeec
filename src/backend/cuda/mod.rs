//! The CUDA back end: uploads only the rows that are read, runs one fused kernel, and downloads only
//! the rows that changed.

mod device;
pub(crate) mod job;
mod memory;
pub(crate) mod program;
pub(crate) mod staging;
mod upload;

use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::{CudaStream, result};

#[cfg(test)]
pub(crate) use self::device::MODULES;
pub(crate) use self::device::load_driver;
use self::device::{Device, Fence};
pub(crate) use self::memory::{DeviceBuffer, PageLock};
use self::program::{Addresses, Program};
use self::staging::Staging;
use self::upload::Uploader;
use super::{Entry, PerPlan};
use crate::{Plan, Result};

/// A batch is staged about this much at a time, which bounds the pinned memory.
const WAVE_BYTES: usize = 32 << 20;

/// Where a batch is written.
pub(crate) enum Destination<'a> {
    Host(&'a mut [u8]),
    Device(u64),
}

/// A program with its tables on the device.
struct Loaded {
    program: Program,
    tables: DeviceBuffer,
}

impl Loaded {
    fn new(stream: &Arc<CudaStream>, plan: &Plan, staging: Option<&Staging>) -> Result<Self> {
        let program = Program::new(plan, staging);
        Ok(Self { tables: DeviceBuffer::holding(stream, bytemuck::cast_slice(&program.tables))?, program })
    }
}

pub(crate) struct Cuda {
    device: Device,
    uploader: Uploader,
    finished: Fence,
    for_host_frames: PerPlan<(Staging, Loaded)>,
    for_device_frames: PerPlan<Loaded>,
    between_passes: DeviceBuffer,
    /// Where a tensor is made on its way to the host.
    output: DeviceBuffer,
}

impl Cuda {
    pub fn new(index: u32, threads: usize) -> Result<Self> {
        let device = Device::open(index)?;
        Ok(Self {
            uploader: Uploader::new(&device.stream, threads)?,
            finished: Fence::new(&device.stream)?,
            for_host_frames: PerPlan::new(),
            for_device_frames: PerPlan::new(),
            between_passes: DeviceBuffer::default(),
            output: DeviceBuffer::default(),
            device,
        })
    }

    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.device.stream
    }

    pub fn describe(&self) -> String {
        let context = self.stream().context();
        format!("cuda ({}, gpu {})", context.name().unwrap_or_default(), context.ordinal())
    }

    /// # Safety
    /// `memory` must stay allocated, and in place, until the lock is dropped.
    pub unsafe fn lock(&self, memory: &mut [u8]) -> PageLock {
        // SAFETY: passed on to the caller.
        unsafe { PageLock::new(self.stream().context(), memory) }
    }

    /// Writes the entries one after another, and returns when they are complete.
    ///
    /// # Safety
    /// A device destination must have room for them, on this GPU.
    pub unsafe fn run(&mut self, entries: &[Entry], destination: Destination) -> Result<()> {
        // SAFETY: passed on to the caller; the wait below keeps the host memory borrowed, even after an error.
        let queued = unsafe { self.queue(entries, destination) };
        let finished = self.finished.place(&self.device.stream).and_then(|()| self.finished.wait());
        queued.and(finished)
    }

    unsafe fn queue(&mut self, entries: &[Entry], mut destination: Destination) -> Result<()> {
        let stream = self.device.stream.clone();
        stream.context().bind_to_thread()?;
        let mut offset = 0;
        for alike in entries.chunk_by(|a, b| Arc::ptr_eq(a.plan, b.plan) && a.is_padded == b.is_padded) {
            let (plan, target) = (alike[0].plan, &alike[0].plan.last.target);
            let (staging, loaded) = self.for_host_frames.get_or_make(plan, || {
                let staging = Staging::new(plan.reading_pass());
                Loaded::new(&stream, plan, Some(&staging)).map(|loaded| (staging, loaded))
            })?;
            let rows = rows_to_write(plan, alike[0].is_padded);
            for wave in alike.chunks((WAVE_BYTES / staging.bytes().max(1)).max(1)) {
                let bytes = wave.len() * target.bytes();
                let addresses = Addresses {
                    tables: loaded.tables.address(),
                    frames: self.uploader.upload(&stream, staging, wave)?,
                    frame_stride: staging.bytes(),
                    pitch: staging.pitch,
                    between_passes: self.between_passes.reserve(&stream, wave.len() * plan.bytes_between_passes())?,
                    tensor: match destination {
                        Destination::Host(_) => self.output.reserve(&stream, bytes)?,
                        Destination::Device(address) => address + offset as u64,
                    },
                    entries: wave.len(),
                };
                for launch in loaded.program.launches(&addresses, rows.clone()) {
                    // SAFETY: each buffer was just sized for this plan, and the caller vouches for the destination.
                    unsafe { self.device.launch(launch) }?;
                }
                if let Destination::Host(tensor) = &mut destination {
                    let written = rows.start * target.row_bytes()..rows.end * target.row_bytes();
                    for (index, plane) in tensor[offset..][..bytes].chunks_mut(target.plane_bytes()).enumerate() {
                        let from = addresses.tensor + (index * target.plane_bytes() + written.start) as u64;
                        // SAFETY: both ranges lie in this wave's planes, and `run` waits for the copy.
                        unsafe { result::memcpy_dtoh_async(&mut plane[written.clone()], from, stream.cu_stream()) }?;
                    }
                }
                offset += bytes;
            }
        }
        Ok(())
    }

    /// Queues the conversion of frames that are on the device already.
    ///
    /// # Safety
    /// As for [`Engine::queue_device_frames`](crate::Engine::queue_device_frames), and `tensor` must have room.
    pub unsafe fn queue_device_frames(
        &mut self,
        plan: &Arc<Plan>,
        frames: &crate::DeviceFrames,
        tensor: u64,
        is_padded: bool,
    ) -> Result<()> {
        let stream = &self.device.stream;
        let loaded = self.for_device_frames.get_or_make(plan, || Loaded::new(stream, plan, None))?;
        let addresses = Addresses {
            tables: loaded.tables.address(),
            frames: frames.address,
            frame_stride: frames.stride,
            pitch: frames.step as usize,
            between_passes: self.between_passes.reserve(stream, frames.count * plan.bytes_between_passes())?,
            tensor,
            entries: frames.count,
        };
        // SAFETY: passed on to the caller.
        loaded
            .program
            .launches(&addresses, rows_to_write(plan, is_padded))
            .try_for_each(|launch| unsafe { self.device.launch(launch) })
    }
}

/// Rows that are all padding are written once for each buffer, not for each frame.
pub(crate) fn rows_to_write(plan: &Plan, is_padded: bool) -> Range<usize> {
    if is_padded { plan.last.target.rows.clone() } else { 0..plan.last.target.height }
}
