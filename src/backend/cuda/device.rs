//! The GPU: its stream and its kernels.

use std::collections::HashMap;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, DeviceRepr, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

use super::job::{Job, ROWS_PER_BLOCK, WARP};
use super::kernel::Kernel;
use super::program::Launch;
use crate::error::{Error, Result};

/// The PTX of each of [`Kernel::all`], or why the build script could not compile them.
const MODULES: Result<&[&str], &str> = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        busy_or(Self::Gpu, error)
    }
}

/// Tells the faults that pass from those that are `lasting`.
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

pub(super) struct Device {
    pub stream: Arc<CudaStream>,
    modules: &'static [&'static str],
    functions: HashMap<Kernel, CudaFunction>,
}

impl Device {
    pub fn check_build() -> Result<&'static [&'static str]> {
        MODULES.map_err(|reason| Error::NoGpu(reason.into()))
    }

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
        Ok(Self { stream, modules: Self::check_build()?, functions: HashMap::new() })
    }

    pub fn check_address(&self, address: u64, blame: fn(String) -> Error) -> Result<()> {
        let (own, mut gpu) = (self.stream.context().ordinal(), -1_i32);
        let attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
        // SAFETY: this attribute is an `int`, and the pointer is to a local one.
        let problem = match unsafe { sys::cuPointerGetAttribute((&raw mut gpu).cast(), attribute, address) }.result() {
            Ok(()) if gpu as usize == own => return Ok(()),
            Ok(()) => format!("it is on GPU {gpu}, and the engine on GPU {own}: set `gpu`"),
            Err(_) => format!("{address:#x} is not an address in GPU memory"),
        };
        Err(blame(problem))
    }

    /// Queues a kernel, which the driver compiles on its first use.
    ///
    /// # Safety
    /// The argument must be the kernel's, with addresses that are valid until the stream has run it.
    pub unsafe fn launch(&mut self, Launch { kernel, argument, grid }: Launch<impl DeviceRepr>) -> Result<()> {
        if !self.functions.contains_key(&kernel) {
            let mut modules = Kernel::all().zip(self.modules);
            let (_, ptx) = modules.find(|(it, _)| *it == kernel).expect("a plan's kernel exists");
            let module = self.stream.context().load_module(Ptx::from_src(*ptx))?;
            self.functions.insert(kernel, module.load_function("convert")?);
        }
        let config = LaunchConfig { grid_dim: grid, block_dim: (WARP, ROWS_PER_BLOCK, 1), shared_mem_bytes: 0 };
        // SAFETY: passed on to the caller.
        unsafe { self.stream.launch_builder(&self.functions[&kernel]).arg(&argument).launch(config) }?;
        Ok(())
    }
}
