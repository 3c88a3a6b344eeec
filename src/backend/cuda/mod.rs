//! The CUDA back end: uploads only the rows that are read, runs one fused kernel, and downloads only
//! the rows that changed.

pub(crate) mod access;
mod cache;
mod context;
mod device;
mod exported;
mod fence;
pub(crate) mod groups;
pub(crate) mod job;
pub(crate) mod jpeg;
pub(crate) mod kernel;
pub(crate) mod launch;
mod memory;
mod pinned;
mod pool;
pub(crate) mod program;
pub(crate) mod rectangles;
mod schedule;
pub(crate) mod staging;
pub(crate) mod tables;
mod upload;

use std::borrow::Cow;
use std::sync::Arc;

use cudarc::driver::{CudaStream, result};

use self::access::{HostAccess, skips_lines};
use self::cache::{DeviceCache, LoadedProgram};
pub(crate) use self::context::{ContextGuard, SharedStream, in_context, keeping_callers_context};
use self::device::Device;
pub(crate) use self::device::load_driver;
pub use self::exported::{Event, Gpu, GpuMemory};
pub(crate) use self::fence::Fence;
pub use self::fence::Stream;
use self::groups::{bytes_made_together, frames_of, launch_groups};
use self::launch::Launch;
pub(crate) use self::memory::{DeviceBuffer, PageLock};
pub(crate) use self::pool::{Pool, PooledMemory};
use self::program::{Addresses, bytes_between_passes};
use self::schedule::{Call, CallersStream, Step};
use self::upload::Uploader;
use super::Task;
use crate::base::workers::Workers;
use crate::error::{Error, Result};
use crate::frame::{Frame, FrameError, Location};

/// Where a batch is written.
#[derive(Debug)]
pub(crate) enum Output<'a> {
    Host(&'a mut [u8]),
    Device { address: u64, bytes: usize },
}

pub(crate) struct Cuda {
    device: Device,
    uploader: Uploader,
    finished: Fence,
    /// Orders this back end's stream with a caller's, in either direction.
    handover: Fence,
    cache: DeviceCache,
    /// The jobs of a launch, or the offsets of a frame's probes.
    job_list: DeviceBuffer,
    between_passes: DeviceBuffer,
    /// Where a tensor is made on its way to the host.
    output: DeviceBuffer,
    /// A launch of this many pixels or more gives each thread four.
    pub large_launch: u64,
    pub access: HostAccess,
}

/// Work on the stream may use memory that is only borrowed. So if an error or a panic ends a call before its schedule
/// has placed the last fence, this waits for the stream.
struct QueuedWork<'a> {
    cuda: &'a mut Cuda,
    is_ordered: bool,
}

impl Drop for QueuedWork<'_> {
    fn drop(&mut self) {
        if !self.is_ordered {
            // If the wait fails too, the GPU has failed and uses nothing more.
            self.cuda.finish().ok();
        }
    }
}

impl Cuda {
    pub fn new(index: u32, threads: usize) -> Result<ContextGuard<Self>> {
        // A build without kernels says so before the driver is looked for.
        device::compiled_modules()?;
        load_driver()?;
        keeping_callers_context(|| {
            let device = Device::open(index)?;
            Ok(ContextGuard::new(Self {
                uploader: Uploader::new(&device.stream, threads),
                finished: Fence::new(&device.stream)?,
                handover: Fence::new(&device.stream)?,
                cache: DeviceCache::default(),
                job_list: DeviceBuffer::default(),
                between_passes: DeviceBuffer::default(),
                output: DeviceBuffer::default(),
                large_launch: launch::LARGE_LAUNCH,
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

    /// Refuses an address that a kernel would fault on, which would end all CUDA work in the process.
    pub fn check_address(&self, address: u64) -> Result<()> {
        in_context(self.stream(), || self.device.allocation_at(address).map(drop).map_err(Error::Destination))
    }

    fn check_frames(&self, locations: impl IntoIterator<Item = Location>) -> Result<()> {
        // The frames of a batch mostly lie in one allocation, and then the driver is asked only once.
        let mut checked = 0..0;
        for location in locations {
            if let Location::Device(address) | Location::Jpeg(address) = location
                && !checked.contains(&address)
            {
                checked = self.device.allocation_at(address).map_err(FrameError::Address)?;
            }
        }
        Ok(())
    }

    /// Makes all our later work wait for the work that is on this stream now.
    pub fn follow(&self, callers_stream: Stream) -> Result<()> {
        in_context(self.stream(), || match self.classify(Some(callers_stream))? {
            CallersStream::Other(stream) if stream.is_busy() => stream.delay(self.stream(), &self.handover),
            _ => Ok(()),
        })
    }

    /// Writes the tasks' entries.
    ///
    /// Without a stream of the caller's, or for host memory, they are complete on return. With one, they are made after
    /// the work that is on it now, and before any that is queued on it later.
    ///
    /// # Safety
    /// - A device output must have room for the entries, on this GPU.
    /// - With `keeps_frames`, frames in pinned memory must stay until the entries are complete.
    pub unsafe fn run(
        &mut self,
        tasks: &[Task],
        output: Output,
        callers_stream: Option<Stream>,
        keeps_frames: bool,
    ) -> Result<()> {
        in_context(&self.stream().clone(), || {
            self.check_frames(launch_groups(tasks).flat_map(frames_of).map(|task| task.lines.first.location))?;
            let stream = self.classify(callers_stream)?;
            if callers_stream.is_some() {
                tasks.iter().filter_map(|task| task.lines.pooled).for_each(|memory| memory.note_reader(self.stream()));
            }
            let mut access = self.access;
            // A kernel that read an ordinary frame in place would make the call wait for a busy stream.
            if access == HostAccess::Everything && callers_stream.is_some_and(Stream::is_busy) {
                access = HostAccess::PageLocked;
            }
            let located = access.locate_all(tasks);
            let groups: Vec<_> = launch_groups(&located).collect();
            let is_borrowed = |(given, located): (&Task, &Task)| {
                let is_kept = keeps_frames && given.lines.first.location == Location::Pinned;
                located.has_host_memory() && !located.is_staged() && !is_kept
            };
            let call = Call {
                groups: groups.len(),
                is_first_staged: located.first().is_some_and(Task::is_staged),
                stream,
                is_output_on_host: matches!(output, Output::Host(_)),
                reads_borrowed_memory: tasks.iter().zip(&located).any(is_borrowed),
            };
            let mut guard = QueuedWork { cuda: self, is_ordered: false };
            // SAFETY: the caller gives an output with room, and the steps or the guard wait for what is only borrowed.
            unsafe { guard.cuda.execute(&call.steps(), &groups, output) }?;
            guard.is_ordered = true;
            Ok(())
        })
    }

    fn classify(&self, callers_stream: Option<Stream>) -> Result<CallersStream<Stream>> {
        let Some(stream) = callers_stream else { return Ok(CallersStream::None) };
        if stream.is(self.stream()) {
            return Ok(CallersStream::Ours);
        }
        stream.check_not_capturing()?;
        Ok(CallersStream::Other(stream))
    }

    /// # Safety
    /// - The output must have room for the groups' entries.
    /// - The output and the frames that the GPU reads must stay until the stream has done the work.
    unsafe fn execute(&mut self, steps: &[Step<Stream>], groups: &[&[Task]], mut output: Output) -> Result<()> {
        let stream = self.stream().clone();
        // The address that the tensor starts at, or would if all of it were made where the present group is.
        let mut origin = 0;
        let mut launches = Vec::new();
        for &step in steps {
            match step {
                Step::Upload(index) => {
                    let group = groups[index];
                    origin = match &output {
                        Output::Host(memory) => {
                            let made = bytes_made_together(group, memory.len());
                            self.output.grow_to(&stream, made.len())?.wrapping_sub(made.start as u64)
                        }
                        Output::Device { address, .. } => *address,
                    };
                    launches = self.upload(group, origin.wrapping_add(group[0].position.start as u64))?;
                }
                Step::Launch(_) => {
                    for launch in &launches {
                        // SAFETY: our buffers were sized for this group, and the caller keeps its frames and output.
                        unsafe { self.device.launch(launch, self.job_list.address()) }?;
                    }
                }
                Step::Download(index) => {
                    let Output::Host(memory) = &mut output else { unreachable!("only such a call has this step") };
                    // SAFETY: the group was just made there, and `Finish` follows.
                    unsafe { self.queue_download(groups[index], origin, memory) }?;
                }
                Step::FenceStaging => self.uploader.pinned.fence()?,
                Step::WaitForCaller(callers_stream) => callers_stream.delay(&stream, &self.handover)?,
                Step::MakeCallerWait(callers_stream) => {
                    self.handover.record(&stream)?;
                    callers_stream.wait_for(&self.handover)?;
                }
                Step::Finish => self.finish()?,
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.finished.wait_for(&self.device.stream)?;
        self.uploader.pinned.free_all();
        Ok(())
    }

    /// Queues the uploads of a group's tables and frames, and returns the launches that will write it at `tensor`.
    fn upload(&mut self, group: &[Task], tensor: u64) -> Result<Vec<Launch>> {
        let between_bytes = group.iter().map(|task| bytes_between_passes(task.plan)).sum();
        let between_passes = self.between_passes.grow_to(&self.device.stream, between_bytes)?;
        let map = self.cache.map(&mut self.uploader.pinned, group)?;
        let LoadedProgram { program, tables, .. } =
            self.cache.program(&self.device, &mut self.uploader.pinned, group)?;
        let frames = self.uploader.upload(self.access, &program.staging, frames_of(group))?;
        let at = Addresses { tables: tables.address(), map, frames, between_passes, tensor, entries: group.len() };

        let first = &group[0];
        if first.is_region() {
            let (jobs, launches) = launch::for_regions(program, group, at);
            self.uploader.pinned.upload(bytemuck::cast_slice(&jobs), &mut self.job_list, 0)?;
            return Ok(launches);
        }
        // Four pixels a thread make fewer requests on the bus, however small the launch.
        let is_across_bus = self.access == HostAccess::AcrossBus && !first.is_staged() && first.has_host_memory();
        let large_launch = if is_across_bus && skips_lines(first) { 0 } else { self.large_launch };
        Ok(launch::for_frames(program, first, at, large_launch))
    }

    /// Makes our stream wait for the work on the caller's, which may be writing the frame.
    fn wait_for_frame(&mut self, frame: &Frame, callers_stream: Option<Stream>) -> Result<()> {
        self.check_frames([frame.first.location])?;
        match self.classify(callers_stream)? {
            CallersStream::Other(stream) => stream.delay(self.stream(), &self.handover),
            _ => Ok(()),
        }
    }

    /// The bytes of a frame with one plane, wherever it is, once the work on the caller's stream and on ours is done.
    pub fn frame_bytes<'a>(&mut self, frame: &Frame<'a>, callers_stream: Option<Stream>) -> Result<Cow<'a, [u8]>> {
        in_context(&self.stream().clone(), || {
            self.wait_for_frame(frame, callers_stream)?;
            let Location::Device(address) = frame.first.location else {
                self.finish()?;
                return Ok(Cow::Borrowed(frame.first.data));
            };
            let mut copy = vec![0_u8; frame.format.extents().0.bytes(frame.first.step)];
            // SAFETY: these are the frame's bytes, for which `Plane::on_device` vouches. The wait below keeps the copy.
            let queued = unsafe { result::memcpy_dtoh_async(&mut copy, address, self.stream().cu_stream()) };
            self.finish()?;
            queued?;
            Ok(Cow::Owned(copy))
        })
    }

    /// As [`Frame::fetch_samples`] wherever the frame is, once the work on the caller's stream and on ours is done.
    pub fn fetch_samples(&mut self, frame: &Frame, offsets: &mut [u64], callers_stream: Option<Stream>) -> Result<()> {
        in_context(&self.stream().clone(), || {
            self.wait_for_frame(frame, callers_stream)?;
            let Location::Device(address) = frame.first.location else {
                self.finish()?;
                frame.fetch_samples(offsets);
                return Ok(());
            };
            let mut queue = || -> Result<()> {
                self.uploader.pinned.upload(bytemuck::cast_slice(offsets), &mut self.job_list, 0)?;
                let (list, bytes) = (self.job_list.address(), frame.format.encoding.sample_bytes());
                // SAFETY: the offsets lie within the frame, for which `Plane::on_device` vouches. The wait below keeps them.
                unsafe {
                    self.device.probe(address, list, offsets.len() as u32, bytes)?;
                    Ok(result::memcpy_dtoh_async(offsets, list, self.device.stream.cu_stream())?)
                }
            };
            let queued = queue();
            self.finish()?;
            queued
        })
    }

    /// Copies what the tasks have written at `address` to the host.
    ///
    /// # Safety
    /// Their entries must lie at `address`, on this GPU.
    pub unsafe fn download(&self, tasks: &[Task], address: u64, tensor: &mut [u8]) -> Result<()> {
        in_context(self.stream(), || {
            // SAFETY: the entries lie there, and the wait keeps the tensor borrowed, even after an error.
            let queued = unsafe { self.queue_download(tasks, address, tensor) };
            let waited = self.finished.wait_for(self.stream());
            queued?;
            waited
        })
    }

    /// # Safety
    /// - The tasks' entries must lie at their positions from `address`, on this GPU.
    /// - `tensor` must stay until the stream has copied them.
    unsafe fn queue_download(&self, tasks: &[Task], address: u64, tensor: &mut [u8]) -> Result<()> {
        for range in super::written_bytes(tasks) {
            let from = address.wrapping_add(range.start as u64);
            // SAFETY: the range lies within the entries, and the caller keeps the tensor.
            unsafe { result::memcpy_dtoh_async(&mut tensor[range], from, self.stream().cu_stream()) }?;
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
