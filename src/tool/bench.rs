//! `image_to_tensor bench`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;

use super::{SettingsArguments, parse_size, print};
use crate::frame::{Encoding, Frame, FrameFormat};
use crate::recipe::CameraSettings;
use crate::tensor::{Tensor, allocate};

/// Frames take turns until they fill this much, so that none is still in a cache, as a camera's would not be.
const ROTATED_BYTES: usize = 128 << 20;
const DURATION: Duration = Duration::from_secs(1);
const LEAST_RUNS: usize = 20;

#[derive(Args)]
pub(super) struct Bench {
    /// The camera's frame size
    #[arg(long, default_value = "1920x1080", value_name = "WIDTHxHEIGHT", value_parser = parse_size)]
    size: [u32; 2],
    /// The encoding of the cameras that have no `input_encoding`
    #[arg(long, default_value = "bgr8")]
    encoding: String,
    /// Frames in a tensor, unless the cameras have settings of their own
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=crate::base::limits::BATCH as i64))]
    batch: u16,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingsArguments,
}

fn resident_megabytes() -> Result<f64> {
    let pages: f64 = std::fs::read_to_string("/proc/self/statm")?.split(' ').nth(1).unwrap_or_default().parse()?;
    Ok(pages * rustix::param::page_size() as f64 / 1e6)
}

/// As many whole frames as take at least so many bytes.
fn random_frames(format: FrameFormat, bytes: usize) -> Result<Vec<u8>> {
    let mut pixels = allocate(bytes.next_multiple_of(format.packed_bytes()))?;
    fastrand::Rng::with_seed(0).fill(&mut pixels);
    if format.encoding().name().ends_with("32f") {
        // Random bits would be mostly huge, tiny or NaN, which is slower than any camera's floats.
        pixels.as_chunks_mut().0.iter_mut().for_each(|sample| *sample = f32::from(sample[0]).to_le_bytes());
    }
    Ok(pixels)
}

impl Bench {
    pub fn run(&self) -> Result<()> {
        let (_, recipe, mut session) = self.settings.start()?;
        let engine = session.engine_mut();
        let encoding = Encoding::named(&self.encoding)
            .with_context(|| format!("--encoding must be one of {}", Encoding::list(Encoding::ALL)))?;
        let [width, height] = self.size;
        let cameras = recipe.all_cameras();
        let format_of =
            |camera: &CameraSettings| FrameFormat::new(width, height, camera.input_encoding.unwrap_or(encoding));
        let formats = cameras.iter().map(format_of).collect::<Result<Vec<_>, _>>()?;
        let pixels = formats.iter().map(|&format| random_frames(format, ROTATED_BYTES / cameras.len()));
        let pixels = pixels.collect::<Result<Vec<_>>>()?;
        // The cameras take turns, and so do the frames of each.
        let mut frames = (0..).map(|number: usize| {
            let (format, pixels) = (formats[number % cameras.len()], &pixels[number % cameras.len()]);
            let start = number / cameras.len() * format.packed_bytes() % pixels.len();
            Frame::packed(width, height, format.encoding().name(), &pixels[start..][..format.packed_bytes()]).ok()
        });
        let frames_at_once = if recipe.is_for_rig() { cameras.len() } else { self.batch.into() };

        let memory_before = resident_megabytes()?;
        let mut tensor = Tensor::new();
        let mut time_one = || {
            let start = Instant::now();
            let batches = engine.plan_batches(&recipe, frames.by_ref().take(frames_at_once))?;
            batches.iter().try_for_each(|batch| engine.run(batch, &mut tensor)).map(|()| start.elapsed())
        };
        time_one()?;
        let start = Instant::now();
        let mut times = Vec::new();
        while start.elapsed() < DURATION || times.len() < LEAST_RUNS {
            times.push(time_one()?);
        }
        times.sort();
        let [median_us, p99_us] = [50, 99].map(|percent| times[times.len() * percent / 100].as_nanos() as f64 / 1e3);

        let memory_mb = resident_megabytes()? - memory_before;
        let (format, shape) = (formats[0], tensor.info().shape);
        if !self.json {
            return print(format_args!(
                "{format} -> {shape:?} ({recipe}) on {engine}\nmedian {median_us:.0} us, 99th percentile {p99_us:.0} us, over {} runs, in {memory_mb:.0} MB",
                times.len()
            ));
        }
        print(serde_json::json!({
            "median_us": median_us, "p99_us": p99_us, "memory_mb": memory_mb, "runs": times.len(), "frame": format.to_string(), "shape": shape,
            "recipe": recipe.to_string(), "backend": engine.backend().name(), "hardware": engine.to_string(),
        }))
    }
}
