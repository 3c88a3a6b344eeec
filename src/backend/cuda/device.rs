//! The GPU: its stream, its kernels, and waiting for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUevent_flags, CUresult};
use cudarc::driver::{
    CudaContext, CudaEvent, CudaFunction, CudaStream, DeviceRepr, DriverError, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;

use super::job::{Job, ROWS_PER_BLOCK, WARP};
use super::program::{Kernel, Launch};
use crate::{Error, Result};

/// A kernel's source, filter and pixels for each thread, and its PTX.
type Module = ((&'static str, &'static str, u32), &'static str);

/// What the build script compiled, or why it could not.
pub(crate) const MODULES: Result<&[Module], &str> = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

/// Being woken costs about as much as a frame's last copy takes, so a wait polls this long before it sleeps.
const POLLING: Duration = Duration::from_micros(200);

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

fn explain(error: DriverError) -> String {
    let fix = match error.0 {
        CUresult::CUDA_ERROR_NO_DEVICE => {
            ": check nvidia-smi and CUDA_VISIBLE_DEVICES; Docker needs --gpus all, or on Jetson --runtime nvidia"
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
            "there is no NVIDIA driver (libcuda.so); Docker needs --gpus all, or on Jetson --runtime nvidia".into(),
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
    modules: &'static [Module],
    functions: HashMap<Kernel, CudaFunction>,
}

impl Device {
    pub fn open(index: u32) -> Result<Self> {
        let modules = MODULES.map_err(|reason| Error::NoGpu(reason.into()))?;
        load_driver()?;
        let context = CudaContext::new(index as usize).map_err(|error| busy_or(Error::NoGpu, error))?;
        // SAFETY: all work goes to one stream, so there is no order between streams to keep.
        unsafe { context.disable_event_tracking() };
        Ok(Self { stream: context.new_stream()?, modules, functions: HashMap::new() })
    }

    /// Queues a kernel, which the driver compiles on its first use.
    ///
    /// # Safety
    /// The job's addresses must be valid for all that it reads and writes, until the stream has run it.
    pub unsafe fn launch(&mut self, Launch { kernel, job, grid }: Launch) -> Result<()> {
        if !self.functions.contains_key(&kernel) {
            let source = kernel.source();
            let wanted = (source.as_str(), kernel.filter, kernel.pixels_per_thread);
            let module = self.modules.iter().find(|(name, _)| *name == wanted);
            let (_, ptx) = module.expect("the build script compiles every kernel that a plan can ask for");
            let module = self.stream.context().load_module(Ptx::from_src(*ptx))?;
            self.functions.insert(kernel, module.load_function("convert")?);
        }
        let config = LaunchConfig { grid_dim: grid, block_dim: (WARP, ROWS_PER_BLOCK, 1), shared_mem_bytes: 0 };
        // SAFETY: every kernel takes one `Job`, and the caller vouches for its addresses.
        unsafe { self.stream.launch_builder(&self.functions[&kernel]).arg(&job).launch(config) }?;
        Ok(())
    }
}

/// A point in the stream that the host can wait for without burning a core.
pub(super) struct Fence(CudaEvent);

impl Fence {
    pub fn new(stream: &CudaStream) -> Result<Self> {
        Ok(Self(stream.context().new_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC))?))
    }

    pub fn place(&self, stream: &CudaStream) -> Result<()> {
        Ok(self.0.record(stream)?)
    }

    pub fn wait(&self) -> Result<()> {
        let start = Instant::now();
        while !self.0.try_is_complete()? {
            if start.elapsed() > POLLING {
                return Ok(self.0.synchronize()?);
            }
        }
        Ok(())
    }
}
