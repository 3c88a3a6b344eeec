//! The C functions of an engine with its recipe.

use std::ffi::c_char;

use super::converter::Converter;
use super::input::Input;
use super::output::{Description, Placed, Target};
use super::{Failure, attempt, slice, text};
use crate::base::hint::Hint;
use crate::engine::Backend;
use crate::error::Error;
use crate::params::Source;
use crate::plan::Letterbox;
use crate::recipe::CalibrationFiles;
use crate::settings::LibrarySettings;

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

/// Makes a converter from presets, parameter files and overrides, later ones winning. `node` is the node's full name, or null where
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
    // SAFETY: the caller vouches for `count` settings, and for the node's name.
    let (settings, node) = unsafe { (slice(settings, count), text(node)) };
    let source = |setting: &Setting| {
        // SAFETY: the caller vouches for each setting's text.
        let text = unsafe { text(setting.text) };
        match setting.kind {
            SettingKind::Preset => Source::Preset(text),
            SettingKind::File => Source::File(text.into()),
            SettingKind::Override => Source::Override(text),
        }
    };
    attempt(|| {
        let sources: Vec<_> = settings.iter().map(source).collect();
        let node = Some(node.as_str()).filter(|node| !node.is_empty());
        let loaded = LibrarySettings::load(&sources, node, CalibrationFiles::default(), &mut |it| log::warn!("{it}"));
        let settings = loaded.map_err(|error| match error.hint {
            Some(Hint::NameTheNode) => {
                format!("{error}. To choose a node, give its full name as `load`'s second argument")
            }
            _ => error.to_string(),
        })?;
        let made = Converter::new(settings).map_err(|error| error.to_string())?;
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
        // SAFETY: the caller vouches for `count` inputs, and for the memory that they and the target describe.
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
