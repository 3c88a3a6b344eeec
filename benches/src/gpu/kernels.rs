//! The kernel alone. Frames and tensors take turns, so that neither is in the GPU's cache.

use std::mem::ManuallyDrop;

use anyhow::Result;
use image_to_tensor::{DeviceTensor, Dtype, Frame, Plane};
use kornia_imgproc::preprocess::{Preprocessor, SourceFormat};

use super::peers::{Buffers, Kernel, Peers, Work};
use super::{Gpu, on_device};
use crate::timing::{Timing, report};
use crate::workload::Workload;

const PATH: &str = "kernel";

pub fn run(Gpu { engine, peers, bandwidths, .. }: &mut Gpu, workload: &Workload) -> Result<()> {
    let (name, format, count) = (&workload.name, workload.format, workload.batch);
    let floor = (workload.bytes_read + workload.bytes_written()) as f64 / bandwidths[0];
    report(PATH, name, "floor", Timing::computed(floor));
    let turns = (0..workload.turns()).map(|turn| {
        let buffers = peers.buffers(workload, count)?;
        peers.upload(workload.bytes(turn), buffers.frames).map(|()| buffers)
    });
    let turns = turns.collect::<Result<Vec<_>>>()?;
    let repeats = if count == 1 { 16 } else { 1 };

    let mut tensors: Vec<_> = turns.iter().map(|_| DeviceTensor::default()).collect();
    let mut ours = |turn: usize| {
        let (address, tensor) = (turns[turn % turns.len()].frames, &mut tensors[turn % turns.len()]);
        let step = format.row_bytes() as usize;
        let frame = |index: usize| {
            // SAFETY: the frames stay on the device, in whole words, until the clock has waited for the work.
            let first = unsafe { Plane::on_device(address + (index * format.packed_bytes()) as u64, step) };
            Frame::from_one_buffer(format, first, format.packed_bytes())
        };
        let batch = engine.plan(&workload.recipe, (0..count).map(frame).collect::<Result<Vec<_>, _>>()?)?;
        Ok(engine.queue_on_device(&batch, tensor)?)
    };
    (0..turns.len()).try_for_each(&mut ours)?;
    report(PATH, name, "ours", on_device(peers, repeats, ours)?);

    let work = Work::new(workload, count)?;
    for (contender, kernel) in [("plain kernel", Kernel::Plain), ("NPP", Kernel::Npp)] {
        let convert = |buffers: &Buffers| peers.convert(kernel, &work, buffers.frames, buffers);
        report(PATH, name, contender, on_device(peers, repeats, |turn| convert(&turns[turn % turns.len()]))?);
    }
    let fits_kornia = workload.recipe.options().dtype != Dtype::Uint8 && !workload.is_antialiased();
    if let Some(source) = SourceFormat::from_name(format.encoding().name()).filter(|_| fits_kornia) {
        report(PATH, name, "kornia", kornia(peers, source, workload, &turns, repeats)?);
    }
    Ok(())
}

fn kornia(
    peers: &Peers,
    source: SourceFormat,
    workload: &Workload,
    turns: &[Buffers],
    repeats: usize,
) -> Result<Timing> {
    let (stream, bytes) = (&peers.stream, workload.format.packed_bytes());
    let preprocessor = Preprocessor::builder().source_format(source).build_cuda(stream.clone())?;
    let (width, height) = (workload.format.width() as usize, workload.format.height() as usize);
    let shape = [workload.batch, 3, workload.size[1], workload.size[0]];
    let frames_of = |buffers: &Buffers| {
        // SAFETY: each frame lies within the buffers, which live longer and free the memory themselves.
        let frame = |n| unsafe { stream.upgrade_device_ptr::<u8>(buffers.frames + (n * bytes) as u64, bytes) };
        Vec::from_iter((0..workload.batch).map(frame).map(ManuallyDrop::new))
    };
    let frames: Vec<_> = turns.iter().map(frames_of).collect();
    macro_rules! time {
        ($element:ty, $run:ident) => {{
            let tensors = turns.iter().map(|_| kornia_tensor::zeros_cuda::<$element, 4>(shape, stream));
            let mut tensors = tensors.collect::<Result<Vec<_>, _>>()?;
            on_device(peers, repeats, |turn| {
                let batch: Vec<_> = frames[turn % turns.len()].iter().map(|frame| &**frame).collect();
                Ok(preprocessor.$run(&batch, width, height, &mut tensors[turn % turns.len()])?)
            })
        }};
    }
    match workload.recipe.options().dtype {
        Dtype::Float16 => time!(half::f16, run_raw_batch_f16),
        _ => time!(f32, run_raw_batch),
    }
}
