//! The CUDA back end: uploads only the rows that are read, runs one fused kernel, and downloads only
//! the rows that changed.

pub(crate) mod access;
mod context;
mod device;
mod fence;
pub(crate) mod job;
pub(crate) mod kernel;
mod loaded;
mod memory;
pub(crate) mod nvjpeg;
pub(crate) mod program;
pub(crate) mod rectangles;
pub(crate) mod sheet;
pub(crate) mod staging;
mod upload;
pub(crate) mod waves;

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::{CudaStream, result};

use self::access::{HostAccess, skips_lines};
use self::context::in_context;
pub(crate) use self::context::{Tidy, keeping_callers_context};
use self::device::Device;
pub(crate) use self::device::load_driver;
use self::fence::Fence;
use self::loaded::{Loaded, LoadedProgram, LoadedSheet};
pub(crate) use self::memory::{DeviceBuffer, PageLock};
use self::program::{Addresses, Launch, bytes_between_passes};
use self::upload::Uploader;
use self::waves::{frames_of, waves};
use super::Task;
use crate::base::workers::Workers;
use crate::error::{Error, Result};
use crate::frame::{FrameError, Location};

/// Where a batch is written.
pub(crate) enum Output<'a> {
    Host(&'a mut [u8]),
    Device(u64),
}

pub(crate) struct Cuda {
    device: Device,
    uploader: Uploader,
    finished: Fence,
    /// Orders this back end's stream with a caller's, in either direction.
    handover: Fence,
    /// Whether the next kernel must wait for the caller's stream.
    awaits_handover: bool,
    loaded: Loaded,
    listed_jobs: DeviceBuffer,
    between_passes: DeviceBuffer,
    /// Where a tensor is made on its way to the host.
    output: DeviceBuffer,
    /// A launch of this many pixels or more gives each thread four.
    pub large_launch: u64,
    pub access: HostAccess,
}

impl Cuda {
    pub fn new(index: u32, threads: usize) -> Result<Tidy<Self>> {
        Device::check_build()?;
        load_driver()?;
        keeping_callers_context(|| {
            let device = Device::open(index)?;
            Ok(Tidy::new(Self {
                uploader: Uploader::new(&device.stream, threads)?,
                finished: Fence::new(&device.stream)?,
                handover: Fence::new(&device.stream)?,
                awaits_handover: false,
                loaded: Loaded::new(device.stream.clone()),
                listed_jobs: DeviceBuffer::default(),
                between_passes: DeviceBuffer::default(),
                output: DeviceBuffer::default(),
                large_launch: program::LARGE_LAUNCH,
                access: HostAccess::of(device.stream.context())?,
                device,
            }))
        })
    }

    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.device.stream
    }

    pub fn workers(&self) -> &Workers {
        &self.uploader.workers
    }

    pub fn describe(&self) -> String {
        let context = self.stream().context();
        format!("cuda ({}, gpu {})", keeping_callers_context(|| context.name().unwrap_or_default()), context.ordinal())
    }

    /// # Safety
    /// `memory` must stay allocated, and in place, until the lock is dropped.
    pub unsafe fn lock(&self, memory: &mut [u8]) -> PageLock {
        // SAFETY: passed on to the caller.
        unsafe { PageLock::new(self.stream().context(), memory) }
    }

    /// Refuses an address that a kernel would fault on, which would end all CUDA work in the process.
    pub fn check_address(&self, address: u64) -> Result<()> {
        in_context(self.stream(), || self.device.check_address(address, Error::Destination))
    }

    /// Writes the tasks' entries one after another.
    ///
    /// Without a stream of the caller's, or for host memory, they are complete on return. With one, they are made after
    /// the work that is on it now, and before any that is queued on it later.
    ///
    /// # Safety
    /// A device output must have room for them on this GPU, and `callers_stream` must be a `CUstream`.
    pub unsafe fn run(&mut self, tasks: &[Task], output: Output, callers_stream: Option<*mut c_void>) -> Result<()> {
        let stream = self.device.stream.clone();
        in_context(&stream, || {
            for task in waves(tasks).flat_map(frames_of) {
                if let Location::Device(address) = task.lines.first.location {
                    self.device.check_address(address, |problem| FrameError::Address(problem).into())?;
                }
            }
            let other_stream = callers_stream.filter(|&callers| callers != stream.cu_stream().cast());
            // SAFETY: passed on to the caller.
            let is_busy = other_stream.map(|callers| unsafe { self.handover.place_on_callers(callers) }).transpose()?;
            self.awaits_handover = other_stream.is_some();
            let continues_on = callers_stream.filter(|_| matches!(output, Output::Device(_)));
            // Host memory has been read on return, so a kernel that read it would make us wait for the caller's work.
            let access =
                if is_busy == Some(true) && continues_on.is_some() { HostAccess::CopiedFirst } else { self.access };
            // SAFETY: passed on to the caller. The waits below keep host memory borrowed, even after an error.
            let queued = unsafe { self.queue(&access.locate_all(tasks), access, output) };
            let Some(callers) = continues_on else {
                self.uploader.note_idle();
                return queued.and(self.finished.wait_for(&stream));
            };
            let fenced = self.uploader.fence(&stream);
            let ordered = other_stream.map_or(Ok(()), |_| {
                // SAFETY: passed on to the caller.
                self.finished.place(&stream).and_then(|()| unsafe { self.finished.hold_up(callers) })
            });
            queued.and(fenced).and(ordered).and(self.uploader.wait_for_callers_memory())
        })
    }

    unsafe fn queue(&mut self, tasks: &[Task], access: HostAccess, mut output: Output) -> Result<()> {
        let (mut offset, mut waves) = (0, waves(tasks).peekable());
        while let Some(wave) = waves.next() {
            let bytes = wave.len() * wave[0].plan.target().bytes();
            let tensor = match output {
                Output::Host(_) => self.output.reserve_amply(&self.device.stream, bytes)?,
                Output::Device(address) => address + offset as u64,
            };
            // SAFETY: the buffer was just sized for the wave, or else the caller vouches for the output.
            unsafe { self.queue_wave(wave, access, tensor) }?;
            if waves.peek().is_some() {
                self.uploader.fence(&self.device.stream)?;
            }
            if let Output::Host(memory) = &mut output {
                // SAFETY: the wave was just made there, and `run` waits for the copies.
                unsafe { self.queue_download(wave, tensor, &mut memory[offset..]) }?;
            }
            offset += bytes;
        }
        Ok(())
    }

    /// # Safety
    /// `tensor` must have room for the wave, and frames on the device must be as they are described.
    unsafe fn queue_wave(&mut self, wave: &[Task], access: HostAccess, tensor: u64) -> Result<()> {
        let (stream, Task { plan, lines, is_padded, cutting }) = (self.device.stream.clone(), wave[0]);
        let is_staged = lines.first.location == Location::Ordinary;
        let between_bytes = wave.iter().map(|task| bytes_between_passes(task.plan)).sum();
        let between_passes = self.between_passes.reserve_amply(&stream, between_bytes)?;
        let map = self.loaded.map(wave)?;
        let at = |frames, tables: &DeviceBuffer| Addresses {
            tables: tables.address(),
            map,
            frames,
            between_passes,
            tensor,
            entries: wave.len(),
        };
        // The uploads have not waited for the caller's stream: only the kernels meet the caller's device memory.
        let mut await_handover = |uploader: &mut Uploader| {
            // This wave has been read by now, so the fence need not wait for the caller's work.
            if access == HostAccess::CopiedFirst {
                uploader.fence(&stream)?;
            }
            match std::mem::take(&mut self.awaits_handover) {
                // SAFETY: this is our own stream.
                true => unsafe { self.handover.hold_up(stream.cu_stream().cast()) },
                false => Ok(()),
            }
        };

        if cutting.is_none() {
            let LoadedProgram { staging, program, tables } = self.loaded.program(plan, is_staged)?;
            let frames = self.uploader.bring(&stream, access, staging, wave)?;
            // Four pixels a thread make fewer requests on the bus, however small the launch. A frame that was copied this
            // time gets the same kernel, or the driver would compile another in mid-stream.
            let is_across_bus = self.access == HostAccess::AcrossBus && !is_staged && lines.first.is_in_host_memory();
            let is_always_wide = is_across_bus && skips_lines(&wave[0]);
            let large_launch = if is_always_wide { 0 } else { self.large_launch };
            let mut launches = program.launches(at(frames, tables), plan.rows_to_write(is_padded), large_launch);
            await_handover(&mut self.uploader)?;
            // SAFETY: each buffer was just sized for this plan, and the caller vouches for the frames and the output.
            return launches.try_for_each(|launch| unsafe { self.device.launch(launch) });
        }
        let LoadedSheet { sheet, tables } = self.loaded.sheet(wave, is_staged)?;
        let frames = self.uploader.bring(&stream, access, &sheet.staging, frames_of(wave))?;
        let (jobs, launches) = sheet.launches(wave, at(frames, tables));
        let list = self.listed_jobs.overwrite(&stream, bytemuck::cast_slice(&jobs))?;
        await_handover(&mut self.uploader)?;
        let mut launches = launches.into_iter().map(|launch| Launch { argument: list + launch.argument, ..launch });
        // SAFETY: as above, and the jobs were just copied there.
        launches.try_for_each(|launch| unsafe { self.device.launch(launch) })
    }

    /// Copies what the tasks have written at `address` to the host.
    ///
    /// # Safety
    /// Their entries must lie there.
    #[cfg(feature = "ros")]
    pub unsafe fn download(&self, tasks: &[Task], address: u64, tensor: &mut [u8]) -> Result<()> {
        in_context(self.stream(), || {
            // SAFETY: passed on to the caller; the wait keeps the tensor borrowed, even after an error.
            let queued = unsafe { self.queue_download(tasks, address, tensor) };
            queued.and(self.finished.wait_for(self.stream()))
        })
    }

    unsafe fn queue_download(&self, tasks: &[Task], address: u64, tensor: &mut [u8]) -> Result<()> {
        for range in super::written_bytes(tasks) {
            // SAFETY: passed on to the caller.
            unsafe {
                result::memcpy_dtoh_async(
                    &mut tensor[range.clone()],
                    address + range.start as u64,
                    self.stream().cu_stream(),
                )
            }?;
        }
        Ok(())
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // Work on a caller's stream may still need the kernels and their tables.
        self.device.stream.synchronize().ok();
    }
}
