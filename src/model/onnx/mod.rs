//! What an ONNX file says of the image that it takes.

mod graph;
mod wire;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use self::graph::{Dimension, Input};
use super::{ImportError, Imported, Result, refuse, ultralytics};
use crate::params::{Parameters, shortened};
use crate::recipe::{CAMERA_PARAMETERS, Dtype, Layout, RecipeOptions};

/// An ONNX model, without its graph and its weights.
#[derive(Clone, Debug)]
pub struct OnnxModel {
    /// The input that takes the tensor.
    pub input: ImageInput,
    /// The names of all the inputs that are like that one, in order. A stereo model has two.
    pub image_inputs: Vec<String>,
    /// The names of the other inputs, which the caller must make.
    pub other_inputs: Vec<String>,
    pub(super) metadata: HashMap<String, String>,
}

/// A model's input for images. A dimension that it leaves free is `None`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct ImageInput {
    pub name: String,
    pub dtype: Dtype,
    pub layout: Layout,
    pub batch: Option<u32>,
    pub channels: Option<u32>,
    pub width: Option<u32>,
    pub height: Option<u32>,
}

impl OnnxModel {
    /// Reads a few kilobytes of the file, however large it is.
    pub fn read(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return refuse(format!("{} is a folder: name an .onnx file", path.display()));
        }
        let read = graph::inputs(path).and_then(|inputs| Ok((inputs, graph::metadata(path)?)));
        let (inputs, metadata) = read.map_err(|error| ImportError(error.to_string()).of(path))?;
        let input = image_input(&inputs).map_err(|error| error.of(path))?;
        let names = |are_images: bool| {
            inputs.iter().filter(|it| layout(&it.shape).is_some() == are_images).map(|it| it.name.clone()).collect()
        };
        Ok(Self { input, image_inputs: names(true), other_inputs: names(false), metadata })
    }

    pub(super) fn import(&self, base: Option<&RecipeOptions>) -> Result<Imported> {
        let input = &self.input;
        let mut imported = match (ultralytics::import(self), base) {
            (Ok(Some(imported)), None) => imported,
            (Ok(Some(own)), Some(base)) => {
                let mut options = RecipeOptions { batch_size: base.batch_size, ..own.recipe.options().clone() };
                for (name, value) in base.named_values() {
                    if CAMERA_PARAMETERS.contains(&name.as_str()) {
                        options.store(&name, &value);
                    }
                }
                let warning = "the model has its own recipe, so only the cameras' settings are taken from those given";
                Imported { warnings: vec![warning.into()], ..Imported::new(options, own.origin)? }
            }
            (_, Some(base)) => Imported::new(
                input.adapt(base.clone())?,
                format!("The given settings, for a model whose input is {input}."),
            )?,
            (Err(error), None) => {
                return refuse(format!("{error}. A preset and settings can take the place of its recipe"));
            }
            (Ok(None), None) => {
                return refuse(format!(
                    "its input is {input}, but it does not say how the pixels are resized and normalised. Name the \
                     preset that it was trained with, such as --preset yolox, or import the folder that it was exported from"
                ));
            }
        };
        if self.image_inputs.len() > 1 {
            let names = shortened(&format!("{:?}", self.image_inputs));
            imported.warnings.push(format!(
                "the model takes the images {names}: list their cameras in that order in `image_topics`, and give each \
                 input its entry of the tensor"
            ));
        }
        if !self.other_inputs.is_empty() {
            let names = shortened(&format!("{:?}", self.other_inputs));
            imported.warnings.push(format!("the model also takes {names}, which the detector must supply"));
        }
        Ok(imported)
    }
}

fn image_input(inputs: &[Input]) -> Result<ImageInput> {
    let images: Vec<_> = inputs.iter().filter_map(|input| Some((input, layout(&input.shape)?))).collect();
    let list = || Vec::from_iter(inputs.iter().take(8).map(Input::to_string)).join(", ");
    let Some(&(input, layout)) = images.first() else {
        return match inputs {
            [] => refuse("it has no inputs, so it is not an ONNX model"),
            _ => refuse(format!("none of its inputs is plainly a batch of images of 1 or 3 channels: {}", list())),
        };
    };
    // A stereo model takes two that are alike.
    if images.iter().any(|(other, _)| (other.element, &other.shape) != (input.element, &input.shape)) {
        return refuse(format!("it takes unlike images, which need a recipe each: {}", list()));
    }
    let dtype = match input.element {
        1 => Dtype::Float32,
        2 => Dtype::Uint8,
        3 => Dtype::Int8,
        10 => Dtype::Float16,
        other => {
            let kind = match other {
                4 => "uint16",
                5 => "int16",
                6 => "int32",
                7 => "int64",
                8 => "string",
                9 => "bool",
                11 => "float64",
                12 => "uint32",
                13 => "uint64",
                16 => "bfloat16",
                _ => "another type",
            };
            return refuse(format!("its input {input} is of {kind}: export it with float32, float16, uint8 or int8"));
        }
    };
    let places = if layout == Layout::Nchw { [0, 1, 3, 2] } else { [0, 3, 2, 1] };
    let [batch, channels, width, height] =
        places.map(|place| if let Dimension::Fixed(length) = input.shape[place] { Some(length) } else { None });
    Ok(ImageInput { name: input.name.clone(), dtype, layout, batch, channels, width, height })
}

/// Nothing, unless exactly one of the two places can be an image's channels.
fn layout(shape: &[Dimension]) -> Option<Layout> {
    let [_, second, third, last] = shape else { return None };
    let is_channels = |dimension: &Dimension| match dimension {
        Dimension::Fixed(length) => matches!(length, 1 | 3),
        Dimension::Free(name) => name.eq_ignore_ascii_case("c") || name.to_lowercase().contains("channel"),
    };
    let is_side = |dimension: &Dimension| matches!(dimension, Dimension::Fixed(5..));
    let is_free = |dimension: &Dimension| matches!(dimension, Dimension::Free(_));
    match (is_channels(second), is_channels(last)) {
        _ if !is_side(third) && !is_free(third) => None,
        (true, false) => Some(Layout::Nchw),
        (false, true) => Some(Layout::Nhwc),
        (false, false) if is_free(second) && is_side(third) && is_side(last) => Some(Layout::Nchw),
        (false, false) if is_side(second) && is_side(third) && is_free(last) => Some(Layout::Nhwc),
        _ => None,
    }
}

fn or_any(length: Option<u32>) -> String {
    length.map_or("any".into(), |length| length.to_string())
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |it: &Dimension| or_any(if let Dimension::Fixed(length) = it { Some(*length) } else { None });
        write!(f, "{:?} [{}]", shortened(&self.name), Vec::from_iter(self.shape.iter().map(length)).join(", "))
    }
}

/// Such as `"images", float32 nchw [1, 3, 640, 640]`.
impl fmt::Display for ImageInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dtype, layout, batch, channels, width, height, .. } = *self;
        let shape =
            if layout == Layout::Nchw { [batch, channels, height, width] } else { [batch, height, width, channels] };
        write!(f, "{:?}, {dtype} {layout} [{}]", shortened(&self.name), shape.map(or_any).join(", "))
    }
}
