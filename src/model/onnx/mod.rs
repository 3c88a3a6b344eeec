//! What an ONNX file says of the image that it takes.

mod graph;
mod wire;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use self::graph::{Dimension, GraphInput};
use super::{ImportError, Result, refuse};
use crate::params::shortened;
use crate::recipe::{Dtype, Layout};

/// The names of `TensorProto.DataType`, from its value 1 on.
#[rustfmt::skip]
const ELEMENT_TYPES: [&str; 16] = [
    "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16", "float64", "uint32",
    "uint64", "complex64", "complex128", "bfloat16",
];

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
    ///
    /// # Errors
    /// [`ImportError`], if the file cannot be read as ONNX, or has no image input that one recipe could serve.
    pub fn read(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return refuse(format!("{} is a folder: name an .onnx file", path.display()));
        }
        let unreadable = |error: std::io::Error| ImportError::new(error.to_string()).in_file(path);
        let inputs = graph::inputs(path).map_err(unreadable)?;
        let metadata = graph::metadata(path).map_err(unreadable)?;
        let input = image_input(&inputs).map_err(|error| error.in_file(path))?;
        let (images, others) = inputs.into_iter().partition(|input| layout(&input.shape).is_some());
        let names = |inputs: Vec<GraphInput>| inputs.into_iter().map(|input| input.name).collect();
        Ok(Self { input, image_inputs: names(images), other_inputs: names(others), metadata })
    }
}

fn image_input(inputs: &[GraphInput]) -> Result<ImageInput> {
    let images: Vec<_> = inputs.iter().filter_map(|input| Some((input, layout(&input.shape)?))).collect();
    let list = Vec::from_iter(inputs.iter().take(8).map(GraphInput::to_string)).join(", ");
    if inputs.is_empty() {
        return refuse("it has no inputs, so it is not an ONNX model");
    }
    let Some(&(input, layout)) = images.first() else {
        return refuse(format!("none of its inputs is plainly a batch of images of 1 or 3 channels: {list}"));
    };
    // A stereo model takes two that are alike.
    if images.iter().any(|(other, _)| other.element != input.element || other.shape != input.shape) {
        return refuse(format!("it takes unlike images, which need a recipe each: {list}"));
    }
    let element = ELEMENT_TYPES.get((input.element as usize).wrapping_sub(1)).unwrap_or(&"another type");
    let Some(dtype) = Dtype::named(element) else {
        return refuse(format!("its input {input} is of {element}: export it with float32, float16, uint8 or int8"));
    };
    let axes = if layout == Layout::Nchw { [0, 1, 3, 2] } else { [0, 3, 2, 1] };
    let [batch, channels, width, height] = axes.map(|axis| input.shape[axis].length());
    Ok(ImageInput { name: input.name.clone(), dtype, layout, batch, channels, width, height })
}

/// Returns `None` unless exactly one of the second and the last dimension can be an image's channels.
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

/// Such as `[any, 3, 640, 640]`.
fn shape_text(lengths: impl IntoIterator<Item = Option<u32>>) -> String {
    let lengths = lengths.into_iter().map(|length| length.map_or("any".into(), |length| length.to_string()));
    format!("[{}]", Vec::from_iter(lengths).join(", "))
}

impl fmt::Display for GraphInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", shortened(&self.name), shape_text(self.shape.iter().map(Dimension::length)))
    }
}

/// Such as `"images", float32 nchw [1, 3, 640, 640]`.
impl fmt::Display for ImageInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dtype, layout, batch, channels, width, height, .. } = *self;
        let shape =
            if layout == Layout::Nchw { [batch, channels, height, width] } else { [batch, height, width, channels] };
        write!(f, "{:?}, {dtype} {layout} {}", shortened(&self.name), shape_text(shape))
    }
}
