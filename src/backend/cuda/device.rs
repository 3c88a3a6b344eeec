//! The GPU: its stream and its kernels.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, DeviceRepr, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

use super::job::{Job, ROWS_PER_BLOCK, WARP};
use super::kernel::{Kernel, OTHER_FILES};
use super::launch::{Argument, Launch};
use super::tables::TapsJob;
use crate::error::{Error, Result};

/// The PTX of each of [`Kernel::all`] and then of the [`OTHER_FILES`], or why the build script could not compile them.
pub(super) fn compiled_modules() -> Result<&'static [&'static str]> {
    let modules: Result<&[&str], &str> = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));
    modules.map_err(|reason| Error::NoGpu(reason.into()))
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        busy_or(Self::Gpu, error)
    }
}

/// A fault that may pass is [`Error::GpuBusy`], and any other is `lasting`.
fn busy_or(lasting: fn(String) -> Error, error: DriverError) -> Error {
    match error.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY | CUresult::CUDA_ERROR_SYSTEM_NOT_READY => Error::GpuBusy(explain(error)),
        _ => lasting(explain(error)),
    }
}

pub(super) fn explain(error: DriverError) -> String {
    let fix = match error.0 {
        CUresult::CUDA_ERROR_NO_DEVICE => {
            ": check nvidia-smi and CUDA_VISIBLE_DEVICES. docs/shared-tensors.md has Docker's flags"
        }
        CUresult::CUDA_ERROR_INVALID_DEVICE => ": set `gpu` to an index that nvidia-smi lists",
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => ": update the driver, or build with an older NVRTC_LIBRARY",
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => ": free some GPU memory, or set `backend: cpu`",
        _ => "",
    };
    format!("{} ({:?}){fix}", error.error_string().unwrap_or_default().to_string_lossy(), error.0)
}

/// Loads and initialises the NVIDIA driver, and returns the newest CUDA that it supports: 12040 for 12.4.
pub(crate) fn load_driver() -> Result<i32> {
    // SAFETY: this only tries to load the driver, which has no preconditions. cudarc would panic without one.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::NoGpu(
            "there is no NVIDIA driver (libcuda.so). Docker needs --gpus all, or on Jetson --runtime nvidia and \
             -e NVIDIA_VISIBLE_DEVICES=all"
                .into(),
        ));
    }
    cudarc::driver::result::init().map_err(|error| busy_or(Error::NoGpu, error))?;
    let mut version = 0;
    // SAFETY: the pointer is to a local `int`.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    Ok(version)
}

// SAFETY: `Job` is `repr(C)` plain data, laid out as the kernel's parameter.
unsafe impl DeviceRepr for Job {}
// SAFETY: `TapsJob` is `repr(C)` plain data, laid out as its kernel's parameter.
unsafe impl DeviceRepr for TapsJob {}

pub(super) struct Device {
    pub stream: Arc<CudaStream>,
    functions: BTreeMap<Kernel, CudaFunction>,
    taps: CudaFunction,
    probe: CudaFunction,
}

impl Device {
    pub fn open(index: u32) -> Result<Self> {
        let context = CudaContext::new(index as usize).map_err(|error| busy_or(Error::NoGpu, error))?;
        // While cudarc tracks events, its first stream waits for the whole context, which ruins a graph's capture.
        // SAFETY: this context of cudarc's is new, so there is no memory to track meanwhile.
        let stream = unsafe {
            context.disable_event_tracking();
            let stream = context.new_stream();
            context.enable_event_tracking();
            stream?
        };
        let [taps] = load_functions(&context, "taps.cu", ["taps"])?;
        let [probe] = load_functions(&context, "probe.cu", ["probe"])?;
        Ok(Self { stream, functions: BTreeMap::new(), taps, probe })
    }

    /// The addresses of the allocation that holds this one, or what is wrong if that is not in this GPU's memory.
    pub fn allocation_at(&self, address: u64) -> Result<Range<u64>, String> {
        use sys::CUpointer_attribute::*;
        let (mut gpu, mut start, mut bytes) = (-1_i32, 0_u64, 0_usize);
        let mut attributes = [
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut answers = [(&raw mut gpu).cast(), (&raw mut start).cast(), (&raw mut bytes).cast()];
        // SAFETY: the attributes are an `int`, an address and a size, and the pointers are to such locals.
        let status = unsafe { sys::cuPointerGetAttributes(3, attributes.as_mut_ptr(), answers.as_mut_ptr(), address) };
        let own = self.stream.context().ordinal();
        // The driver answers for an unknown address too, with no size.
        if status.result().is_err() || gpu < 0 || bytes == 0 {
            return Err(format!("{address:#x} is not an address in GPU memory"));
        }
        if gpu as usize != own {
            return Err(format!("it is on GPU {gpu}, and the engine on GPU {own}: set `gpu`"));
        }
        Ok(start..start + bytes as u64)
    }

    /// Queues the kernel that makes a program's deferred tables.
    ///
    /// # Safety
    /// The program's tables must lie at this address until the stream has run the kernel.
    pub unsafe fn make_taps(&self, job: &TapsJob, tables: u64) -> Result<()> {
        let config = LaunchConfig { grid_dim: (job.count, 1, 1), block_dim: (8 * WARP, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: these are the kernel's two parameters, and the caller keeps the tables.
        unsafe { self.stream.launch_builder(&self.taps).arg(job).arg(&tables).launch(config) }?;
        Ok(())
    }

    /// Queues the kernel that replaces each of `count` offsets by the sample of so many bytes that lies there in a frame.
    ///
    /// # Safety
    /// The offsets and their samples must lie at these addresses until the stream has run the kernel.
    pub unsafe fn probe(&self, frame: u64, offsets: u64, count: u32, bytes: u32) -> Result<()> {
        let config =
            LaunchConfig { grid_dim: (count.div_ceil(WARP), 1, 1), block_dim: (WARP, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: these are the kernel's four parameters, and the caller keeps the memory.
        unsafe {
            self.stream.launch_builder(&self.probe).arg(&frame).arg(&offsets).arg(&count).arg(&bytes).launch(config)
        }?;
        Ok(())
    }

    /// Queues a kernel, which the driver compiles on its first use.
    ///
    /// # Safety
    /// - If the launch reads a list of jobs, that must lie at `job_list`.
    /// - The list, and every address in the jobs, must be valid until the stream has run the kernel.
    pub unsafe fn launch(&mut self, Launch { kernel, argument, grid }: &Launch, job_list: u64) -> Result<()> {
        if !self.functions.contains_key(kernel) {
            let index = Kernel::all().position(|it| it == *kernel).expect("a plan's kernel exists");
            let module = self.stream.context().load_module(Ptx::from_src(compiled_modules()?[index]))?;
            self.functions.insert(*kernel, module.load_function("convert")?);
        }
        let config = LaunchConfig { grid_dim: *grid, block_dim: (WARP, ROWS_PER_BLOCK, 1), shared_mem_bytes: 0 };
        let mut call = self.stream.launch_builder(&self.functions[kernel]);
        // SAFETY: a launch has the kind of argument that its kernel takes, and the caller keeps the addresses valid.
        unsafe {
            match argument {
                Argument::Job(job) => call.arg(job).launch(config),
                Argument::Listed { first } => call.arg(&(job_list + (first * size_of::<Job>()) as u64)).launch(config),
            }
        }?;
        Ok(())
    }
}

/// The kernels of these names, from one of the [`OTHER_FILES`].
pub(super) fn load_functions<const N: usize>(
    context: &Arc<CudaContext>,
    file: &str,
    names: [&str; N],
) -> Result<[CudaFunction; N]> {
    let from_end = OTHER_FILES.iter().rev().position(|&other| other == file).expect("the build script compiles it");
    let modules = compiled_modules()?;
    let module = context.load_module(Ptx::from_src(modules[modules.len() - 1 - from_end]))?;
    let functions = names.iter().map(|name| module.load_function(name)).collect::<Result<Vec<_>, _>>()?;
    Ok(functions.try_into().expect("there is one for each name"))
}
