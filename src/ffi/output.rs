//! Where a caller's tensor goes, and what the caller is told of it.

use std::ffi::c_void;
use std::ops::Range;

use crate::engine::{Destination, Stream};
use crate::error::Error;
use crate::plan::Letterbox;
use crate::recipe::Layout;
use crate::tensor::TensorInfo;

/// One entry of a tensor.
#[repr(C)]
pub struct Placed {
    pub(super) letterbox: Letterbox,
    /// The place of its frame among the inputs, or -1 for padding.
    pub(super) frame: i32,
}

/// Where the tensor goes. It must have exactly the tensor's size, or for boxes room for more entries.
#[repr(C)]
pub struct Target {
    data: *mut c_void,
    bytes: usize,
    is_on_device: bool,
    has_stream: bool,
    /// A `cudaStream_t`.
    stream: *mut c_void,
}

#[repr(C)]
pub struct Description {
    /// Batch first.
    shape: [i64; 4],
    /// Whether the channels come last.
    is_nhwc: bool,
    /// As in DLPack: 0 signed, 1 unsigned, 2 float.
    dtype_code: u8,
    dtype_bits: u8,
    bytes: usize,
    /// How many tensors `batch_size` makes of these frames.
    pub(super) parts: usize,
}

impl Description {
    pub(super) fn new(info: &TensorInfo, parts: usize) -> Self {
        let (dtype_code, dtype_bits) = info.dtype.dlpack();
        let shape = info.shape.map(|side| side as i64);
        Self { shape, is_nhwc: info.layout == Layout::Nhwc, dtype_code, dtype_bits, bytes: info.bytes(), parts }
    }
}

impl Target {
    #[cfg(test)]
    pub(super) fn on_host(tensor: &mut [f32]) -> Self {
        let (bytes, stream) = (size_of_val(tensor), std::ptr::null_mut());
        Self { data: tensor.as_mut_ptr().cast(), bytes, is_on_device: false, has_stream: false, stream }
    }

    /// A binding of another size is for another shape or type, and the network would read nonsense.
    pub(super) fn check_size(&self, info: &TensorInfo, may_have_spare_entries: bool) -> Result<(), Error> {
        let TensorInfo { dtype, shape, .. } = info;
        let (room, bytes) = (self.bytes, info.bytes());
        if room == bytes || (may_have_spare_entries && room > bytes && room.is_multiple_of(info.entry_bytes())) {
            return Ok(());
        }
        Err(Error::Destination(format!(
            "it has {room} bytes, and {dtype} of shape {shape:?} takes {bytes}: make the recipe fit the model"
        )))
    }

    /// CUDA gives the host and every GPU addresses of their own, so the kind of memory does not matter.
    pub(super) fn check_apart_from(&self, frame: &Range<usize>) -> Result<(), Error> {
        let start = self.data.addr();
        if start < frame.end && frame.start < start.saturating_add(self.bytes) {
            let problem = "it overlaps a frame, which would be overwritten while it is read: give other memory";
            return Err(Error::Destination(problem.into()));
        }
        Ok(())
    }

    /// # Safety
    /// If there is a stream, it must be a `cudaStream_t` for as long as the result is used.
    pub(super) unsafe fn stream(&self) -> Option<Stream> {
        // SAFETY: that is this function's condition.
        self.has_stream.then(|| unsafe { Stream::new(self.stream) })
    }

    /// # Safety
    /// Until the tensor is complete, `data` must be null or `bytes` bytes that nothing else uses, on the device or the
    /// host as stated. If there is a stream, it must be a `cudaStream_t`.
    pub(super) unsafe fn destination<'a>(&self) -> Result<Destination<'a>, Error> {
        if self.data.is_null() {
            return Err(Error::Destination("its address is null".into()));
        }
        let destination = if self.is_on_device {
            // SAFETY: the caller vouches for so many bytes on the device.
            unsafe { Destination::device(self.data.addr() as u64, self.bytes) }
        } else {
            // SAFETY: the caller vouches for so many bytes on the host, which nothing else uses.
            Destination::host(unsafe { std::slice::from_raw_parts_mut(self.data.cast(), self.bytes) })
        };
        // SAFETY: the caller vouches for the stream.
        Ok(if self.has_stream { unsafe { destination.on_stream(self.stream) } } else { destination })
    }
}
