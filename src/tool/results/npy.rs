//! A tensor as an .npy file.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use npyz::{DType, NpyHeader, WriterBuilder};

use crate::recipe::Dtype;
use crate::tensor::Tensor;
use crate::tool::record::Record;
use crate::tool::sha256;

/// Later versions of the format allow a header of any length, and are never written here.
const MAGIC: &[u8] = b"\x93NUMPY\x01";

fn element_code(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::Float32 => "<f4",
        Dtype::Float16 => "<f2",
        Dtype::Uint8 => "|u1",
        Dtype::Int8 => "|i1",
    }
}

pub fn write(file: &mut impl Write, tensor: &Tensor) -> Result<()> {
    let element = element_code(tensor.info().dtype);
    let shape = tensor.info().shape.map(|side| side as u64);
    let header = npyz::WriteOptions::new_header_only().dtype(DType::Plain(element.parse()?)).shape(&shape);
    Ok(header.writer(file).write_header_only()?.write_all(tensor.data())?)
}

/// Whether `file` holds the very tensor that `record` describes.
pub(super) fn is_of(file: File, record: &Record) -> Result<bool> {
    let mut file = BufReader::with_capacity(1 << 16, file);
    if !file.fill_buf()?.starts_with(MAGIC) {
        return Ok(false);
    }
    if NpyHeader::from_reader(&mut file)?.shape() != record.shape.map(|side| side as u64) {
        return Ok(false);
    }
    Ok(sha256::of_stream(file)? == record.hash)
}

/// The elements of a tensor that `convert` wrote.
pub struct KeptTensor {
    pub dtype: Dtype,
    pub data: Vec<u8>,
}

impl KeptTensor {
    /// Fails unless the file holds the very tensor that `record` describes.
    pub fn read(path: &Path, record: &Record) -> Result<Self> {
        let mut file = File::open(path)?;
        let dtype = read_dtype(&mut file).context("it is damaged, since it does not start as `convert` writes it")?;
        let bytes = record.shape.iter().fold(dtype.size(), |bytes, &side| bytes.saturating_mul(side));
        let mut data = Vec::new();
        file.take((bytes as u64).saturating_add(1)).read_to_end(&mut data)?;
        ensure!(data.len() == bytes, "it is damaged, since it does not hold the {bytes} bytes of its shape");
        ensure!(sha256::of_bytes(&data) == record.hash, "it does not match its stored hash");
        Ok(Self { dtype, data })
    }
}

/// Reads past the header. Only the type is taken from it, since the record gives the shape and proves the rest.
fn read_dtype(file: &mut File) -> Option<Dtype> {
    let mut start = [0; 10];
    file.read_exact(&mut start).ok()?;
    let [.., low, high] = start;
    let mut header = vec![0; u16::from_le_bytes([low, high]).into()];
    file.read_exact(&mut header).ok()?;
    let header = String::from_utf8_lossy(&header);
    Dtype::ALL.iter().copied().find(|&dtype| start.starts_with(MAGIC) && header.contains(element_code(dtype)))
}
