//! Rectifying and tiling. Both read nearly all of a frame, so our own upload of it is shown beside the peer.

use anyhow::{Context, Result};
use image_to_tensor::DeviceTensor;

use super::peers::{Buffers, Kernel, Peers, Work};
use super::{Gpu, address, compare, convert};
use crate::timing::{on_host, report};
use crate::workload::{SMOOTH, Workload};

const PATH: &str = "whole frames";
const TILES: usize = 32;
/// That of 640-pixel tiles with the default overlap.
const TILE_STEP: i32 = 512;

pub fn run(gpu: &mut Gpu) -> Result<()> {
    let lens = tempfile::NamedTempFile::new()?;
    std::fs::write(&lens, include_str!("../../wide_lens.yaml"))?;
    let url = format!("camera_info_url:={:?}", lens.path());
    let rectified = Workload::of_bgr("1936x1216 bgr8, rectified", [1936, 1216], &["rectify:=true", &url])?;
    let map = gpu.stream.clone_htod(&map_of(&rectified)?)?;
    let picture = gpu.stream.alloc_zeros::<u8>(rectified.format.packed_bytes())?;
    let (map, picture) = (address(&map), address(&picture));
    time(gpu, &rectified, 1, "staging, NPP", |peers, work, buffers| {
        peers.npp_remap(work, buffers.frames, map, picture)?;
        peers.convert(Kernel::Npp, work, picture, buffers)
    })?;
    time(gpu, &rectified, 1, "staging, plain kernel", |peers, work, buffers| {
        peers.npp_remap(work, buffers.frames, map, picture)?;
        peers.convert(Kernel::Plain, work, picture, buffers)
    })?;

    let mut tiled = Workload::of_bgr("3840x2160 bgr8, 32 tiles", [3840, 2160], &["tile_size:=640"])?;
    (tiled.letterbox.content_width, tiled.letterbox.content_height) = (640, 640);
    time(gpu, &tiled, TILES, "staging, plain kernel", |peers, work, buffers| peers.cut_tiles(work, TILE_STEP, buffers))
}

/// The raw x of every rectified pixel, and then the raw y.
fn map_of(workload: &Workload) -> Result<Vec<f32>> {
    let calibration = workload.recipe.camera().calibration.context("the recipe has a lens")?;
    let (width, height) = (workload.format.width(), workload.format.height());
    let pixels = (0..height).flat_map(|y| (0..width).map(move |x| [x, y].map(|it| f64::from(it) + 0.5)));
    let raw: Vec<_> = pixels.map(|center| calibration.point_to_raw(center)).collect();
    Ok([0, 1].iter().flat_map(|&axis| raw.iter().map(move |point| (point[axis] - 0.5) as f32)).collect())
}

fn time(
    gpu: &mut Gpu,
    workload: &Workload,
    entries: usize,
    contender: &str,
    peer: impl Fn(&Peers, &Work, &Buffers) -> Result<()>,
) -> Result<()> {
    let (expected, name) = (gpu.expected(workload)?, &workload.name);
    let Gpu { engine, stream, peers, pinned, .. } = gpu;
    let size @ [width, height] = [workload.format.width(), workload.format.height()];
    // This reads every row from end to end, and leaves its kernel next to nothing to do.
    let sides = [format!("width:={}", width / 8), format!("height:={height}")];
    let upload = Workload::of_bgr(name, size, &["resize_mode:=stretch", "dtype:=uint8", &sides[0], &sides[1]])?;
    for (contender, workload) in [("ours", workload), ("our upload", &upload)] {
        let mut tensor = DeviceTensor::default();
        report(PATH, name, contender, on_host(|turn| convert(engine, workload, workload.frames(turn), &mut tensor))?);
    }

    let (work, buffers) = (Work::new(workload, entries)?, peers.buffers(workload, entries)?);
    let staging = pinned.as_mut_slice()?;
    let mut run = |turn| {
        peers.stage(workload.bytes(turn), staging, buffers.frames)?;
        peer(peers, &work, &buffers)?;
        Ok(stream.synchronize()?)
    };
    report(PATH, name, contender, on_host(&mut run)?);
    run(SMOOTH)?;
    compare(workload, contender, buffers.tensor, &expected)
}
