//! What only the CUDA back end can do: leave a tensor on the device, and read frames that are there.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use fearless_simd::Level;

use super::batch::check_batch;
use super::{Batch, Engine, EngineOptions, Executor, Planner};
use crate::backend::cuda::{Cuda, Destination, DeviceBuffer};
use crate::tensor::Padding;
use crate::{Error, Frame, FrameError, FrameFormat, Recipe, RecipeOptions, Result, Tensor, TensorInfo};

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
        let executor = Executor::Cuda(Box::new(Cuda::new(options.gpu, threads)?));
        let mut engine = Self { executor, planner: Planner::default() };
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

    fn cuda(&mut self) -> Result<&mut Cuda> {
        match &mut self.executor {
            Executor::Cuda(cuda) => Ok(cuda),
            Executor::Cpu(_) => Err(Error::NoGpu("this engine runs on the CPU".into())),
        }
    }

    /// The stream that all GPU work is queued on, unless the engine runs on the CPU.
    pub fn stream(&self) -> Option<&Arc<CudaStream>> {
        match &self.executor {
            Executor::Cuda(cuda) => Some(cuda.stream()),
            Executor::Cpu(_) => None,
        }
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
        let cuda = self.cuda()?;
        // SAFETY: passed on to the caller.
        batch.write(padding, |entries| unsafe { cuda.run(entries, Destination::Device(address)) })
    }

    /// Queues the conversion of frames in GPU memory on [`stream`](Self::stream), and returns without waiting.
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
        if frames.step < frames.format.row_bytes() {
            return Err(FrameError::Step { format: frames.format, step: frames.step }.into());
        }
        let plan = self.planner.frame_plan(recipe, frames.format.read_as(recipe.options().input_encoding)?)?;
        check_batch(recipe, frames.count, plan.size())?;
        let cuda = self.cuda()?;
        let address =
            tensor.resize(cuda.stream(), TensorInfo::new(recipe, plan.size(), vec![plan.letterbox(); frames.count]))?;
        let before = std::mem::take(&mut tensor.padding);
        let is_padded = (0..frames.count).all(|entry| before.is_in_place(entry, &plan));
        // SAFETY: the caller vouches for the frames, and the tensor was just sized.
        unsafe { cuda.queue_device_frames(&plan, frames, address, is_padded) }?;
        tensor.padding = Padding::of(std::iter::repeat_n(&plan, frames.count));
        Ok(())
    }
}
