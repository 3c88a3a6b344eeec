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
    /// The input that takes the tensor. Of several, it is the first that has colours.
    pub input: ImageInput,
    /// The names of all the inputs that take images, in order. A stereo model has two.
    pub image_inputs: Vec<String>,
    /// The channels of each. Only those may differ between them, as in an RGB-D model.
    pub(super) image_channels: Vec<Option<u32>>,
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
    /// Seeks past the weights, so a large model takes little time and memory.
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
        let counts = channel_counts(&inputs);
        let images = image_inputs(&inputs, counts).map_err(|error| error.in_file(path))?;
        let others = inputs.into_iter().filter(|input| layout(&input.shape, counts).is_none());
        Ok(Self {
            input: images.iter().find(|image| image.channels != Some(1)).unwrap_or(&images[0]).clone(),
            image_channels: images.iter().map(|image| image.channels).collect(),
            image_inputs: images.into_iter().map(|image| image.name).collect(),
            other_inputs: others.map(|input| input.name).collect(),
            metadata,
        })
    }
}

/// The numbers of channels that this model's images have. Boxes and latent codes come in fours too, so 4 or 6 are an
/// image only if no other input is, or the others are masks of its size.
fn channel_counts(inputs: &[GraphInput]) -> &'static [u32] {
    let with = |counts| inputs.iter().filter_map(move |input| image_input(input, layout(&input.shape, counts)?).ok());
    let is_mask_of = |image: &ImageInput, wide: &ImageInput| {
        image.channels == Some(1) && (image.width, image.height) == (wide.width, wide.height)
    };
    let is_wide =
        with(&[4, 6]).any(|wide| wide.channels.is_some() && with(&[1, 3]).all(|image| is_mask_of(&image, &wide)));
    if is_wide { &[4, 6] } else { &[1, 3] }
}

/// Those with one of these numbers of channels. There is at least one.
fn image_inputs(inputs: &[GraphInput], counts: &[u32]) -> Result<Vec<ImageInput>> {
    let list = Vec::from_iter(inputs.iter().take(8).map(GraphInput::to_string)).join(", ");
    if inputs.is_empty() {
        return refuse("it has no inputs, so it is not an ONNX model");
    }
    let images = inputs.iter().filter_map(|input| Some(image_input(input, layout(&input.shape, counts)?)));
    let images = images.collect::<Result<Vec<_>>>()?;
    let Some(first) = images.first() else {
        return refuse(format!("none of its inputs is plainly a batch of images of 1, 3, 4 or 6 channels: {list}"));
    };
    let common = |image: &ImageInput| (image.dtype, image.layout, image.batch, image.width, image.height);
    if images.iter().any(|other| common(other) != common(first)) {
        return refuse(format!("it takes unlike images, which need a recipe each: {list}"));
    }
    Ok(images)
}

fn image_input(input: &GraphInput, layout: Layout) -> Result<ImageInput> {
    let element = ELEMENT_TYPES.get((input.element as usize).wrapping_sub(1)).unwrap_or(&"another type");
    let Some(dtype) = Dtype::named(element) else {
        return refuse(format!("its input {input} is of {element}: export it with float32, float16, uint8 or int8"));
    };
    let axes = if layout == Layout::Nchw { [0, 1, 3, 2] } else { [0, 3, 2, 1] };
    let [batch, channels, width, height] = axes.map(|axis| input.shape[axis].length());
    Ok(ImageInput { name: input.name.clone(), dtype, layout, batch, channels, width, height })
}

/// Returns `None` unless exactly one of the second and the last dimension can be an image's channels.
fn layout(shape: &[Dimension], counts: &[u32]) -> Option<Layout> {
    let [_, second, third, last] = shape else { return None };
    let is_channels = |dimension: &Dimension| match dimension {
        Dimension::Fixed(_) => dimension.length().is_some_and(|length| counts.contains(&length)),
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
