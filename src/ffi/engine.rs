//! The C functions and structures of an engine with its recipe.

use std::ffi::{c_char, c_void};

use super::calibration::Calibration;
use super::converter::Converter;
use super::pixels::Pixels;
use super::{Failure, attempt, slice, text};
use crate::engine::{Backend, Destination, Stream};
use crate::error::Error;
use crate::params::{self, Node, Source};
use crate::plan::Letterbox;
use crate::recipe::Layout;
use crate::tensor::TensorInfo;

#[repr(C)]
#[allow(dead_code, reason = "the caller makes them")]
pub enum SettingKind {
    /// A preset's name.
    Preset,
    /// A parameter file's path.
    File,
    /// `name:=value`.
    Override,
}

#[repr(C)]
pub struct Setting {
    kind: SettingKind,
    text: *const c_char,
}

/// A frame, with what is to be taken from it.
#[repr(C)]
pub struct Input {
    /// Null for a camera that is missing, whose entry is all padding.
    pub(super) pixels: *const Pixels,
    /// The number of the camera whose settings apply, or -1 to go by the frame's place.
    pub(super) camera: i32,
    /// For `rectify` without `camera_info_url`. Otherwise it may be null.
    pub(super) calibration: *const Calibration,
    /// Whether to make an entry of each box.
    pub(super) has_boxes: bool,
    /// x1, y1, x2 and y2 of each.
    pub(super) boxes: *const f64,
    pub(super) box_count: usize,
}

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

/// Makes a converter from the node's own settings, later ones winning. `node` is the node's full name, or null where
/// the files are for one node only.
///
/// # Safety
/// There must be `count` settings, and every text must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn itt_converter_new(
    settings: *const Setting,
    count: usize,
    node: *const c_char,
    converter: &mut *mut Converter,
) -> Option<Box<Failure>> {
    // SAFETY: passed on to the caller.
    let (settings, node) = unsafe { (slice(settings, count), text(node)) };
    let source = |setting: &Setting| {
        // SAFETY: passed on to the caller.
        let text = unsafe { text(setting.text) };
        match setting.kind {
            SettingKind::Preset => Source::Preset(text),
            SettingKind::File => Source::File(text.into()),
            SettingKind::Override => Source::Override(text),
        }
    };
    attempt(|| {
        let node = if node.is_empty() { Node::InAnyNamespace("image_to_tensor") } else { Node::Offline(&node) };
        let sources: Vec<_> = settings.iter().map(source).collect();
        let settings = params::load(&sources, node, &mut |warning| log::warn!("{warning}"));
        let made = Converter::new(
            settings.map_err(|error| error.to_string().replace("with --node", "as `load`'s second argument"))?,
        )
        .map_err(|error| error.to_string())?;
        *converter = Box::into_raw(Box::new(made));
        Ok(())
    })
}

/// Frees a converter, once its work on the GPU is done.
#[unsafe(no_mangle)]
pub extern "C" fn itt_converter_free(converter: Option<Box<Converter>>) {
    attempt(|| {
        drop(converter);
        Ok(())
    });
}

/// Whether the converter runs on a GPU.
#[unsafe(no_mangle)]
pub extern "C" fn itt_converter_is_on_gpu(converter: &Converter) -> bool {
    converter.backend() == Backend::Cuda
}

/// Turns `count` frames into a tensor, which it describes. With no target it only describes it.
///
/// `part` says which of the tensors that `batch_size` makes. Null stands for the only one. `entries` is set to those of
/// the tensor, which stay until the next call.
///
/// # Safety
/// There must be `count` inputs, and all memory must be as it is described. Frames on the device must stay until the
/// tensor is complete, and their allocation's length must be a multiple of four.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn itt_convert(
    converter: &mut Converter,
    inputs: *const Input,
    count: usize,
    part: Option<&usize>,
    target: Option<&Target>,
    description: &mut Description,
    entries: &mut *const Placed,
) -> Option<Box<Failure>> {
    attempt(|| {
        // SAFETY: passed on to the caller.
        let converted = unsafe { converter.convert(slice(inputs, count), part.copied(), target) };
        *description = converted.map_err(|error| match error {
            Error::SeveralBatches(_) => format!("{error}: use `convert_part`"),
            error => error.to_string(),
        })?;
        *entries = converter.entries.as_ptr();
        Ok(())
    })
}

/// Maps a point from the tensor's pixels to the frame's.
#[unsafe(no_mangle)]
pub extern "C" fn itt_point_to_source(letterbox: &Letterbox, point: &mut [f64; 2]) {
    *point = letterbox.point_to_source(*point);
}

/// Maps x1, y1, x2, y2 from the tensor's pixels to the frame's, with the corners sorted and clipped to it.
#[unsafe(no_mangle)]
pub extern "C" fn itt_box_to_source(letterbox: &Letterbox, corners: &mut [f64; 4]) {
    *corners = letterbox.box_to_source(*corners);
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
    pub(super) fn check_apart_from(&self, pixels: &Pixels) -> Result<(), Error> {
        let (start, frame) = (self.data.addr(), pixels.addresses());
        if start < frame.end && frame.start < start.saturating_add(self.bytes) {
            let problem = "it overlaps a frame, which would be overwritten while it is read: give other memory";
            return Err(Error::Destination(problem.into()));
        }
        Ok(())
    }

    /// # Safety
    /// The stream must be as it is described, for as long as the result is used.
    pub(super) unsafe fn stream(&self) -> Option<Stream> {
        // SAFETY: passed on to the caller.
        self.has_stream.then(|| unsafe { Stream::new(self.stream) })
    }

    /// # Safety
    /// The memory and the stream must be as they are described, for as long as the result is used.
    pub(super) unsafe fn destination<'a>(&self) -> Result<Destination<'a>, Error> {
        if self.data.is_null() {
            return Err(Error::Destination("its address is null".into()));
        }
        // SAFETY: passed on to the caller.
        unsafe {
            let place = match self.is_on_device {
                true => Destination::device(self.data.addr() as u64, self.bytes),
                false => Destination::host(std::slice::from_raw_parts_mut(self.data.cast(), self.bytes)),
            };
            Ok(if self.has_stream { place.on_stream(self.stream) } else { place })
        }
    }
}
