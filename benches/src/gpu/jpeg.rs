//! From a JPEG's bytes to a complete tensor on the GPU.

use std::path::Path;

use anyhow::Result;
use image_to_tensor::{Decoded, DeviceTensor, Entry, Image, Picture, Tensor};

use super::peers::{Kernel, Work};
use super::{Gpu, compare, convert};
use crate::timing::{on_host, report};
use crate::workload::Workload;

const PATH: &str = "jpeg";
const PEER: &str = "nvJPEG alone";

/// The row is named after the file.
pub fn run(Gpu { engine, stream, peers, .. }: &mut Gpu, path: &Path) -> Result<()> {
    let (name, file) = (path.file_stem().unwrap_or_default().to_string_lossy(), std::fs::read(path)?);
    let image = Image::decode("", &file, None)?;
    let workload = Workload::of_bgr(&name, [image.format().width(), image.format().height()], &[])?;
    let (picture, mut tensor) = (Picture::Compressed { format: "jpeg", data: &file }, DeviceTensor::default());
    let ours = |_| convert(engine, &workload, [Entry::of_picture(picture, &Decoded::default())], &mut tensor);
    report(PATH, &name, "ours", on_host(ours)?);

    let (work, buffers) = (Work::new(&workload, 1)?, peers.buffers(&workload, 1)?);
    let alone = |_| {
        peers.nvjpeg(&work, &file, buffers.frames)?;
        Ok(stream.synchronize()?)
    };
    report(PATH, &name, PEER, on_host(alone)?);
    peers.convert(Kernel::Plain, &work, buffers.frames, &buffers)?;
    stream.synchronize()?;
    let mut expected = Tensor::new();
    engine.convert(&workload.recipe, [image.frame()], &mut expected)?;
    compare(&workload, PEER, buffers.tensor, &Vec::from_iter(expected.floats()))
}
