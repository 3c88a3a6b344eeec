//! The GPU's paths: the kernel alone, and a frame in ordinary memory to a tensor on the device or the host.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaStream, result};
use image_to_tensor::{Backend, DeviceFrames, DeviceTensor, Dtype, Engine, EngineOptions, Tensor};

use crate::gpu_peers::{Frames, Peers, address};
use crate::timing::{on_host, percentiles, report, report_agreement, report_fact};
use crate::workload::{SMOOTH, Workload};

pub struct Gpu {
    engine: Engine,
    clock: Clock,
    /// Bytes in a microsecond: read plus written on the device, up from pinned memory, and down to it.
    bandwidths: [f64; 3],
}

struct Clock {
    stream: Arc<CudaStream>,
    peers: Peers,
}

impl Clock {
    /// The GPU's time for each of `repeats` calls of `queue` that run back to back, without the host's time to queue them.
    fn on_device(&self, repeats: usize, mut queue: impl FnMut(usize) -> Result<()>) -> Result<[f64; 2]> {
        let event = || self.stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        percentiles(|sample| {
            self.peers.hold(2000)?;
            let start = event()?;
            (sample * repeats..).take(repeats).try_for_each(&mut queue)?;
            Ok(f64::from(start.elapsed_ms(&event()?)?) * 1e3 / repeats as f64)
        })
    }
}

impl Gpu {
    pub fn new(peers: &Path) -> Result<Self> {
        let engine = Engine::new(&EngineOptions { backend: Backend::Cuda, ..Default::default() })?;
        let stream = engine.stream().context("the engine has a GPU")?.clone();
        let clock = Clock { peers: Peers::new(peers, stream.clone())?, stream: stream.clone() };

        const BYTES: usize = 256 << 20;
        let (from, mut to) = (stream.alloc_zeros::<u8>(BYTES)?, stream.alloc_zeros::<u8>(BYTES)?);
        // SAFETY: the memory is filled, by the download, before it is read.
        let mut pinned = unsafe { stream.context().alloc_pinned_with_flags::<u8>(BYTES, 0) }?;
        let down = clock.on_device(1, |_| Ok(stream.memcpy_dtoh(&from, &mut pinned)?))?[0];
        let up = clock.on_device(1, |_| Ok(stream.memcpy_htod(&pinned, &mut to)?))?[0];
        let within = clock.on_device(4, |_| Ok(stream.memcpy_dtod(&from, &mut to)?))?[0];
        let bandwidths = [within / 2.0, up, down].map(|time| BYTES as f64 / time);
        report_fact("GPU back end", &engine);
        for (name, bandwidth) in
            ["Device copy, read plus written", "Pinned upload", "Pinned download"].iter().zip(bandwidths)
        {
            report_fact(name, format_args!("{:.1} GB/s", bandwidth / 1e3));
        }
        Ok(Self { engine, clock, bandwidths })
    }

    pub fn run(&mut self, workload: &Workload) -> Result<()> {
        let ([within, up, down], name) = (self.bandwidths, workload.name.as_str());
        let (read, written) = (workload.bytes_read as f64, workload.bytes_written() as f64);
        for (path, floor) in [
            ("kernel", (read + written) / within),
            ("to device", read / up),
            ("to host", (read / up).max(written / down)),
        ] {
            report(path, name, "floor", [floor; 2]);
        }
        let Self { engine, clock, .. } = self;
        let stream = &clock.stream;
        let mut frames =
            (0..workload.turns()).map(|turn| Frames::new(stream, workload, turn)).collect::<Result<Vec<_>>>()?;
        let repeats = if workload.batch == 1 { 16 } else { 1 };

        let mut tensors: Vec<_> = frames.iter().map(|_| DeviceTensor::default()).collect();
        let (format, count) = (workload.format, workload.batch);
        let mut ours = |turn: usize| {
            let (address, tensor) = (address(&frames[turn % frames.len()].whole), &mut tensors[turn % frames.len()]);
            let frames =
                DeviceFrames { format, address, step: format.row_bytes(), stride: format.packed_bytes(), count };
            // SAFETY: the frames stay on the device, in whole words, until the clock has waited for the work.
            Ok(unsafe { engine.queue_device_frames(&workload.recipe, &frames, tensor) }?)
        };
        (0..workload.turns()).try_for_each(&mut ours)?;
        report("kernel", name, "ours", clock.on_device(repeats, ours)?);

        let to_device = on_host(|turn| {
            let batch = engine.plan(&workload.recipe, workload.frames(turn))?;
            Ok(engine.run_on_device(&batch, &mut tensors[0])?)
        });
        report("to device", name, "ours", to_device?);
        let mut tensor = Tensor::new();
        let mut to_host = |turn| Ok(engine.convert(&workload.recipe, workload.frames(turn), &mut tensor)?);
        report("to host", name, "ours", on_host(&mut to_host)?);
        to_host(SMOOTH)?;

        let mut message = vec![0_u8; workload.tensor_bytes()];
        for (contender, mut peer) in clock.peers.for_workload(workload)? {
            report(
                "kernel",
                name,
                contender,
                clock.on_device(repeats, |turn| peer(&frames[turn % frames.len()], turn).map(drop))?,
            );
            let mut with_copies = |turn, message: &mut [u8]| {
                stream.memcpy_htod(workload.bytes(turn), &mut frames[0].whole)?;
                let tensor = peer(&frames[0], 0)?;
                // SAFETY: the tensor is no shorter than the message, and the stream is waited for.
                unsafe { result::memcpy_dtoh_async(message, tensor, stream.cu_stream()) }?;
                Ok(stream.synchronize()?)
            };
            report("to device", name, contender, on_host(|turn| with_copies(turn, &mut []))?);
            report("to host", name, contender, on_host(|turn| with_copies(turn, &mut message))?);
            // kornia always centres the image and divides by 255.
            if contender != "kornia" {
                with_copies(SMOOTH, &mut message)?;
                report_agreement(
                    workload,
                    contender,
                    &floats(&message, tensor.info().dtype),
                    &tensor.floats().collect::<Vec<_>>(),
                );
            }
        }
        Ok(())
    }
}

fn floats(bytes: &[u8], dtype: Dtype) -> Vec<f32> {
    match dtype {
        Dtype::Float32 => bytes.as_chunks().0.iter().map(|&element| f32::from_le_bytes(element)).collect(),
        Dtype::Float16 => {
            bytes.as_chunks().0.iter().map(|&element| half::f16::from_le_bytes(element).to_f32()).collect()
        }
        _ => bytes.iter().map(|&element| element.into()).collect(),
    }
}
