//! What only the CUDA back end can do: leave a tensor on the device, and read frames that are there.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use fearless_simd::Level;

use super::gpu_decoder::GpuDecoder;
use super::{Batch, Cache, Decoder, Destination, Engine, EngineOptions, Executor, runs_on_cpu};
use crate::backend::cuda::{Cuda, DeviceBuffer, Gpu};
use crate::error::{Error, Result};
use crate::frame::{Frame, FrameFormat, Plane};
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

/// Frames of one format in GPU memory, such as a hardware decoder's.
#[derive(Clone, Copy, Debug)]
pub struct DeviceFrames {
    /// Each frame's size and encoding.
    pub format: FrameFormat,
    /// The `CUdeviceptr` of the first frame.
    pub address: u64,
    /// Bytes from one row to the next.
    pub step: u32,
    /// Bytes from one frame to the next.
    pub stride: usize,
    /// How many frames there are.
    pub count: usize,
}

impl Engine {
    pub(super) fn on_gpu(options: &EngineOptions) -> Result<Self> {
        let threads = match options.threads {
            0 => std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4)),
            threads => threads as usize,
        };
        let cuda = Cuda::new(options.gpu, threads)?;
        let decoder = Decoder { on_gpu: Some(Arc::new(GpuDecoder::new(cuda.stream(), cuda.workers()))) };
        let mut engine = Self { executor: Executor::Cuda(Box::new(cuda)), cache: Cache::default(), decoder };
        engine.check_against_cpu()?;
        Ok(engine)
    }

    fn check_against_cpu(&mut self) -> Result<()> {
        let recipe = Recipe::new(RecipeOptions { width: 32, height: 32, divide_by: 255.0, ..Default::default() })?;
        let pixels: Vec<u8> = (0..45 * 27 * 3_u32).map(|n| (n * n / 7) as u8).collect();
        let frame = Frame::packed(45, 27, "bgr8", &pixels)?;
        let (mut found, mut expected) = (Tensor::new(), Tensor::new());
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
    /// If the engine runs on the CPU, or the GPU has failed.
    pub fn gpu(&self) -> Result<Gpu> {
        Gpu::beside(self.stream().ok_or_else(runs_on_cpu)?)
    }

    /// Writes a batch into GPU memory. It is complete on return, for use on any stream.
    pub fn run_on_device(&mut self, batch: &Batch, tensor: &mut DeviceTensor) -> Result<()> {
        let address = tensor.resize(self.cuda()?.stream(), batch.info().clone())?;
        // SAFETY: the buffer was just sized for the batch.
        unsafe { self.run_at(batch, address, &mut tensor.padding) }
    }

    /// # Safety
    /// `address` must have room for the batch, on this engine's GPU.
    pub(crate) unsafe fn run_at(&mut self, batch: &Batch, address: u64, padding: &mut Padding) -> Result<()> {
        // SAFETY: passed on to the caller.
        let destination = unsafe { Destination::device(address, batch.info().bytes()) };
        batch.write(padding, |tasks| self.execute(tasks, destination))
    }

    /// Fills `tensor` with a batch that has already been run into GPU memory.
    ///
    /// # Safety
    /// The batch must lie at `address`, on this engine's GPU.
    pub(crate) unsafe fn download<B: crate::base::memory::Buffer>(
        &mut self,
        batch: &Batch,
        address: u64,
        tensor: &mut Tensor<B>,
    ) -> Result<()> {
        tensor.resize(batch.info().bytes())?;
        let (data, padding) = self.prepare(batch, tensor);
        // SAFETY: passed on to the caller.
        batch.write(padding, |tasks| unsafe { self.cuda()?.download(tasks, address, data) })
    }

    /// Queues the conversion of frames in GPU memory on [`stream`](Self::stream), and returns without waiting.
    /// [`Plane::on_device`] and [`run_into`](Self::run_into) do the same for any frames, memory and stream.
    ///
    /// # Safety
    /// The frames must lie on this engine's GPU and stay there, unchanged, until the stream has done the
    /// work. They are read in aligned four-byte words, so their allocation's length must be a multiple of four.
    pub unsafe fn queue_device_frames(
        &mut self,
        recipe: &Recipe,
        frames: &DeviceFrames,
        tensor: &mut DeviceTensor,
    ) -> Result<()> {
        let &DeviceFrames { format, address, step, stride, count } = frames;
        let frame = |index: usize| {
            // SAFETY: passed on to the caller.
            let first = unsafe { Plane::on_device(address + (index * stride) as u64, step as usize) };
            Frame::from_one_buffer(format, first, step as usize * format.encoding().lines(format.height()) as usize)
        };
        let batch = self.plan(recipe, (0..count).map(frame).collect::<Result<Vec<_>, _>>()?)?;
        let stream = self.cuda()?.stream().clone();
        let address = tensor.resize(&stream, batch.info().clone())?;
        // SAFETY: the tensor was just sized, and the stream is alive.
        let destination =
            unsafe { Destination::device(address, batch.info().bytes()).on_stream(stream.cu_stream().cast()) };
        batch.write(&mut tensor.padding, |tasks| self.execute(tasks, destination))
    }
}
