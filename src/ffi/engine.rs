//! An engine with its recipe.

use std::collections::HashSet;
use std::ffi::{c_char, c_void};

use super::{Failure, attempt, slice, text};
use crate::engine::{Destination, Engine};
use crate::error::Error;
use crate::frame::{Encoding, Frame, FrameFormat, Image, Picture, Plane, RawFrame};
use crate::params::{self, Node, Source};
use crate::pipeline::settings::Settings;
use crate::plan::Letterbox;
use crate::recipe::{Layout, Recipe};
use crate::tensor::TensorInfo;

/// An engine with its recipe. One thread may use it at a time.
pub struct Converter {
    engine: Engine,
    recipe: Recipe,
    /// The kinds of warning that have been given.
    warned: HashSet<String>,
}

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

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "the caller makes them")]
pub enum Memory {
    Ordinary,
    /// Page-locked host memory.
    Pinned,
    Device,
}

/// The fields of an `Image`, or the `format` and `data` of a `CompressedImage`.
#[repr(C)]
pub struct Pixels {
    is_compressed: bool,
    width: u32,
    height: u32,
    step: u32,
    is_big_endian: bool,
    /// The encoding or the format.
    label: *const c_char,
    data: *const u8,
    bytes: usize,
    memory: Memory,
}

/// Where the tensor goes. It must have exactly the tensor's size.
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
    converter.engine.backend() == crate::engine::Backend::Cuda
}

/// Turns `count` frames into a tensor, which it describes. With no target it only describes it.
///
/// # Safety
/// There must be `count` frames and as many letterboxes, and all memory must be as it is described. Frames on the device
/// must stay until the tensor is complete, and their allocation's length must be a multiple of four.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn itt_convert(
    converter: &mut Converter,
    frames: *const Pixels,
    count: usize,
    target: Option<&Target>,
    description: &mut Description,
    letterboxes: *mut Letterbox,
) -> Option<Box<Failure>> {
    attempt(|| {
        // SAFETY: passed on to the caller.
        let (made, boxes) =
            unsafe { converter.convert(slice(frames, count), target) }.map_err(|error| error.to_string())?;
        *description = made;
        // SAFETY: a batch has a letterbox for each frame, and the caller has room for them.
        unsafe { letterboxes.copy_from_nonoverlapping(boxes.as_ptr(), boxes.len()) };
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

impl Converter {
    fn new(settings: Settings) -> Result<Self, Error> {
        let recipe = Recipe::new(settings.recipe)?;
        recipe.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        Ok(Self { engine: Engine::new(&settings.engine)?, recipe, warned: HashSet::new() })
    }

    unsafe fn convert(
        &mut self,
        pixels: &[Pixels],
        target: Option<&Target>,
    ) -> Result<(Description, Vec<Letterbox>), Error> {
        if target.is_some() && pixels.iter().all(|it| it.memory == Memory::Ordinary && !it.is_compressed) {
            self.engine.workers().rouse();
        }
        let (options, mut decoded) = (self.recipe.options(), vec![None; pixels.len()]);
        // SAFETY: passed on to the caller.
        let frames =
            pixels.iter().zip(&mut decoded).map(|(it, storage)| unsafe { it.frame(options.input_encoding, storage) });
        let frames = frames.collect::<Result<Vec<_>, _>>()?;
        for warning in frames.iter().flat_map(|frame| frame.warnings(options)) {
            if self.warned.insert(warning.replace(|it: char| it.is_ascii_digit(), "")) {
                log::warn!("{warning}");
            }
        }
        let batch = self.engine.plan(&self.recipe, frames)?;
        if let Some(target) = target {
            // A binding of another size is for another shape or type, and the network would read nonsense.
            let TensorInfo { dtype, shape, .. } = batch.info();
            let (room, bytes) = (target.bytes, batch.info().bytes());
            if room != bytes {
                return Err(Error::Destination(format!(
                    "it has {room} bytes, and {dtype} of shape {shape:?} takes {bytes}: make the recipe fit the model"
                )));
            }
            // SAFETY: passed on to the caller.
            self.engine.run_into(&batch, unsafe { target.destination() }?)?;
        }
        let info = batch.info();
        let (shape, (dtype_code, dtype_bits)) = (info.shape.map(|side| side as i64), info.dtype.dlpack());
        let description =
            Description { shape, is_nhwc: info.layout == Layout::Nhwc, dtype_code, dtype_bits, bytes: info.bytes() };
        Ok((description, info.letterboxes.clone()))
    }
}

impl Pixels {
    /// # Safety
    /// The memory must be as it is described, for as long as the result is used.
    pub(crate) unsafe fn picture<'a, 'label>(&self, label: &'label str) -> Picture<'a, 'label> {
        // SAFETY: passed on to the caller.
        let data = unsafe { slice(self.data, self.bytes) };
        let Self { width, height, step, is_big_endian: big_endian, .. } = *self;
        match self.is_compressed {
            true => Picture::Compressed { format: label, data },
            false => Picture::Raw(RawFrame { width, height, step, encoding: label, big_endian, data }),
        }
    }

    /// # Safety
    /// The label must be a C string.
    pub(crate) unsafe fn label(&self) -> String {
        // SAFETY: passed on to the caller.
        unsafe { text(self.label) }
    }

    #[cfg(feature = "ros")]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    unsafe fn frame<'a>(
        &self,
        input_encoding: Option<Encoding>,
        storage: &'a mut Option<Image>,
    ) -> Result<Frame<'a>, Error> {
        // SAFETY: passed on to the caller.
        let label = unsafe { self.label() };
        if self.memory != Memory::Device {
            // SAFETY: passed on to the caller.
            let picture = unsafe { self.picture(&label) };
            let frame = picture.frame(input_encoding, storage)?;
            return Ok(if self.memory == Memory::Pinned && !picture.is_compressed() { frame.pinned() } else { frame });
        }
        let Self { width, height, step, is_big_endian: big_endian, .. } = *self;
        let format = FrameFormat::of(
            &RawFrame { width, height, step, encoding: &label, big_endian, data: &[] },
            input_encoding,
        )?;
        // SAFETY: passed on to the caller.
        let first = unsafe { Plane::on_device(self.data.addr() as u64, step as usize) };
        Ok(Frame::from_one_buffer(format, first, self.bytes)?)
    }
}

impl Target {
    unsafe fn destination<'a>(&self) -> Result<Destination<'a>, Error> {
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
