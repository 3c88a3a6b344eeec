//! The CUDA back end: uploads only the rows that are read, runs one fused kernel, and downloads only
//! the rows that changed.

mod context;
mod device;
pub(crate) mod job;
pub(crate) mod kernel;
mod memory;
pub(crate) mod program;
pub(crate) mod staging;
mod upload;

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::{CudaStream, result};

pub(crate) use self::context::{Tidy, keeping_callers_context};
pub(crate) use self::device::load_driver;
use self::device::{Device, Fence};
pub(crate) use self::memory::{DeviceBuffer, PageLock};
use self::program::{Addresses, FrameAddresses, Program};
use self::staging::Staging;
use self::upload::Uploader;
use super::workers::Workers;
use super::{PerPlan, Task};
use crate::error::{Error, Result};
use crate::frame::{FrameError, Location};
use crate::plan::Plan;

/// A batch is staged about this much at a time, which bounds the pinned memory.
const WAVE_BYTES: usize = 32 << 20;

/// Where a batch is written.
pub(crate) enum Output<'a> {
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
    /// Orders this back end's stream with a caller's, in either direction.
    handover: Fence,
    for_staged_frames: PerPlan<(Staging, Loaded)>,
    for_whole_frames: PerPlan<Loaded>,
    between_passes: DeviceBuffer,
    /// Where a tensor is made on its way to the host.
    output: DeviceBuffer,
    /// A launch of this many pixels or more gives each thread four.
    pub large_launch: u64,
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
                for_staged_frames: PerPlan::new(),
                for_whole_frames: PerPlan::new(),
                between_passes: DeviceBuffer::default(),
                output: DeviceBuffer::default(),
                large_launch: program::LARGE_LAUNCH,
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
        self.in_context(|cuda| cuda.device.check_address(address, Error::Destination))
    }

    fn in_context<T>(&self, action: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        keeping_callers_context(|| {
            self.stream().context().bind_to_thread().map_err(Into::into).and_then(|()| action(self))
        })
    }

    /// Writes the tasks' entries one after another.
    ///
    /// Without a stream of the caller's, or for host memory, they are complete on return. With one, they are made after
    /// the work that is on it now, and before any that is queued on it later.
    ///
    /// # Safety
    /// A device output must have room for them on this GPU, and `callers_stream` must be a `CUstream`.
    pub unsafe fn run(&mut self, tasks: &[Task], output: Output, callers_stream: Option<*mut c_void>) -> Result<()> {
        keeping_callers_context(|| {
            let stream = self.device.stream.clone();
            stream.context().bind_to_thread()?;
            for task in tasks {
                if let Location::Device(address) = task.lines.first.location {
                    self.device.check_address(address, |problem| FrameError::Address(problem).into())?;
                }
            }
            let other_stream = callers_stream.filter(|&callers| callers != stream.cu_stream().cast());
            if let Some(callers) = other_stream {
                // SAFETY: passed on to the caller.
                unsafe { self.handover.place_on_callers(callers) }?;
            }
            let continues_on = callers_stream.filter(|_| matches!(output, Output::Device(_)));
            // SAFETY: passed on to the caller. The waits below keep host memory borrowed, even after an error.
            let queued = unsafe { self.queue(tasks, output, other_stream.is_some()) };
            if continues_on.is_some() && other_stream.is_none() {
                return queued.and(self.uploader.wait_for_callers_memory());
            }
            let ordered = self.finished.place(&stream).and_then(|()| match continues_on {
                // SAFETY: passed on to the caller.
                Some(callers) => self.uploader.wait_for_callers_memory().and(unsafe { self.finished.hold_up(callers) }),
                None => self.finished.wait(),
            });
            queued.and(ordered)
        })
    }

    unsafe fn queue(&mut self, tasks: &[Task], mut output: Output, mut awaits_handover: bool) -> Result<()> {
        let stream = self.device.stream.clone();
        let mut offset = 0;
        for wave in tasks.chunk_by(can_share_launch).flat_map(waves) {
            let Task { plan, lines, is_padded } = wave[0];
            let (frames, loaded) = if lines.first.location == Location::Ordinary {
                let (staging, loaded) = self.for_staged_frames.get_or_make(plan, || {
                    let staging = Staging::new(plan.reading_pass());
                    Loaded::new(&stream, plan, Some(&staging)).map(|loaded| (staging, loaded))
                })?;
                (self.uploader.stage(&stream, staging, wave)?, loaded)
            } else {
                let frames = match lines.first.location {
                    Location::Pinned => self.uploader.copy_whole(&stream, &wave[0])?,
                    _ => FrameAddresses::on_device(&lines, wave.get(1).map(|next| &next.lines)),
                };
                (frames, self.for_whole_frames.get_or_make(plan, || Loaded::new(&stream, plan, None))?)
            };
            // The upload has not waited for the caller's stream: only the kernel meets the caller's device memory.
            if std::mem::take(&mut awaits_handover) {
                // SAFETY: this is our own stream.
                unsafe { self.handover.hold_up(stream.cu_stream().cast()) }?;
            }
            let bytes = wave.len() * plan.last.target.bytes();
            let addresses = Addresses {
                tables: loaded.tables.address(),
                frames,
                between_passes: self.between_passes.reserve(&stream, wave.len() * plan.bytes_between_passes())?,
                tensor: match output {
                    Output::Host(_) => self.output.reserve(&stream, bytes)?,
                    Output::Device(address) => address + offset as u64,
                },
                entries: wave.len(),
            };
            for launch in loaded.program.launches(&addresses, plan.rows_to_write(is_padded), self.large_launch) {
                // SAFETY: each buffer was just sized for this plan, and the caller vouches for the frames and the output.
                unsafe { self.device.launch(launch) }?;
            }
            if let Output::Host(tensor) = &mut output {
                // SAFETY: the wave was just made there, and `run` waits for the copies.
                unsafe { self.queue_download(wave, addresses.tensor, &mut tensor[offset..]) }?;
            }
            offset += bytes;
        }
        Ok(())
    }

    /// Copies what the tasks have written at `address` to the host.
    ///
    /// # Safety
    /// Their entries must lie there.
    #[cfg(feature = "ros")]
    pub unsafe fn download(&self, tasks: &[Task], address: u64, tensor: &mut [u8]) -> Result<()> {
        self.in_context(|cuda| {
            // SAFETY: passed on to the caller; the wait keeps the tensor borrowed, even after an error.
            let queued = unsafe { cuda.queue_download(tasks, address, tensor) };
            queued.and(cuda.finished.place(cuda.stream()).and_then(|()| cuda.finished.wait()))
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

fn can_share_launch(a: &Task, b: &Task) -> bool {
    let steps = |task: &Task| (task.lines.first.step, task.lines.chroma.map(|(_, plane)| plane.step));
    let is_laid_out_alike = match (a.lines.first.location, b.lines.first.location) {
        (Location::Ordinary, Location::Ordinary) => true,
        (Location::Device(_), Location::Device(_)) => {
            let chroma_offset = |task: &Task| FrameAddresses::on_device(&task.lines, None).chroma_offset;
            steps(a) == steps(b) && chroma_offset(a) == chroma_offset(b)
        }
        _ => false,
    };
    Arc::ptr_eq(a.plan, b.plan) && a.is_padded == b.is_padded && is_laid_out_alike
}

/// Cuts tasks that are alike into those that one launch serves.
fn waves<'a, 'b>(mut alike: &'a [Task<'b>]) -> impl Iterator<Item = &'a [Task<'b>]> {
    std::iter::from_fn(move || {
        let first = alike.first()?;
        let count = if first.lines.first.is_on_device() {
            // A launch finds its frames at equal distances.
            let stride = |pair: &[Task]| FrameAddresses::on_device(&pair[0].lines, Some(&pair[1].lines)).stride;
            1 + alike.windows(2).take_while(|pair| stride(pair) == stride(alike)).count()
        } else {
            (WAVE_BYTES / first.plan.reading_pass().source.bytes().max(1)).clamp(1, alike.len())
        };
        alike.split_off(..count)
    })
}
