//! A tensor as an .npy file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

use anyhow::Result;
use npyz::{NpyHeader, WriterBuilder};
use sha2::{Digest, Sha256};

use crate::recipe::Dtype;
use crate::tensor::Tensor;
use crate::tool::record::{self, Record};

pub fn write(file: &mut impl Write, tensor: &Tensor) -> Result<()> {
    fn write_as<T: npyz::AutoSerialize + bytemuck::Pod>(file: &mut impl Write, tensor: &Tensor) -> Result<()> {
        let shape = tensor.info().shape.map(|side| side as u64);
        let mut writer = npyz::WriteOptions::<T>::new().default_dtype().shape(&shape).writer(file).begin_nd()?;
        writer.extend(bytemuck::cast_slice::<u8, T>(tensor.data()).iter().copied())?;
        Ok(writer.finish()?)
    }
    match tensor.info().dtype {
        Dtype::Float32 => write_as::<f32>(file, tensor),
        Dtype::Float16 => write_as::<half::f16>(file, tensor),
        Dtype::Uint8 => write_as::<u8>(file, tensor),
        Dtype::Int8 => write_as::<i8>(file, tensor),
    }
}

/// Whether `file` holds the very tensor that `record` describes.
pub(super) fn is_of(file: File, record: &Record) -> Result<bool> {
    let mut file = BufReader::new(file);
    // Later versions of the format allow a header of any length, and are never written here.
    if !file.fill_buf()?.starts_with(b"\x93NUMPY\x01") {
        return Ok(false);
    }
    if NpyHeader::from_reader(&mut file)?.shape() != record.shape.map(|side| side as u64) {
        return Ok(false);
    }
    let mut hasher = Sha256::new();
    io::copy(&mut file, &mut hasher)?;
    Ok(record::hash_text(hasher) == record.hash)
}
