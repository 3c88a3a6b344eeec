//! A tensor as an .npy file.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};

use anyhow::Result;
use npyz::{DType, NpyHeader, WriterBuilder};

use crate::recipe::Dtype;
use crate::tensor::Tensor;
use crate::tool::record::Record;
use crate::tool::sha256;

pub fn write(file: &mut impl Write, tensor: &Tensor) -> Result<()> {
    let element = match tensor.info().dtype {
        Dtype::Float32 => "<f4",
        Dtype::Float16 => "<f2",
        Dtype::Uint8 => "|u1",
        Dtype::Int8 => "|i1",
    };
    let shape = tensor.info().shape.map(|side| side as u64);
    let header = npyz::WriteOptions::new_header_only().dtype(DType::Plain(element.parse()?)).shape(&shape);
    Ok(header.writer(file).write_header_only()?.write_all(tensor.data())?)
}

/// Whether `file` holds the very tensor that `record` describes.
pub(super) fn is_of(file: File, record: &Record) -> Result<bool> {
    let mut file = BufReader::with_capacity(1 << 16, file);
    // Later versions of the format allow a header of any length, and are never written here.
    if !file.fill_buf()?.starts_with(b"\x93NUMPY\x01") {
        return Ok(false);
    }
    if NpyHeader::from_reader(&mut file)?.shape() != record.shape.map(|side| side as u64) {
        return Ok(false);
    }
    Ok(sha256::of_stream(file)? == record.hash)
}
