//! What only the CUDA back end can do: leave a tensor on the device, and read frames that are there.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use fearless_simd::Level;

use super::{Batch, Cache, Decoder, Destination, Engine, EngineOptions, Executor, runs_on_cpu};
use crate::backend::cuda::jpeg::JpegDecoder;
use crate::backend::cuda::{ContextGuard, Cuda, DeviceBuffer, Gpu, Stream};
use crate::base::memory::Buffer;
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::recipe::{Recipe, RecipeOptions};
use crate::tensor::{Padding, Tensor, TensorInfo};

/// A batch of network inputs in GPU memory. Like a [`Tensor`], it is meant to be reused, and only read.
#[derive(Debug, Default)]
pub struct DeviceTensor {
    info: TensorInfo,
    padding: Padding,
    buffer: DeviceBuffer,
}

impl DeviceTensor {
    /// What the tensor holds.
    pub fn info(&self) -> &TensorInfo {
        &self.info
    }

    /// The `CUdeviceptr` of the first element, in the GPU's primary context. It changes when the tensor grows.
    pub fn address(&self) -> u64 {
        self.buffer.address()
    }

    fn resize(&mut self, stream: &Arc<CudaStream>, info: TensorInfo) -> Result<u64> {
        if !self.buffer.holds(stream, info.bytes()) {
            self.padding = Padding::default();
        }
        self.info = info;
        self.buffer.reserve(stream, self.info.bytes())
    }
}

impl Engine {
    pub(super) fn on_gpu(options: &EngineOptions) -> Result<Self> {
        let threads = match options.threads {
            0 => std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4)),
            threads => threads as usize,
        };
        let cuda = Cuda::new(options.gpu, threads)?;
        let stream = Arc::new(ContextGuard::new(cuda.stream().clone()));
        let jpeg = Some(Arc::new(JpegDecoder::new(stream.clone())));
        let decoder = Decoder { workers: cuda.workers().clone(), stream: Some(stream), jpeg };
        let mut engine = Self { executor: Executor::Cuda(Box::new(cuda)), cache: Cache::default(), decoder };
        engine.check_against_cpu()?;
        Ok(engine)
    }

    fn check_against_cpu(&mut self) -> Result<()> {
        let recipe = Recipe::new(RecipeOptions { width: 32, height: 32, divide_by: 255.0, ..Default::default() })?;
        let pixels: Vec<u8> = (0..45 * 27 * 3_u32).map(|n| (n * n / 7) as u8).collect();
        let frame = Frame::packed(45, 27, "bgr8", &pixels)?;
        let mut found = Tensor::new();
        let mut expected = Tensor::new();
        self.convert(&recipe, [frame], &mut found)?;
        Self::on_cpu(1, Level::new()).convert(&recipe, [frame], &mut expected)?;
        if found.data() != expected.data() {
            return Err(Error::Gpu("its result on a test frame differs from the CPU's: set `backend: cpu`".into()));
        }
        Ok(())
    }

    pub(crate) fn cuda(&mut self) -> Result<&mut Cuda> {
        match &mut self.executor {
            Executor::Cuda(cuda) => Ok(cuda),
            Executor::Cpu(_) => Err(runs_on_cpu()),
        }
    }

    /// The stream that all GPU work is queued on, unless the engine runs on the CPU.
    pub fn stream(&self) -> Option<&Arc<CudaStream>> {
        match &self.executor {
            Executor::Cuda(cuda) => Some(cuda.stream()),
            Executor::Cpu(_) => None,
        }
    }

    /// The engine's GPU, for results that other libraries take over. Make one and keep it.
    ///
    /// # Errors
    /// [`Error::NoGpu`] if the engine runs on the CPU, or [`Error::Gpu`].
    pub fn gpu(&self) -> Result<Gpu> {
        Gpu::beside(self.stream().ok_or_else(runs_on_cpu)?)
    }

    /// Makes all the engine's later work wait for the work that is on this stream now, such as that which makes a frame.
    ///
    /// # Errors
    /// [`Error::NoGpu`] if the engine runs on the CPU, and [`Error::Destination`] for a stream that cannot be waited for.
    pub fn follow(&mut self, stream: Stream) -> Result<()> {
        self.cuda()?.follow(stream)
    }

    /// Writes a batch into GPU memory. It is complete on return, for use on any stream.
    ///
    /// # Errors
    /// As [`run`](Self::run), and [`Error::NoGpu`] if the engine runs on the CPU.
    pub fn run_on_device(&mut self, batch: &Batch, tensor: &mut DeviceTensor) -> Result<()> {
        let address = tensor.resize(self.cuda()?.stream(), batch.info().clone())?;
        // SAFETY: the buffer was just sized for the batch.
        unsafe { self.run_at(batch, address, &mut tensor.padding) }
    }

    /// # Safety
    /// `address` must have room for the batch, on this engine's GPU.
    pub(crate) unsafe fn run_at(&mut self, batch: &Batch, address: u64, padding: &mut Padding) -> Result<()> {
        // SAFETY: the caller promises room for the batch there, and the call below waits until it is written.
        let destination = unsafe { Destination::device(address, batch.info().bytes()) };
        batch.write(padding, |tasks| self.execute(tasks, destination))
    }

    /// Fills `tensor` with a batch that has already been run into GPU memory.
    ///
    /// # Safety
    /// The batch must lie at `address`, on this engine's GPU.
    pub(crate) unsafe fn download<B: Buffer>(
        &mut self,
        batch: &Batch,
        address: u64,
        tensor: &mut Tensor<B>,
    ) -> Result<()> {
        tensor.resize(batch.info().bytes())?;
        let (data, padding) = self.prepare(batch, tensor);
        // SAFETY: the caller promises that these tasks' results lie at the address.
        batch.write(padding, |tasks| unsafe { self.cuda()?.download(tasks, address, data) })
    }

    /// Like [`run_on_device`](Self::run_on_device), except that the tensor is complete only once
    /// [`stream`](Self::stream) has done the work.
    ///
    /// # Errors
    /// As `run_on_device`.
    pub fn queue_on_device(&mut self, batch: &Batch, tensor: &mut DeviceTensor) -> Result<()> {
        let stream = self.cuda()?.stream().clone();
        let address = tensor.resize(&stream, batch.info().clone())?;
        // SAFETY: the tensor was just sized for the batch, and frees its memory in the order of this stream, which is alive.
        let destination =
            unsafe { Destination::device(address, batch.info().bytes()).on_stream(stream.cu_stream().cast()) };
        batch.write(&mut tensor.padding, |tasks| self.execute(tasks, destination))
    }
}
