//! Memory of the caller's that a batch is written into.

use std::ffi::c_void;

use crate::backend::cuda::{Output, Stream};
use crate::error::{Error, Result};
use crate::tensor::TensorInfo;

/// Where [`Engine::run_into`](super::Engine::run_into) writes. The tensor goes at its start, and the rest stays.
#[derive(Debug)]
pub struct Destination<'a> {
    pub(super) output: Output<'a>,
    pub(super) stream: Option<Stream>,
    pub(super) keeps_frames: bool,
}

impl<'a> Destination<'a> {
    /// Host memory, aligned for the element type. The tensor is complete when the engine returns.
    pub fn host(memory: &'a mut [u8]) -> Self {
        Self { output: Output::Host(memory), stream: None, keeps_frames: false }
    }

    /// GPU memory at this `CUdeviceptr`, such as a TensorRT binding.
    ///
    /// # Safety
    /// So many bytes must be there to write, until the tensor is complete.
    pub unsafe fn device(address: u64, bytes: usize) -> Self {
        Self { output: Output::Device { address, bytes }, stream: None, keeps_frames: false }
    }

    /// Makes the tensor after the work that is on this stream now, and before any that is queued on it later.
    ///
    /// For GPU memory the engine does not wait for the stream, unless a frame is in pinned memory. Such a frame is read
    /// in the stream's order, and before the engine returns. The CPU back end ignores the stream.
    ///
    /// # Safety
    /// It must be a `CUstream` or `cudaStream_t`. Null is the default stream.
    pub unsafe fn on_stream(self, stream: *mut c_void) -> Self {
        // SAFETY: that is this function's condition.
        Self { stream: Some(unsafe { Stream::new(stream) }), ..self }
    }

    /// Lets the engine return before its stream has read the frames in pinned memory.
    ///
    /// # Safety
    /// They must stay allocated until the tensor is complete, and be changed only by later work on the stream.
    pub unsafe fn keeping_pinned_frames(self) -> Self {
        Self { keeps_frames: true, ..self }
    }

    pub(super) fn check(&self, info: &TensorInfo) -> Result<()> {
        let (start, room) = match &self.output {
            Output::Host(memory) => (memory.as_ptr().addr() as u64, memory.len()),
            &Output::Device { address, bytes } => (address, bytes),
        };
        let TensorInfo { dtype, shape, .. } = info;
        if room < info.bytes() {
            let problem = format!("it has {room} bytes, and {dtype} of shape {shape:?} takes {}", info.bytes());
            return Err(Error::Destination(problem));
        }
        if !start.is_multiple_of(dtype.size() as u64) {
            return Err(Error::Destination(format!("its address is not aligned for {dtype}")));
        }
        Ok(())
    }
}
