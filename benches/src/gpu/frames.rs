//! From frames in the host's memory to a complete tensor.

use anyhow::Result;
use image_to_tensor::{DeviceTensor, Frame, Plane, Tensor};

use super::peers::{Kernel, Work};
use super::{Gpu, compare, convert};
use crate::timing::{Timing, on_host, report};
use crate::workload::{SMOOTH, Workload};

pub fn run(gpu: &mut Gpu, workload: &Workload) -> Result<()> {
    let [_, up, down] = gpu.bandwidths;
    let (upload, download) = (workload.bytes_read as f64 / up, workload.bytes_written() as f64 / down);
    for (path, floor) in [("to device", upload), ("to host", upload.max(download)), ("pinned", upload)] {
        report(path, &workload.name, "floor", Timing::computed(floor));
    }
    let expected = gpu.expected(workload)?;
    from_ordinary_memory(gpu, workload, &expected)?;
    from_pinned_memory(gpu, workload, &expected)
}

fn from_ordinary_memory(gpu: &mut Gpu, workload: &Workload, expected: &[f32]) -> Result<()> {
    let (Gpu { engine, stream, peers, pinned, .. }, name) = (gpu, &workload.name);
    let (mut on_gpu, mut on_cpu) = (DeviceTensor::default(), Tensor::new());
    report("to device", name, "ours", on_host(|turn| convert(engine, workload, workload.frames(turn), &mut on_gpu))?);
    let to_host = |turn| Ok(engine.convert(&workload.recipe, workload.frames(turn), &mut on_cpu)?);
    report("to host", name, "ours", on_host(to_host)?);

    let (work, buffers) = (Work::new(workload, workload.batch)?, peers.buffers(workload, workload.batch)?);
    let (staging, message) = pinned.as_mut_slice()?.split_at_mut(workload.bytes(0).len());
    for (contender, is_staged, kernel) in [
        ("staging, plain kernel", true, Kernel::Plain),
        ("staging, NPP", true, Kernel::Npp),
        ("one copy, plain kernel", false, Kernel::Plain),
    ] {
        let mut run = |turn, is_for_host| {
            match is_staged {
                true => peers.stage(workload.bytes(turn), staging, buffers.frames)?,
                false => peers.upload(workload.bytes(turn), buffers.frames)?,
            }
            peers.convert(kernel, &work, buffers.frames, &buffers)?;
            if is_for_host {
                peers.download_content(&work, buffers.tensor, message)?;
            }
            Ok(stream.synchronize()?)
        };
        report("to device", name, contender, on_host(|turn| run(turn, false))?);
        if matches!(kernel, Kernel::Plain) {
            report("to host", name, contender, on_host(|turn| run(turn, true))?);
        }
        run(SMOOTH, false)?;
        compare(workload, contender, buffers.tensor, expected)?;
    }
    Ok(())
}

fn from_pinned_memory(gpu: &mut Gpu, workload: &Workload, expected: &[f32]) -> Result<()> {
    let (Gpu { engine, stream, peers, pinned, .. }, name) = (gpu, &workload.name);
    let (pinned, bytes, turns) = (pinned.as_mut_slice()?, workload.bytes(0).len(), workload.turns());
    let start = |turn| if turn == SMOOTH { turns * bytes } else { turn % turns * bytes };
    for turn in (0..turns).chain([SMOOTH]) {
        pinned[start(turn)..][..bytes].copy_from_slice(workload.bytes(turn));
    }
    let batch = |turn| &pinned[start(turn)..][..bytes];

    let (format, step, mut tensor) = (workload.format, workload.format.row_bytes() as usize, DeviceTensor::default());
    let frame = |data| {
        let planes = <[u8]>::chunks(data, step * format.height() as usize).map(|plane| Plane::pinned(plane, step));
        Frame::from_planes(format, &Vec::from_iter(planes)).ok()
    };
    let ours = |turn| convert(engine, workload, batch(turn).chunks(format.packed_bytes()).map(frame), &mut tensor);
    report("pinned", name, "ours", on_host(ours)?);

    let (work, buffers) = (Work::new(workload, workload.batch)?, peers.buffers(workload, workload.batch)?);
    for (contender, is_uploaded) in [("rows uploaded, plain kernel", true), ("plain kernel, in place", false)] {
        let run = |turn| {
            if is_uploaded {
                peers.upload_what_is_read(&work, batch(turn), buffers.frames)?;
            }
            let frames = if is_uploaded { buffers.frames } else { batch(turn).as_ptr() as u64 };
            peers.convert(Kernel::Plain, &work, frames, &buffers)?;
            Ok(stream.synchronize()?)
        };
        report("pinned", name, contender, on_host(run)?);
        run(SMOOTH)?;
        compare(workload, contender, buffers.tensor, expected)?;
    }
    Ok(())
}
