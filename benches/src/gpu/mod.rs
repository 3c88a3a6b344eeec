//! The GPU's paths, and what they all need: our engine, the peers, and memory for both.

mod frames;
mod jpeg;
mod kernels;
mod peers;
mod whole_frames;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr, PinnedHostSlice, result};
use image_to_tensor::{Backend, DeviceTensor, Dtype, Engine, EngineOptions, Entry, Tensor};

use self::peers::{Peers, THREADS};
use crate::timing::{Timing, report_agreement, report_fact, sampled};
use crate::workload::{SMOOTH, Workload};

/// Past the largest workload's frames, with all their turns.
const PINNED_BYTES: usize = 640 << 20;

pub struct Gpu {
    engine: Engine,
    stream: Arc<CudaStream>,
    peers: Peers,
    pinned: PinnedHostSlice<u8>,
    /// Bytes in a microsecond: read plus written on the device, up from pinned memory, and down to it.
    bandwidths: [f64; 3],
}

pub fn run(peers: &Path) -> Result<()> {
    let mut gpu = Gpu::new(peers)?;
    for workload in Workload::all()? {
        let workload = workload?;
        kernels::run(&mut gpu, &workload)?;
        frames::run(&mut gpu, &workload)?;
    }
    whole_frames::run(&mut gpu)
}

pub fn run_jpegs(peers: &Path, files: &[String]) -> Result<()> {
    let mut gpu = Gpu::new(peers)?;
    files.iter().try_for_each(|file| jpeg::run(&mut gpu, file.as_ref()))
}

fn address<T>(slice: &CudaSlice<T>) -> u64 {
    slice.device_ptr(slice.stream()).0
}

/// The GPU's time for each of `repeats` calls of `queue` that run back to back, without the host's time to queue them.
fn on_device(peers: &Peers, repeats: usize, mut queue: impl FnMut(usize) -> Result<()>) -> Result<Timing> {
    let event = || peers.stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
    let timing = sampled(|sample| {
        peers.hold(2000)?;
        let start = event()?;
        (sample * repeats..).take(repeats).try_for_each(&mut queue)?;
        Ok(f64::from(start.elapsed_ms(&event()?)?) * 1e3 / repeats as f64)
    });
    Ok(Timing { cpu_us: None, ..timing? })
}

/// Our whole way to a complete tensor on the GPU.
fn convert<'a>(
    engine: &mut Engine,
    workload: &Workload,
    frames: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    tensor: &mut DeviceTensor,
) -> Result<()> {
    let batch = engine.plan(&workload.recipe, frames)?;
    Ok(engine.run_on_device(&batch, tensor)?)
}

impl Gpu {
    fn new(peers: &Path) -> Result<Self> {
        let engine = Engine::new(&EngineOptions { backend: Backend::Cuda, threads: THREADS, ..Default::default() })?;
        let stream = engine.stream().context("the engine has a GPU")?.clone();
        let peers = Peers::new(peers, stream.clone())?;

        let (from, mut to) = (stream.alloc_zeros::<u8>(PINNED_BYTES)?, stream.alloc_zeros::<u8>(PINNED_BYTES)?);
        // SAFETY: the memory is filled, by the download, before it is read.
        let mut pinned = unsafe { stream.context().alloc_pinned_with_flags::<u8>(PINNED_BYTES, 0) }?;
        let down = on_device(&peers, 1, |_| Ok(stream.memcpy_dtoh(&from, &mut pinned)?))?.median_us;
        let up = on_device(&peers, 1, |_| Ok(stream.memcpy_htod(&pinned, &mut to)?))?.median_us;
        let within = on_device(&peers, 4, |_| Ok(stream.memcpy_dtod(&from, &mut to)?))?.median_us;
        let bandwidths = [within / 2.0, up, down].map(|time| PINNED_BYTES as f64 / time);
        report_fact("GPU back end", &engine);
        for (name, bandwidth) in
            ["Device copy, read plus written", "Pinned upload", "Pinned download"].iter().zip(bandwidths)
        {
            report_fact(name, format_args!("{:.1} GB/s", bandwidth / 1e3));
        }
        Ok(Self { engine, stream, peers, pinned, bandwidths })
    }

    /// Our result for the smooth frames.
    fn expected(&mut self, workload: &Workload) -> Result<Vec<f32>> {
        let mut tensor = Tensor::new();
        self.engine.convert(&workload.recipe, workload.frames(SMOOTH), &mut tensor)?;
        Ok(tensor.floats().collect())
    }
}

/// Reports how far a peer's complete tensor at this address is from ours.
fn compare(workload: &Workload, contender: &str, tensor: u64, expected: &[f32]) -> Result<()> {
    let dtype = workload.recipe.options().dtype;
    let mut bytes = vec![0_u8; expected.len() * dtype.size()];
    // SAFETY: the peer's tensor is as long as ours.
    unsafe { result::memcpy_dtoh_sync(&mut bytes, tensor) }?;
    let found: Vec<_> = match dtype {
        Dtype::Float32 => bytes.as_chunks().0.iter().map(|&element| f32::from_le_bytes(element)).collect(),
        Dtype::Float16 => {
            bytes.as_chunks().0.iter().map(|&element| half::f16::from_le_bytes(element).to_f32()).collect()
        }
        _ => bytes.iter().map(|&element| element.into()).collect(),
    };
    report_agreement(workload, contender, &found, expected);
    Ok(())
}
