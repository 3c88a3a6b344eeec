//! A reader's view of GPU memory, and the wait for the caller's work on it.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use cudarc::driver::result::{self, ctx};
use cudarc::driver::sys::{self, CUresult};

use super::BorrowError;
use super::connection::Loan;
use super::fork::this_process;
use crate::backend::cuda::keeping_callers_context;
use crate::base::sync::lock;
use crate::share::device_memory::DeviceMemory;
use crate::share::protocol::Reply;

/// The process in which a reader started CUDA, or zero. No CUDA call is safe in its children.
static STARTED_BY: AtomicU64 = AtomicU64::new(0);

/// Loans that were dropped while CUDA forbade the wait for their work. Only the process that started CUDA locks this.
static DEFERRED_LOANS: Mutex<Vec<(Arc<DeviceView>, Arc<Loan>)>> = Mutex::new(Vec::new());

fn was_started_here() -> bool {
    STARTED_BY.load(Ordering::Relaxed) == this_process()
}

fn start_cuda() -> Result<(), BorrowError> {
    if STARTED_BY.load(Ordering::Relaxed) != 0 && !was_started_here() {
        return Err(BorrowError::Forked);
    }
    // SAFETY: this only tries to load the driver, which has no preconditions. cudarc would panic without one.
    if !unsafe { sys::is_culib_present() } {
        return Err(BorrowError::Mapping(
            "there is no NVIDIA driver; Docker needs --gpus all, or on Jetson --runtime nvidia".into(),
        ));
    }
    STARTED_BY.store(this_process(), Ordering::Relaxed);
    match result::init() {
        // This is the driver's answer when other code started it before a fork. The import explains other errors.
        Err(error) if error.0 == CUresult::CUDA_ERROR_NOT_INITIALIZED => Err(BorrowError::Forked),
        _ => Ok(()),
    }
}

/// CUDA shows a capture only on streams that the default stream waits for.
fn is_visibly_capturing() -> bool {
    // Without a context there is no default stream, and compute-sanitizer would report the question as an error.
    if ctx::get_current().ok().flatten().is_none() {
        return false;
    }
    let mut capture = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: every context has the null stream, and the pointer is to a local.
    let status = unsafe { sys::cuStreamIsCapturing(ptr::null_mut(), &mut capture) };
    status == CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
}

pub(super) struct DeviceView {
    /// A child leaks it, since dropping it calls CUDA.
    memory: mem::ManuallyDrop<DeviceMemory>,
}

impl DeviceView {
    pub fn import(reply: &Reply, descriptor: &OwnedFd) -> Result<Self, BorrowError> {
        start_cuda()?;
        let memory =
            keeping_callers_context(|| DeviceMemory::import(reply.gpu, descriptor, reply.mapping_bytes as usize));
        let memory = memory.map_err(|error| BorrowError::Mapping(error.to_string()))?;
        Ok(Self { memory: mem::ManuallyDrop::new(memory) })
    }

    /// The address, unless the end of this thread's work on it could not be known.
    pub fn address(&self) -> Result<u64, BorrowError> {
        if !was_started_here() {
            return Err(BorrowError::Forked);
        }
        // Such a context cannot be waited for later, because nothing stops its owner from destroying it first.
        if self.is_in_other_context() {
            return Err(BorrowError::OtherContext);
        }
        if is_visibly_capturing() {
            return Err(BorrowError::Capturing);
        }
        Ok(self.memory.address)
    }

    fn is_in_other_context(&self) -> bool {
        let primary = &self.memory.context;
        if ctx::get_current().ok().flatten().is_none_or(|current| current == primary.cu_ctx()) {
            return false;
        }
        let mut gpu = 0;
        // SAFETY: the pointer is to a local.
        unsafe { sys::cuCtxGetDevice(&mut gpu) }.result().is_ok() && gpu == primary.cu_device()
    }

    /// Waits for all work in the primary context, and in the caller's own if that is another one on this GPU.
    /// While CUDA forbids that wait, the loan is set aside for [`end_idle_loans`].
    pub fn keep_until_idle(self: Arc<Self>, loan: Arc<Loan>) {
        if was_started_here() && !self.wait_until_idle() {
            lock(&DEFERRED_LOANS).push((self, loan));
        }
    }

    fn wait_until_idle(&self) -> bool {
        if self.is_in_other_context() {
            ctx::synchronize().ok();
        }
        let waited = keeping_callers_context(|| {
            // SAFETY: `memory` keeps its context alive.
            unsafe { ctx::set_current(self.memory.context.cu_ctx()) }?;
            ctx::synchronize()
        });
        match waited.map_err(|error| error.0) {
            Err(
                CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                | CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                | CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
            ) => {
                log::error!(
                    "a shared tensor was dropped during the capture of a CUDA graph, which makes that capture fail: \
                     drop tensors before a capture begins or after it ends"
                );
                false
            }
            // A stream's callback may not wait.
            Err(CUresult::CUDA_ERROR_NOT_PERMITTED) => false,
            // Any other error means that the context is dead, and so is its work.
            _ => true,
        }
    }
}

impl Drop for DeviceView {
    fn drop(&mut self) {
        if was_started_here() {
            // SAFETY: nothing uses the field after this.
            keeping_callers_context(|| unsafe { mem::ManuallyDrop::drop(&mut self.memory) });
        }
    }
}

/// Tries again to end the loans that were set aside.
pub(super) fn end_idle_loans() {
    if was_started_here() {
        let deferred = mem::take(&mut *lock(&DEFERRED_LOANS));
        deferred.into_iter().for_each(|(view, loan)| view.keep_until_idle(loan));
    }
}
