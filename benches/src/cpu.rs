//! One thread, host frame to host tensor: ours, fast_image_resize and kornia.

use anyhow::Result;
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use fearless_simd::{Level, dispatch};
use image_to_tensor::{
    Backend, ColorOrder, Dtype, Engine, EngineOptions, Interpolation, Recipe, RecipeOptions, Tensor,
};
use kornia_image::InterpolationMode;
use kornia_imgproc::preprocess::Preprocessor;
use kornia_imgproc::resize::resize_fast_rgb_aa;

use crate::timing::{Timing, on_host, report, report_agreement, report_fact};
use crate::workload::{SMOOTH, Workload};

const PATH: &str = "cpu";
const ONE_THREAD: EngineOptions = EngineOptions { backend: Backend::Cpu, threads: 1, gpu: 0 };

pub struct Cpu {
    engine: Engine,
    /// Bytes read plus bytes written, in a microsecond.
    bandwidth: f64,
}

impl Cpu {
    pub fn new() -> Result<Self> {
        let engine = Engine::new(&ONE_THREAD)?;
        let (from, mut to) = (vec![1_u8; 256 << 20], vec![2_u8; 4 << 20]);
        let Timing { median_us: time, .. } = on_host(|turn| {
            std::hint::black_box(&mut to).copy_from_slice(&from[turn % 64 * (4 << 20)..][..4 << 20]);
            Ok(())
        })?;
        let bandwidth = 2.0 * to.len() as f64 / time;
        report_fact("CPU back end", &engine);
        report_fact("Host copy, one thread, read plus written", format_args!("{:.1} GB/s", bandwidth / 1e3));
        Ok(Self { engine, bandwidth })
    }

    pub fn run(&mut self, workload: &Workload) -> Result<()> {
        let floor = (workload.bytes_read + workload.bytes_written()) as f64 / self.bandwidth;
        report(PATH, &workload.name, "floor", Timing::computed(floor));
        let mut tensor = Tensor::new();
        let mut ours = |turn| Ok(self.engine.convert(&workload.recipe, workload.frames(turn), &mut tensor)?);
        report(PATH, &workload.name, "ours", on_host(&mut ours)?);
        if workload.is_antialiased() {
            let options =
                RecipeOptions { interpolation: Interpolation::TorchBilinear, ..workload.recipe.options().clone() };
            let (recipe, mut engine, mut tensor) = (Recipe::new(options)?, Engine::new(&ONE_THREAD)?, Tensor::new());
            let by_torch = |turn| Ok(engine.convert(&recipe, workload.frames(turn), &mut tensor)?);
            report(PATH, &workload.name, "ours, torch_bilinear", on_host(by_torch)?);
        }
        ours(SMOOTH)?;
        // The Rust peers resize only packed pixels.
        if workload.format.encoding().name() == "bgr8" {
            fast_image_resize(workload, &tensor.floats().collect::<Vec<_>>())?;
            kornia(workload)?;
        }
        Ok(())
    }
}

/// What a resizing library leaves to its user: BGR rows to normalised planes, whose padding is already there.
#[inline(always)]
fn to_planes<'a>(workload: &Workload, rows: impl Iterator<Item = &'a [u8]>, entry: &mut [f32]) {
    let ([width, height], [gain, bias]) = (workload.size, workload.gain_and_bias());
    let (first, rest) = entry.split_at_mut(width * height);
    let (green, last) = rest.split_at_mut(width * height);
    let is_rgb = workload.recipe.options().color_order == ColorOrder::Rgb;
    let ((blue, b), (red, r)) = if is_rgb { ((last, 2), (first, 0)) } else { ((first, 0), (last, 2)) };
    for (y, row) in rows.enumerate() {
        let outputs = blue[y * width..].iter_mut().zip(&mut green[y * width..]).zip(&mut red[y * width..]);
        for (((blue, green), red), pixel) in outputs.zip(row.as_chunks::<3>().0) {
            *blue = f32::from(pixel[0]) * gain[b] + bias[b];
            *green = f32::from(pixel[1]) * gain[1] + bias[1];
            *red = f32::from(pixel[2]) * gain[r] + bias[r];
        }
    }
}

fn fast_image_resize(workload: &Workload, expected: &[f32]) -> Result<()> {
    let ([width, height], [x, y, region_width, region_height]) = (workload.content(), workload.region());
    let algorithm = if workload.is_antialiased() { ResizeAlg::Convolution } else { ResizeAlg::Interpolation };
    let options =
        ResizeOptions::new().resize_alg(algorithm(FilterType::Bilinear)).crop(x, y, region_width, region_height);
    let is_bytes = workload.recipe.options().dtype == Dtype::Uint8;
    let (mut resizer, mut resized) =
        (Resizer::new(), vec![0; width * height * 3 * if is_bytes { workload.batch } else { 1 }]);
    let (mut tensor, level) = (vec![114.0; expected.len()], Level::new());
    let mut convert = |turn| {
        let entries = tensor.chunks_mut(expected.len() / workload.batch);
        for (n, (frame, entry)) in workload.bytes(turn).chunks(workload.format.packed_bytes()).zip(entries).enumerate()
        {
            let frame = ImageRef::new(workload.format.width(), workload.format.height(), frame, PixelType::U8x3)?;
            let place = &mut resized[if is_bytes { n * width * height * 3 } else { 0 }..];
            resizer.resize(
                &frame,
                &mut Image::from_slice_u8(width as u32, height as u32, place, PixelType::U8x3)?,
                &options,
            )?;
            if !is_bytes {
                dispatch!(level, _ => to_planes(workload, resized.chunks(width * 3), entry));
            }
        }
        Ok(())
    };
    report(PATH, &workload.name, "fast_image_resize", on_host(&mut convert)?);
    convert(SMOOTH)?;
    let found = if is_bytes { resized.into_iter().map(f32::from).collect() } else { tensor };
    report_agreement(workload, "fast_image_resize", &found, expected);
    Ok(())
}

/// Its fused preprocessor where that fits, which leaves the channels in their order; its resize elsewhere.
fn kornia(workload: &Workload) -> Result<()> {
    let size = [workload.format.width() as usize, workload.format.height() as usize];
    let frames = (0..workload.turns()).flat_map(|turn| workload.bytes(turn).chunks(workload.format.packed_bytes()));
    let frames = frames
        .map(|frame| kornia_image::Image::<u8, 3>::new(size.into(), frame.to_vec()))
        .collect::<Result<Vec<_>, _>>()?;
    let batch = |turn: usize| &frames[turn % workload.turns() * workload.batch..][..workload.batch];
    let [width, height] = workload.size;
    if workload.recipe.options().dtype == Dtype::Float32 && !workload.is_antialiased() {
        let preprocessor = Preprocessor::builder().build()?;
        let tensor = |_| kornia_tensor::Tensor::from_shape_vec([1, 3, height, width], vec![0.0; 3 * width * height]);
        let mut tensors = (0..workload.batch).map(tensor).collect::<Result<Vec<_>, _>>()?;
        let convert = |turn| {
            Ok(batch(turn).iter().zip(&mut tensors).try_for_each(|(frame, tensor)| preprocessor.run(frame, tensor))?)
        };
        report(PATH, &workload.name, "kornia", on_host(convert)?);
        return Ok(());
    }
    let scales = [workload.letterbox.scale_x, workload.letterbox.scale_y];
    let whole = [0, 1].map(|axis| (size[axis] as f64 * scales[axis]).round() as usize);
    let image = |_| kornia_image::Image::<u8, 3>::from_size_val(whole.into(), 0);
    let mut resized = (0..workload.batch).map(image).collect::<Result<Vec<_>, _>>()?;
    let (mut tensor, level) = (vec![0.0; 3 * width * height], Level::new());
    let convert = |turn| {
        for (frame, resized) in batch(turn).iter().zip(&mut resized) {
            // Its bilinear filter never widens, so the antialiased workload takes its bicubic one.
            let mode = if workload.is_antialiased() { InterpolationMode::Bicubic } else { InterpolationMode::Bilinear };
            resize_fast_rgb_aa(frame, resized, mode, workload.is_antialiased())?;
            if workload.is_antialiased() {
                let rows = resized.as_slice().chunks(whole[0] * 3).skip((whole[1] - height) / 2).take(height);
                dispatch!(level, _ => to_planes(workload, rows.map(|row| &row[(whole[0] - width) / 2 * 3..][..width * 3]), &mut tensor));
            }
        }
        Ok(())
    };
    report(PATH, &workload.name, "kornia", on_host(convert)?);
    Ok(())
}
