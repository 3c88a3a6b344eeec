//! The long-lived object that owns a back end, its scratch memory and its plans.

mod batch;
mod cache;
mod decoder;
mod destination;
mod entry;
#[cfg(feature = "cuda")]
mod gpu;
#[cfg(feature = "cuda")]
mod gpu_decoder;
mod maps;
mod planner;
mod restore;

use std::borrow::Cow;

use fearless_simd::Level;

pub use self::batch::{Batch, BatchPlan};
use self::cache::Cache;
pub use self::decoder::{Decoded, Decoder};
use self::destination::Place;
pub use self::destination::{Destination, Stream};
pub use self::entry::Entry;
pub(crate) use self::entry::Part;
#[cfg(feature = "cuda")]
pub use self::gpu::{DeviceFrames, DeviceTensor};
pub(crate) use self::planner::{Planner, naming_camera};
pub use self::restore::{ImageEncoding, ImageOptions};
use crate::backend::Task;
use crate::backend::cpu::Cpu;
#[cfg(feature = "cuda")]
use crate::backend::cuda::{Cuda, Output, Tidy};
use crate::base::memory::Buffer;
use crate::base::workers::Workers;
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::params::{Parameters, choice, parameters};
use crate::recipe::Recipe;
use crate::tensor::{Padding, Tensor};

choice! {
    /// What does the work. Every choice gives the same bits.
    Backend {
        /// The GPU if it works, or else the CPU, with a warning that gives the reason.
        Auto = "auto",
        /// The GPU, or an error.
        Cuda = "cuda",
        /// The CPU.
        Cpu = "cpu",
    }
}

parameters! {
    /// Where an [`Engine`] runs.
    pub struct EngineOptions {
        /// What does the work. `auto` takes the GPU if it works, and says why if not.
        fixed backend: Backend = Backend::Auto;
        /// The GPU's index, as CUDA counts them.
        fixed gpu: u32 = 0, 0..=255;
        /// CPU threads. 0 means one for the CPU back end, up to four to feed the GPU, and one for each compressed camera.
        fixed threads: u32 = 0, 0..=256;
    }
}

enum Executor {
    Cpu(Cpu),
    #[cfg(feature = "cuda")]
    Cuda(Box<Tidy<Cuda>>),
}

/// Turns frames into tensors, and tensors back into images.
///
/// It takes every frame at its word. A [`Session`](crate::Session) also refuses those that would give a useless tensor.
pub struct Engine {
    executor: Executor,
    cache: Cache,
    decoder: Decoder,
}

impl Engine {
    /// Starts a back end. A GPU must first reproduce the CPU's result on a small frame.
    pub fn new(options: &EngineOptions) -> Result<Self> {
        Self::start(options, |_| true)
    }

    /// Like [`new`](Self::new), except that `auto` does not give up on a GPU that may soon be free.
    ///
    /// # Errors
    /// As `new`, and [`Error::GpuBusy`] with `auto` too.
    pub fn unless_gpu_is_busy(options: &EngineOptions) -> Result<Self> {
        Self::start(options, |reason| !matches!(reason, Error::GpuBusy(_)))
    }

    fn start(options: &EngineOptions, is_reason_for_cpu: fn(&Error) -> bool) -> Result<Self> {
        options.check_ranges()?;
        let cpu = || Self::on_cpu(options.threads.max(1) as usize, Level::new());
        match options.backend {
            Backend::Cpu => Ok(cpu()),
            Backend::Cuda => Self::on_gpu(options),
            Backend::Auto => match Self::on_gpu(options) {
                Err(reason) if is_reason_for_cpu(&reason) => {
                    log::warn!("using the CPU, because {reason}");
                    Ok(cpu())
                }
                result => result,
            },
        }
    }

    pub(crate) fn on_cpu(threads: usize, level: Level) -> Self {
        Self { executor: Executor::Cpu(Cpu::new(threads, level)), cache: Cache::default(), decoder: Decoder::default() }
    }

    #[cfg(not(feature = "cuda"))]
    fn on_gpu(_: &EngineOptions) -> Result<Self> {
        Err(Error::NoGpu("this build leaves out the Cargo feature `cuda`".into()))
    }

    /// The back end in use: never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        match self.executor {
            Executor::Cpu(_) => Backend::Cpu,
            #[cfg(feature = "cuda")]
            Executor::Cuda(_) => Backend::Cuda,
        }
    }

    /// What makes frames of JPEGs and PNGs for this engine.
    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// Turns `entries` into `tensor`: [`plan`](Self::plan), then [`run`](Self::run).
    pub fn convert<'a, B: Buffer>(
        &mut self,
        recipe: &Recipe,
        entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
        tensor: &mut Tensor<B>,
    ) -> Result<()> {
        let batch = self.plan(recipe, entries)?;
        self.run(&batch, tensor)
    }

    /// Decides a batch's geometry, and touches no pixels.
    ///
    /// The frames may differ in size, encoding and place, as long as their entries have one shape.
    pub fn plan<'a>(
        &mut self,
        recipe: &Recipe,
        entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    ) -> Result<Batch<'a>> {
        match <[Batch; 1]>::try_from(self.plan_batches(recipe, entries)?) {
            Ok([only]) => Ok(only),
            Err(several) => Err(Error::SeveralBatches(several.len())),
        }
    }

    /// Like [`plan`](Self::plan), for entries that the recipe's `batch_size` may split into several batches.
    pub fn plan_batches<'a>(
        &mut self,
        recipe: &Recipe,
        entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    ) -> Result<Vec<Batch<'a>>> {
        let entries: Vec<Entry> = entries.into_iter().map(Into::into).collect();
        if entries.iter().all(|entry| entry.frame.is_none()) {
            return Err(Error::BatchSize(0));
        }
        let mut planner = Planner::new(recipe, &entries)?;
        for (place, entry) in entries.iter().enumerate() {
            if let Err(cause) = planner.add(self, place, entry) {
                return planner.abandon(self, naming_camera(recipe, entry, place, cause));
            }
        }
        planner.finish(self)
    }

    /// Writes a batch into `tensor`, which is resized as needed.
    pub fn run<B: Buffer>(&mut self, batch: &Batch, tensor: &mut Tensor<B>) -> Result<()> {
        tensor.resize(batch.info().bytes())?;
        self.run_within(batch, tensor)
    }

    /// Writes a batch at the start of the buffer that `tensor` has, which must be long enough.
    pub(crate) fn run_within<B: Buffer>(&mut self, batch: &Batch, tensor: &mut Tensor<B>) -> Result<()> {
        let (data, padding) = self.prepare(batch, tensor);
        batch.write(padding, |tasks| self.execute(tasks, Destination::host(data)))
    }

    /// Writes a batch into memory of the caller's, on the host or the GPU.
    ///
    /// The caller's current CUDA context is as it was afterwards, as after every other call.
    pub fn run_into(&mut self, batch: &Batch, mut destination: Destination) -> Result<()> {
        if batch.info().bytes() == 0 {
            return Ok(());
        }
        destination.check(batch.info())?;
        match destination.place {
            Place::Host(memory) => destination.place = Place::Host(&mut memory[..batch.info().bytes()]),
            #[cfg(feature = "cuda")]
            Place::Device { address, .. } => self.cuda()?.check_address(address)?,
            #[cfg(not(feature = "cuda"))]
            Place::Device { .. } => {}
        }
        batch.write(&mut Padding::default(), |tasks| self.execute(tasks, destination))
    }

    /// Fills `tensor` with a batch that has already been run into `made`.
    pub(crate) fn copy<B: Buffer>(&self, batch: &Batch, made: &[u8], tensor: &mut Tensor<B>) -> Result<()> {
        tensor.resize(batch.info().bytes())?;
        let (data, padding) = self.prepare(batch, tensor);
        batch.write(padding, |tasks| {
            crate::backend::written_bytes(tasks).for_each(|range| data[range.clone()].copy_from_slice(&made[range]));
            Ok(())
        })
    }

    /// Describes the batch in `tensor`, and returns the memory for it and the padding that is in it.
    fn prepare<'t, B: Buffer>(&self, batch: &Batch, tensor: &'t mut Tensor<B>) -> (&'t mut [u8], &'t mut Padding) {
        let data = tensor.buffer.as_deref_mut().unwrap_or_default();
        // Locking takes longer than one copy saves, so it waits until the buffer proves to be reused at one size.
        #[cfg(feature = "cuda")]
        if let Executor::Cuda(cuda) = &self.executor
            && tensor.info.shape == batch.info().shape
        {
            // SAFETY: a `Buffer` stays in place, and the tensor drops the lock before it.
            tensor.lock.get_or_insert_with(|| unsafe { cuda.lock(data) });
        }
        tensor.info.clone_from(batch.info());
        (&mut data[..batch.info().bytes()], &mut tensor.padding)
    }

    /// The frame's first plane, once the work on `stream` is done. That of a frame on the GPU is copied to the host.
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables, reason = "only the GPU has streams"))]
    pub(crate) fn samples_on_host<'a>(&mut self, frame: &Frame<'a>, stream: Option<Stream>) -> Result<Cow<'a, [u8]>> {
        match &mut self.executor {
            Executor::Cpu(_) if frame.first.is_on_device() => Err(runs_on_cpu()),
            Executor::Cpu(_) => Ok(frame.first.data.into()),
            #[cfg(feature = "cuda")]
            // SAFETY: whoever made the frame and the stream has vouched for them.
            Executor::Cuda(cuda) => unsafe { cuda.samples_on_host(frame, stream.map(Stream::handle)) },
        }
    }

    pub(crate) fn workers(&self) -> &Workers {
        match &self.executor {
            Executor::Cpu(cpu) => cpu.workers(),
            #[cfg(feature = "cuda")]
            Executor::Cuda(cuda) => cuda.workers(),
        }
    }

    fn execute(&mut self, tasks: &[Task], destination: Destination) -> Result<()> {
        match (&mut self.executor, destination.place) {
            (Executor::Cpu(cpu), Place::Host(data)) if !tasks.iter().any(|task| task.lines.first.is_on_device()) => {
                cpu.run(tasks, data)
            }
            (Executor::Cpu(_), _) => Err(runs_on_cpu()),
            #[cfg(feature = "cuda")]
            (Executor::Cuda(cuda), place) => {
                let output = match place {
                    Place::Host(data) => Output::Host(data),
                    Place::Device { address, .. } => Output::Device(address),
                };
                // SAFETY: whoever made the destination has vouched for its address and its stream.
                unsafe { cuda.run(tasks, output, destination.stream.map(Stream::handle), destination.keeps_frames) }
            }
        }
    }
}

fn runs_on_cpu() -> Error {
    Error::NoGpu("this engine runs on the CPU, and cannot reach GPU memory. `backend: cuda` says why".into())
}

/// The back end and its hardware, such as `cpu (AVX2, 1 thread)`.
impl std::fmt::Display for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&match &self.executor {
            Executor::Cpu(cpu) => cpu.describe(),
            #[cfg(feature = "cuda")]
            Executor::Cuda(cuda) => cuda.describe(),
        })
    }
}
