//! The long-lived object that owns a back end, its scratch memory and its plans.

mod batch;
mod cache;
mod decoded;
mod decoder;
mod destination;
mod entry;
mod gpu;
mod maps;
mod options;
mod pictures;
mod planner;
mod restore;
mod stack;

use fearless_simd::Level;

pub use self::batch::Batch;
use self::cache::Cache;
pub use self::decoded::Decoded;
pub use self::decoder::Decoder;
pub use self::destination::Destination;
pub use self::entry::Entry;
pub(crate) use self::entry::Selection;
pub use self::gpu::DeviceTensor;
pub use self::options::{Backend, EngineOptions};
pub(crate) use self::planner::{CheckedEntry, Planner};
pub use self::restore::{ImageEncoding, ImageOptions};
use crate::backend::Task;
use crate::backend::cpu::Cpu;
pub use crate::backend::cuda::Stream;
use crate::backend::cuda::{ContextGuard, Cuda, Output};
use crate::base::memory::Buffer;
use crate::base::workers::Workers;
use crate::error::{Error, Result};
use crate::frame::{Frame, Location, Pixels, Plane};
use crate::params::{ParameterError, Parameters};
use crate::recipe::{FLOAT_LIMIT, Recipe};
use crate::tensor::{Padding, Tensor};

enum Executor {
    Cpu(Box<Cpu>),
    Cuda(Box<ContextGuard<Cuda>>),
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
    ///
    /// # Errors
    /// [`Error::Parameter`] for an option out of range. With `backend: cuda`, also [`Error::NoGpu`], [`Error::GpuBusy`]
    /// and [`Error::Gpu`].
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
        if options.backend != Backend::Cpu {
            match Self::on_gpu(options) {
                Err(reason) if options.backend == Backend::Auto && is_reason_for_cpu(&reason) => {
                    log::warn!("using the CPU, because {reason}");
                }
                result => return result,
            }
        }
        Ok(Self::on_cpu(options.threads, Level::new()))
    }

    pub(crate) fn on_cpu(threads: u32, level: Level) -> Self {
        let cpu = Cpu::new(threads.max(1) as usize, level);
        let decoder = Decoder { workers: cpu.workers().clone(), stream: None, jpeg: None };
        Self { executor: Executor::Cpu(Box::new(cpu)), cache: Cache::default(), decoder }
    }

    /// The back end in use: never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        match self.executor {
            Executor::Cpu(_) => Backend::Cpu,
            Executor::Cuda(_) => Backend::Cuda,
        }
    }

    /// What makes frames of JPEGs, PNGs and videos for this engine.
    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// Turns `entries` into `tensor`: [`plan`](Self::plan), then [`run`](Self::run).
    ///
    /// # Errors
    /// Those of the two.
    pub fn convert<'a, B: Buffer>(
        &mut self,
        recipe: &Recipe,
        entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
        tensor: &mut Tensor<B>,
    ) -> Result<()> {
        let batch = self.plan(recipe, entries)?;
        self.run(&batch, tensor)
    }

    /// Decodes the entries' pictures, and decides the batch's geometry.
    ///
    /// The frames may differ in size, encoding and place, as long as their entries have one shape.
    ///
    /// With `input_percentiles` it reads the pixels. If a stream is still writing them, [`follow`](Self::follow) it first.
    ///
    /// # Errors
    /// As [`plan_batches`](Self::plan_batches), and [`Error::SeveralBatches`] if `batch_size` splits the entries.
    pub fn plan<'a>(
        &mut self,
        recipe: &Recipe,
        entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    ) -> Result<Batch<'a>> {
        Batch::only(self.plan_batches(recipe, entries)?)
    }

    /// Like [`plan`](Self::plan), for entries that the recipe's `batch_size` may split into several batches.
    ///
    /// # Errors
    /// - A picture is malformed: [`Error::Frame`].
    /// - A camera's settings do not fit its frame: [`Error::Parameter`], [`Error::CropOutside`],
    ///   [`Error::NoCalibration`] or [`Error::Calibration`]. With a rig's recipe, these come within [`Error::Camera`].
    /// - The entries make no batch: [`Error::BatchSize`], [`Error::CameraCount`], [`Error::MixedShapes`],
    ///   [`Error::MixedChannels`] or [`Error::Stack`].
    /// - They pass a [limit](crate::limits): [`Error::TooManyEntries`], [`Error::TooManyCalibrations`] or
    ///   [`Error::TensorTooLarge`].
    pub fn plan_batches<'a>(
        &mut self,
        recipe: &Recipe,
        entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    ) -> Result<Vec<Batch<'a>>> {
        let entries: Vec<Entry> = entries.into_iter().map(Into::into).collect();
        self.plan_entries(recipe, &entries, true)
    }

    /// Without `reads_pixels`, the batches only describe their tensors, and the frames need not be filled yet.
    pub(crate) fn plan_entries<'a>(
        &mut self,
        recipe: &Recipe,
        entries: &[Entry<'a>],
        reads_pixels: bool,
    ) -> Result<Vec<Batch<'a>>> {
        if entries.iter().all(Entry::is_missing) {
            return Err(Error::BatchSize(0));
        }
        let mut planner = Planner::check_and_decode(self, recipe, entries)?;
        for (place, entry) in entries.iter().enumerate() {
            let name_camera = |cause| entry.name_camera_in(cause, recipe, place);
            let Some(mut input) = planner.read(place, entry).map_err(name_camera)? else {
                planner.add_padding(place, entry);
                continue;
            };
            if reads_pixels {
                planner.measure(&mut input, None).map_err(name_camera)?;
            }
            planner.add(&input).map_err(name_camera)?;
        }
        planner.finish()
    }

    /// Writes a batch into `tensor`, which is resized as needed.
    ///
    /// # Errors
    /// [`Error::Allocation`], [`Error::GpuBusy`] or [`Error::Gpu`]. [`Error::NoGpu`] if a frame is in GPU memory, and the
    /// engine runs on the CPU.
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
    ///
    /// # Errors
    /// As [`run`](Self::run), and [`Error::Destination`] if the memory is too small, misaligned or not on this GPU.
    pub fn run_into(&mut self, batch: &Batch, mut destination: Destination) -> Result<()> {
        if batch.info().bytes() == 0 {
            return Ok(());
        }
        destination.check(batch.info())?;
        match destination.output {
            Output::Host(memory) => destination.output = Output::Host(&mut memory[..batch.info().bytes()]),
            Output::Device { address, .. } => self.cuda()?.check_address(address)?,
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
        if let Executor::Cuda(cuda) = &self.executor
            && tensor.info.shape == batch.info().shape
        {
            // SAFETY: a `Buffer` stays in place, and the tensor drops the lock before it.
            tensor.lock.get_or_insert_with(|| unsafe { cuda.lock(data) });
        }
        tensor.info.clone_from(batch.info());
        (&mut data[..batch.info().bytes()], &mut tensor.padding)
    }

    /// As [`Frame::fetch_samples`] wherever the frame is, once the work on `stream` is done.
    pub(crate) fn fetch_samples(&mut self, frame: &Frame, offsets: &mut [u64], stream: Option<Stream>) -> Result<()> {
        match &mut self.executor {
            Executor::Cpu(_) if frame.first.is_on_device() => return Err(runs_on_cpu()),
            Executor::Cpu(_) => frame.fetch_samples(offsets),
            Executor::Cuda(cuda) => cuda.fetch_samples(frame, offsets, stream)?,
        }
        Ok(())
    }

    /// The samples at these percentiles of a frame, wherever it is, once the work on `stream` is done.
    fn percentiles(&mut self, frame: &Frame, percentiles: [f64; 2], stream: Option<Stream>) -> Result<[f32; 2]> {
        let (encoding, location) = (frame.format.encoding, frame.first.location);
        if let Location::Jpeg(_) = location {
            let problem = "needs the pixels, and this JPEG was decoded for other settings: give it a new `Decoded`";
            return Err(ParameterError::new("input_percentiles", problem).into());
        }
        if !matches!(encoding.pixels, Pixels::Packed { .. }) {
            let problem =
                format!("needs grey or RGB samples, and the frame is {encoding}: set `input_range` in its place");
            return Err(ParameterError::new("input_percentiles", problem).into());
        }
        let bytes = match &mut self.executor {
            Executor::Cpu(_) if frame.first.is_on_device() => return Err(runs_on_cpu()),
            Executor::Cuda(cuda) if location != Location::Ordinary => cuda.frame_bytes(frame, stream)?,
            _ => frame.first.data.into(),
        };
        let range = frame.format.percentiles(Plane::new(&bytes, frame.first.step), percentiles);
        Ok(range.map(|end| end.clamp(-FLOAT_LIMIT, FLOAT_LIMIT)))
    }

    pub(crate) fn workers(&self) -> &Workers {
        &self.decoder.workers
    }

    fn execute(&mut self, tasks: &[Task], destination: Destination) -> Result<()> {
        match (&mut self.executor, destination.output) {
            (Executor::Cpu(cpu), Output::Host(data)) if !tasks.iter().any(|task| task.lines.first.is_on_device()) => {
                cpu.run(tasks, data)
            }
            (Executor::Cpu(_), _) => Err(runs_on_cpu()),
            // SAFETY: whoever made the destination has vouched for its memory, and for the frames that it keeps.
            (Executor::Cuda(cuda), output) => unsafe {
                cuda.run(tasks, output, destination.stream, destination.keeps_frames)
            },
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
            Executor::Cuda(cuda) => cuda.describe(),
        })
    }
}
