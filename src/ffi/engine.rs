//! An engine with its recipe.

use std::collections::HashSet;
use std::ffi::{c_char, c_void};

use super::calibration::Calibration;
use super::pixels::Pixels;
use super::{Failure, attempt, slice, text};
use crate::engine::{Batch, Decoded, Destination, Engine, Entry};
use crate::error::Error;
use crate::params::{self, Node, ParameterError, Source};
use crate::pipeline::settings::Settings;
use crate::plan::Letterbox;
use crate::recipe::{Layout, Recipe};
use crate::tensor::TensorInfo;

/// An engine with its recipe. One thread may use it at a time.
pub struct Converter {
    engine: Engine,
    recipe: Recipe,
    cameras: usize,
    /// The kinds of warning that have been given.
    warned: HashSet<String>,
    /// Those of the last tensor.
    entries: Vec<Placed>,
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

/// A frame, with what is to be taken from it.
#[repr(C)]
pub struct Input {
    /// Null for a camera that is missing, whose entry is all padding.
    pixels: *const Pixels,
    /// The number of the camera whose settings apply, or -1 to go by the frame's place.
    camera: i32,
    /// For `rectify` without `camera_info_url`. Otherwise it may be null.
    calibration: *const Calibration,
    /// Whether to make an entry of each box.
    has_boxes: bool,
    /// x1, y1, x2 and y2 of each.
    boxes: *const f64,
    box_count: usize,
}

/// One entry of a tensor.
#[repr(C)]
pub struct Placed {
    letterbox: Letterbox,
    /// The place of its frame among the inputs, or -1 for padding.
    frame: i32,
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
    parts: usize,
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
        *description =
            converted.map_err(|error| error.to_string().replace("use the one for several", "use `convert_part`"))?;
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

impl Converter {
    fn new(settings: Settings) -> Result<Self, Error> {
        let recipe = settings.to_recipe()?;
        recipe.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        let (engine, cameras) = (Engine::new(&settings.engine)?, settings.camera_count());
        engine.decoder().prepare(&recipe)?;
        Ok(Self { engine, recipe, cameras, warned: HashSet::new(), entries: Vec::new() })
    }

    unsafe fn convert(
        &mut self,
        inputs: &[Input],
        part: Option<usize>,
        target: Option<&Target>,
    ) -> Result<Description, Error> {
        // SAFETY: passed on to the caller.
        let mut pixels = inputs.iter().filter_map(|input| unsafe { input.pixels.as_ref() });
        if target.is_some() && pixels.all(Pixels::is_ready_to_stage) {
            self.engine.workers().rouse();
        }
        let (recipe, mut decoded) = (self.recipe.clone(), Vec::from_iter(inputs.iter().map(|_| None)));
        let entries = inputs.iter().zip(&mut decoded).enumerate();
        // SAFETY: passed on to the caller.
        let entries = entries.map(|(place, (input, storage))| unsafe { self.entry(&recipe, input, place, storage) });
        let entries = entries.collect::<Result<Vec<_>, _>>()?;
        let batches = self.engine.plan_batches(&recipe, entries)?;
        let parts = batches.len();
        if part.is_none() && target.is_some() && parts > 1 {
            return Err(Error::SeveralBatches(parts));
        }
        let no_such_part = || ParameterError::new("part", format!("must be below {parts}, the number of tensors"));
        let batch = batches.get(part.unwrap_or(0)).ok_or_else(no_such_part)?;
        if let Some(target) = target {
            target.check_size(batch, inputs.iter().any(|input| input.has_boxes))?;
            // SAFETY: passed on to the caller.
            self.engine.run_into(batch, unsafe { target.destination() }?)?;
        }
        let info = batch.info();
        let placed =
            |(&letterbox, frame): (_, Option<usize>)| Placed { letterbox, frame: frame.map_or(-1, |it| it as i32) };
        self.entries = info.letterboxes.iter().zip(batch.frames()).map(placed).collect();
        let (shape, (dtype_code, dtype_bits)) = (info.shape.map(|side| side as i64), info.dtype.dlpack());
        Ok(Description {
            shape,
            is_nhwc: info.layout == Layout::Nhwc,
            dtype_code,
            dtype_bits,
            bytes: info.bytes(),
            parts,
        })
    }

    unsafe fn entry<'a>(
        &mut self,
        recipe: &'a Recipe,
        input: &'a Input,
        place: usize,
        storage: &'a mut Option<Decoded>,
    ) -> Result<Entry<'a>, Error> {
        // SAFETY: passed on to the caller.
        let (pixels, calibration, corners) =
            unsafe { (input.pixels.as_ref(), input.calibration.as_ref(), slice(input.boxes, input.box_count * 4)) };
        let Some(pixels) = pixels else { return Ok(None.into()) };
        let number = usize::try_from(input.camera).ok();
        if let Some(number) = number.filter(|&number| number >= self.cameras) {
            let problem = format!("is no camera: the last of `image_topics` is camera{}", self.cameras - 1);
            return Err(ParameterError::new(&format!("camera{number}"), problem).into());
        }
        let camera = recipe.camera_at(number.unwrap_or(place));
        // SAFETY: passed on to the caller.
        let frame = unsafe { pixels.frame(self.engine.decoder(), camera, storage) }?;
        for warning in camera.warnings(&frame) {
            if self.warned.insert(warning.replace(|it: char| it.is_ascii_digit(), "")) {
                log::warn!("{warning}");
            }
        }
        let entry = Entry::new(frame).with_calibration(calibration.map(|it| &it.0));
        let entry = if number.is_some() { entry.with_camera(camera) } else { entry };
        Ok(if input.has_boxes { entry.with_boxes(corners.as_chunks().0) } else { entry })
    }
}

impl Target {
    /// A binding of another size is for another shape or type, and the network would read nonsense.
    fn check_size(&self, batch: &Batch, may_have_spare_entries: bool) -> Result<(), Error> {
        let info @ TensorInfo { dtype, shape, .. } = batch.info();
        let (room, bytes) = (self.bytes, info.bytes());
        if room == bytes || (may_have_spare_entries && room > bytes && room.is_multiple_of(info.entry_bytes())) {
            return Ok(());
        }
        Err(Error::Destination(format!(
            "it has {room} bytes, and {dtype} of shape {shape:?} takes {bytes}: make the recipe fit the model"
        )))
    }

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
