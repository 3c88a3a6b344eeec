//! The inputs and the metadata of an ONNX file. The field numbers are those of onnx.proto.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use super::wire::{Field, WireReader};

/// More than any model has, so that a file cannot fill the memory.
const MOST_INPUTS: usize = 10_000;
const MOST_METADATA: usize = 256;
/// Enough to tell an image from anything else.
const MOST_DIMENSIONS: usize = 8;

const MODEL_GRAPH: u64 = 7;
const MODEL_METADATA: u64 = 14;
const GRAPH_INITIALIZER: u64 = 5;
const GRAPH_INPUT: u64 = 11;
const INITIALIZER_NAME: u64 = 8;

#[derive(Default)]
pub(super) struct GraphInput {
    pub name: String,
    /// A `TensorProto.DataType`.
    pub element: u64,
    pub shape: Vec<Dimension>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Dimension {
    Fixed(u32),
    /// With its name, which may be empty.
    Free(String),
}

impl Dimension {
    pub fn length(&self) -> Option<u32> {
        if let Self::Fixed(length) = self { Some(*length) } else { None }
    }
}

/// The inputs that a caller must give.
pub(super) fn inputs(path: &Path) -> io::Result<Vec<GraphInput>> {
    let in_graph = |field, visit: &mut dyn FnMut(&mut WireReader) -> io::Result<()>| {
        WireReader::open(path)?.each(MODEL_GRAPH, |graph| graph.each(field, &mut *visit))
    };
    let mut inputs = Vec::new();
    in_graph(GRAPH_INPUT, &mut |value| {
        inputs.push(input(value)?);
        if inputs.len() > MOST_INPUTS {
            return Err(io::Error::other(format!("it has over {MOST_INPUTS} inputs")));
        }
        Ok(())
    })?;
    // Older exporters list every weight among the inputs too.
    in_graph(GRAPH_INITIALIZER, &mut |weight| {
        weight.each(INITIALIZER_NAME, |name| name.text().map(|name| inputs.retain(|input| input.name != name)))
    })?;
    Ok(inputs)
}

pub(super) fn metadata(path: &Path) -> io::Result<HashMap<String, String>> {
    let mut metadata = HashMap::new();
    WireReader::open(path)?.each(MODEL_METADATA, |entry| {
        let (mut key, mut value) = Default::default();
        entry.fields(|number, field| {
            match (number, field) {
                (1, Field::Bytes(text)) => key = text.text()?,
                (2, Field::Bytes(text)) => value = text.text()?,
                _ => {}
            }
            Ok(())
        })?;
        if metadata.len() < MOST_METADATA {
            metadata.insert(key, value);
        }
        Ok(())
    })?;
    Ok(metadata)
}

/// A `ValueInfoProto`.
fn input(value: &mut WireReader) -> io::Result<GraphInput> {
    let mut input = GraphInput::default();
    value.fields(|number, field| {
        match (number, field) {
            (1, Field::Bytes(name)) => input.name = name.text()?,
            (2, Field::Bytes(kind)) => kind.each(1, |tensor| tensor_type(tensor, &mut input))?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(input)
}

/// A `TypeProto.Tensor`.
fn tensor_type(tensor: &mut WireReader, input: &mut GraphInput) -> io::Result<()> {
    tensor.fields(|number, field| {
        match (number, field) {
            (1, Field::Number(element)) => input.element = element,
            (2, Field::Bytes(shape)) => shape.each(1, |wire| {
                input.shape.push(dimension(wire)?);
                input.shape.truncate(MOST_DIMENSIONS);
                Ok(())
            })?,
            _ => {}
        }
        Ok(())
    })
}

/// Some exporters write a free dimension as 0 or -1.
fn dimension(wire: &mut WireReader) -> io::Result<Dimension> {
    let mut dimension = Dimension::Free(String::new());
    wire.fields(|number, field| {
        match (number, field) {
            (1, Field::Number(length)) if length as i64 > 0 => {
                dimension = Dimension::Fixed(length.try_into().unwrap_or(u32::MAX));
            }
            (2, Field::Bytes(name)) => dimension = Dimension::Free(name.text()?),
            _ => {}
        }
        Ok(())
    })?;
    Ok(dimension)
}
