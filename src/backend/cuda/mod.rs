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
mod pinned;
pub(crate) mod program;
pub(crate) mod rectangles;
mod results;
mod schedule;
pub(crate) mod sheet;
pub(crate) mod staging;
mod upload;
pub(crate) mod waves;

use std::borrow::Cow;
use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::{CudaStream, result, sys};

use self::access::{HostAccess, skips_lines};
use self::context::in_context;
pub(crate) use self::context::{Tidy, keeping_callers_context};
use self::device::Device;
pub(crate) use self::device::load_driver;
use self::fence::{Fence, check_not_capturing};
use self::job::Job;
use self::loaded::{Loaded, LoadedProgram, LoadedSheet};
pub(crate) use self::memory::{DeviceBuffer, PageLock};
use self::program::{Addresses, Launch, bytes_between_passes};
pub use self::results::{Event, Gpu, GpuMemory};
use self::schedule::{Call, CallersStream, Pixels, Step};
use self::upload::Uploader;
use self::waves::{frames_of, waves};
use super::Task;
use crate::base::workers::Workers;
use crate::error::{Error, Result};
use crate::frame::{Frame, FrameError, Location};

/// Where a batch is written.
pub(crate) enum Output<'a> {
    Host(&'a mut [u8]),
    Device(u64),
}

/// The launches of a wave whose uploads have been queued.
enum Launches {
    /// Each has its job as its argument.
    Direct(Vec<Launch<Job>>),
    /// Each has the address of its list of jobs.
    Listed(Vec<Launch<u64>>),
}

pub(crate) struct Cuda {
    device: Device,
    uploader: Uploader,
    finished: Fence,
    /// Orders this back end's stream with a caller's, in either direction.
    handover: Fence,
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
                uploader: Uploader::new(&device.stream, threads),
                finished: Fence::new(&device.stream)?,
                handover: Fence::new(&device.stream)?,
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
    /// A device output must have room for them on this GPU, and `callers_stream` must be a `CUstream`. With
    /// `keeps_frames`, frames in pinned memory must stay until the entries are complete.
    pub unsafe fn run(
        &mut self,
        tasks: &[Task],
        output: Output,
        callers_stream: Option<*mut c_void>,
        keeps_frames: bool,
    ) -> Result<()> {
        let stream = self.device.stream.clone();
        in_context(&stream, || {
            for task in waves(tasks).flat_map(frames_of) {
                self.check_frame(task.lines.first.location)?;
            }
            // SAFETY: the caller vouches for the stream.
            let (order, access) = unsafe { (self.order_with(callers_stream)?, self.access_behind(callers_stream)) };
            let located = access.locate_all(tasks);
            let waves: Vec<_> = waves(&located).collect();
            let is_gathered = |task: &Task| task.lines.first.location == Location::Ordinary;
            let is_borrowed = |(given, located): (&Task, &Task)| {
                let is_kept = keeps_frames && given.lines.first.location == Location::Pinned;
                located.lines.first.is_in_host_memory() && !is_gathered(located) && !is_kept
            };
            let call = Call {
                waves: waves
                    .iter()
                    .map(|it| if is_gathered(&it[0]) { Pixels::Gathered } else { Pixels::ReadByGpu })
                    .collect(),
                stream: order,
                is_output_on_host: matches!(output, Output::Host(_)),
                reads_borrowed_memory: tasks.iter().zip(&located).any(is_borrowed),
            };
            // SAFETY: the caller vouches for the output and the stream.
            let queued = unsafe { self.follow(&call.steps(), &waves, output, callers_stream.unwrap_or_default()) };
            if queued.is_err() {
                // What has been queued may still read or write memory that is only borrowed.
                self.finish()?;
            }
            queued
        })
    }

    fn check_frame(&self, location: Location) -> Result<()> {
        let Location::Device(address) = location else { return Ok(()) };
        self.device.check_address(address, |problem| FrameError::Address(problem).into())
    }

    /// # Safety
    /// `callers_stream` must be a `CUstream`.
    unsafe fn order_with(&self, callers_stream: Option<*mut c_void>) -> Result<CallersStream> {
        match callers_stream {
            None => Ok(CallersStream::None),
            Some(stream) if stream == self.stream().cu_stream().cast() => Ok(CallersStream::Ours),
            // SAFETY: passed on to the caller.
            Some(stream) => unsafe { check_not_capturing(stream) }.map(|()| CallersStream::Other),
        }
    }

    /// A kernel that read an ordinary frame in place would make the call wait for a busy stream, so that is gathered.
    ///
    /// # Safety
    /// `callers_stream` must be a `CUstream`.
    unsafe fn access_behind(&self, callers_stream: Option<*mut c_void>) -> HostAccess {
        // SAFETY: passed on to the caller.
        let is_busy = |stream: *mut c_void| unsafe { sys::cuStreamQuery(stream.cast()) }.result().is_err();
        match self.access {
            HostAccess::Everything if callers_stream.is_some_and(is_busy) => HostAccess::PageLocked,
            access => access,
        }
    }

    /// # Safety
    /// The output must have room for the waves. If a step needs `callers_stream`, that must be a `CUstream`.
    unsafe fn follow(
        &mut self,
        steps: &[Step],
        waves: &[&[Task]],
        mut output: Output,
        callers_stream: *mut c_void,
    ) -> Result<()> {
        let stream = self.device.stream.clone();
        let bytes_of = |wave: &&[Task]| wave.len() * wave[0].plan.target().bytes();
        // These are the present wave's: its place in the output, where it is made, and its launches.
        let (mut place, mut tensor, mut launches) = (0..0, 0, Launches::Direct(Vec::new()));
        for &step in steps {
            match step {
                Step::Upload(wave) => {
                    place = place.end..place.end + bytes_of(&waves[wave]);
                    tensor = match output {
                        Output::Host(_) => self.output.reserve_amply(&stream, place.len())?,
                        Output::Device(address) => address + place.start as u64,
                    };
                    launches = self.upload(waves[wave], tensor)?;
                }
                // SAFETY: each buffer was sized for this wave, and the caller vouches for the frames and the output.
                Step::Launch(_) => unsafe { self.launch(&mut launches) }?,
                Step::Download(wave) => {
                    let Output::Host(memory) = &mut output else { unreachable!("only such a call has this step") };
                    // SAFETY: the wave was just made there, and `Finish` follows.
                    unsafe { self.queue_download(waves[wave], tensor, &mut memory[place.clone()]) }?;
                }
                Step::FenceStaging => self.uploader.pinned.fence()?,
                // SAFETY: the caller vouches for its stream.
                Step::WaitForCaller => unsafe { self.wait_for_caller(callers_stream) }?,
                Step::HoldUpCaller => {
                    self.handover.place(&stream)?;
                    // SAFETY: the caller vouches for its stream.
                    unsafe { self.handover.hold_up(callers_stream) }?;
                }
                Step::Finish => self.finish()?,
            }
        }
        Ok(())
    }

    /// # Safety
    /// `callers_stream` must be a `CUstream`.
    unsafe fn wait_for_caller(&self, callers_stream: *mut c_void) -> Result<()> {
        // SAFETY: the caller vouches for its stream, and ours is alive.
        unsafe {
            self.handover.place_on_callers(callers_stream)?;
            self.handover.hold_up(self.stream().cu_stream().cast())
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.finished.wait_for(&self.device.stream)?;
        self.uploader.pinned.free_all();
        Ok(())
    }

    /// Queues the uploads of a wave's tables and frames. Its launches will write at `tensor`.
    fn upload(&mut self, wave: &[Task], tensor: u64) -> Result<Launches> {
        let (stream, Task { plan, lines, is_padded, cutting }) = (self.device.stream.clone(), wave[0]);
        let is_staged = lines.first.location == Location::Ordinary;
        let between_bytes = wave.iter().map(|task| bytes_between_passes(task.plan)).sum();
        let between_passes = self.between_passes.reserve_amply(&stream, between_bytes)?;
        let map = self.loaded.map(&mut self.uploader.pinned, wave)?;
        let at = |frames, tables: &DeviceBuffer| Addresses {
            tables: tables.address(),
            map,
            frames,
            between_passes,
            tensor,
            entries: wave.len(),
        };

        if cutting.is_none() {
            let LoadedProgram { staging, program, tables } =
                self.loaded.program(&mut self.uploader.pinned, plan, is_staged)?;
            let frames = self.uploader.bring(&stream, self.access, staging, wave)?;
            // Four pixels a thread make fewer requests on the bus, however small the launch.
            let is_across_bus = self.access == HostAccess::AcrossBus && !is_staged && lines.first.is_in_host_memory();
            let large_launch = if is_across_bus && skips_lines(&wave[0]) { 0 } else { self.large_launch };
            let launches = program.launches(at(frames, tables), plan.rows_to_write(is_padded), large_launch);
            return Ok(Launches::Direct(launches.collect()));
        }
        let LoadedSheet { sheet, tables } = self.loaded.sheet(&mut self.uploader.pinned, wave, is_staged)?;
        let frames = self.uploader.bring(&stream, self.access, &sheet.staging, frames_of(wave))?;
        let (jobs, mut launches) = sheet.launches(wave, at(frames, tables));
        let list = self.listed_jobs.overwrite(&stream, &mut self.uploader.pinned, bytemuck::cast_slice(&jobs))?;
        launches.iter_mut().for_each(|launch| launch.argument += list);
        Ok(Launches::Listed(launches))
    }

    /// # Safety
    /// Every address in the launches must be valid until the stream has run them.
    unsafe fn launch(&mut self, launches: &mut Launches) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            match launches {
                Launches::Direct(all) => all.drain(..).try_for_each(|launch| self.device.launch(launch)),
                Launches::Listed(all) => all.drain(..).try_for_each(|launch| self.device.launch(launch)),
            }
        }
    }

    /// The frame's first plane, once the work on the caller's stream and on ours is done.
    ///
    /// # Safety
    /// A frame on the device must be as it is described, and `callers_stream` must be a `CUstream`.
    pub unsafe fn samples_on_host<'a>(
        &mut self,
        frame: &Frame<'a>,
        callers_stream: Option<*mut c_void>,
    ) -> Result<Cow<'a, [u8]>> {
        let stream = self.device.stream.clone();
        in_context(&stream, || {
            self.check_frame(frame.first.location)?;
            // SAFETY: the caller vouches for its stream.
            unsafe {
                if self.order_with(callers_stream)? == CallersStream::Other {
                    self.wait_for_caller(callers_stream.unwrap_or_default())?;
                }
            }
            let Location::Device(address) = frame.first.location else {
                return self.finish().map(|()| frame.first.data.into());
            };
            let mut copy = vec![0; frame.format.extents().0.bytes(frame.first.step)];
            // SAFETY: the caller vouches for the frame, and the wait keeps the copy alive.
            let queued = unsafe { result::memcpy_dtoh_async(&mut copy, address, stream.cu_stream()) };
            self.finish()?;
            queued?;
            Ok(copy.into())
        })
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

    /// # Safety
    /// The tasks' entries must lie at `address`, and `tensor` must stay until the stream has copied them.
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
