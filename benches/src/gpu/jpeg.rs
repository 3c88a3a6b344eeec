//! From a 1080p JPEG to a complete tensor on the GPU.

use anyhow::Result;
use image_to_tensor::{Decoded, DeviceTensor, Entry, Picture, Tensor};

use super::peers::{Kernel, Work};
use super::{Gpu, compare, convert};
use crate::timing::{on_host, report, report_fact};
use crate::workload::Workload;

const PATH: &str = "jpeg";
const NAME: &str = "1920x1080 JPEG";

pub fn run(Gpu { engine, stream, peers, .. }: &mut Gpu, file: &[u8]) -> Result<()> {
    report_fact("JPEG", format_args!("{} KB", file.len() / 1000));
    let picture = Picture::Compressed { format: "jpeg", data: file };
    let [exact, workload] =
        ["exact", "nvjpeg"].map(|it| Workload::of_bgr(NAME, [1920, 1080], &[&format!("jpeg_decoder:={it}")]));
    let (exact, workload, mut tensor) = (exact?, workload?, DeviceTensor::default());
    for (contender, workload) in [("ours, exact", &exact), ("ours", &workload)] {
        let ours = |_| convert(engine, workload, [Entry::of_picture(picture, &Decoded::default())], &mut tensor);
        report(PATH, NAME, contender, on_host(ours)?);
    }

    let (work, buffers) = (Work::new(&workload, 1)?, peers.buffers(&workload, 1)?);
    let alone = |_| {
        peers.nvjpeg(&work, file, buffers.frames)?;
        Ok(stream.synchronize()?)
    };
    report(PATH, NAME, "nvJPEG alone", on_host(alone)?);
    peers.convert(Kernel::Plain, &work, buffers.frames, &buffers)?;
    stream.synchronize()?;
    let mut expected = Tensor::new();
    engine.convert(&exact.recipe, [Entry::of_picture(picture, &Decoded::default())], &mut expected)?;
    compare(&exact, "nvJPEG alone", buffers.tensor, &Vec::from_iter(expected.floats()))
}
