//! Seeded frames and recipes.

use std::fmt;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::noise;
use image_to_tensor::*;

/// A frame's fields, owned.
#[derive(Clone)]
pub struct Shot {
    pub width: u32,
    pub height: u32,
    pub step: u32,
    pub encoding: &'static str,
    pub big_endian: bool,
    pub data: Vec<u8>,
    pub calibration: Option<Calibration>,
}

impl fmt::Debug for Shot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} step {} big_endian {}", self.frame().format(), self.step, self.big_endian)?;
        self.calibration.iter().try_for_each(|calibration| write!(f, " {:?}", calibration.info()))
    }
}

impl Shot {
    /// Random pixels, at the next size up that the encoding allows.
    pub fn new([width, height]: [u32; 2], encoding: &str, slack: u32, big_endian: bool, seed: u64) -> Self {
        let encoding = Encoding::named(encoding).unwrap();
        let sizes =
            [(0, 0), (1, 0), (0, 1), (1, 1), (2, 2)].map(|(x, y)| FrameFormat::new(width + x, height + y, encoding));
        let format = sizes.into_iter().flatten().next().unwrap();
        let step = (format.row_bytes() + slack).next_multiple_of(if encoding.is_planar() { 2 } else { 1 });
        let mut data = noise(step as usize * encoding.lines(format.height()) as usize, seed);
        if encoding.name().ends_with("32f") {
            for sample in data.chunks_mut(step as usize).flat_map(|row| row.as_chunks_mut::<4>().0) {
                let level = match sample[2] {
                    0 => f32::NAN,
                    hole @ 1..=4 if encoding.is_depth() => {
                        [0.0, -1.0, f32::INFINITY, f32::NEG_INFINITY][usize::from(hole - 1)]
                    }
                    _ => f32::from(u16::from_le_bytes([sample[0], sample[1]])) / 257.0,
                };
                *sample = if big_endian { level.to_be_bytes() } else { level.to_le_bytes() };
            }
        }
        let (width, height) = (format.width(), format.height());
        let calibration =
            (width.min(height) > 1).then(|| Calibration::new(camera_info([width, height], seed)).unwrap());
        Self { width, height, step, encoding: encoding.name(), big_endian, data, calibration }
    }

    /// This frame, or a copy of it that lies elsewhere, with its calibration.
    pub fn with<'a>(&'a self, frame: Frame<'a>) -> Entry<'a> {
        Entry::new(frame).with_calibration(&self.calibration)
    }

    pub fn entry(&self) -> Entry<'_> {
        self.with(self.frame())
    }

    /// # Safety
    /// A copy of the data must lie there.
    pub unsafe fn frame_at(&self, address: u64) -> Frame<'static> {
        // SAFETY: the caller vouches for the copy.
        self.frame_from(unsafe { Plane::on_device(address, self.step as usize) })
    }

    /// The same frame, from a plane that starts with a copy of its data.
    pub fn frame_from<'a>(&self, first: Plane<'a>) -> Frame<'a> {
        Frame::from_one_buffer(self.frame().format(), first, self.data.len()).unwrap()
    }

    /// The format, data and step of a copy with a plane for each channel, if the encoding can have that.
    pub fn channels_first(&self) -> Option<(FrameFormat, Vec<u8>, usize)> {
        let plane_rows = self.height + self.width % 3;
        let format = self.frame().format().channels_first(plane_rows).ok()?;
        let [size, pixel_bytes] =
            [format.encoding().sample_bytes(), format.encoding().pixel_bytes()].map(|it| it as usize);
        let step = format.row_bytes() as usize + self.height as usize % 4;
        let mut data = vec![0xa5; (2 * plane_rows + self.height) as usize * step];
        for (y, row) in self.data.chunks(self.step as usize).enumerate() {
            for (x, pixel) in row.chunks(pixel_bytes).take(self.width as usize).enumerate() {
                for (channel, sample) in pixel.chunks(size).take(3).enumerate() {
                    data[(channel * plane_rows as usize + y) * step + x * size..][..size].copy_from_slice(sample);
                }
            }
        }
        Some((format, data, step))
    }

    pub fn frame(&self) -> Frame<'_> {
        let Self { width, height, step, encoding, big_endian, ref data, .. } = *self;
        Frame::new(RawFrame { width, height, step, encoding, big_endian, data }, None).unwrap()
    }
}

/// Any of the lens models, often with binning, a ROI or a stereo rig's R, and with a view that may be wider than the frame.
fn camera_info(size: [u32; 2], seed: u64) -> CameraInfo {
    let mut rng = fastrand::Rng::with_seed(seed);
    let binning = [rng.u32(0..3), rng.u32(0..4)];
    let [width, height] = [0, 1].map(|axis| size[axis] * binning[axis].max(1));
    let roi = if rng.bool() { [rng.u32(0..20), rng.u32(1..20), width, height] } else { [0; 4] };
    let (width, height) = (width + roi[0] * 2, height + roi[1] * 3);
    let models = [
        ("plumb_bob", 5),
        ("plumb_bob", 4),
        ("rational_polynomial", 8),
        ("rational_polynomial", 12),
        ("equidistant", 4),
        ("equidistant", 4),
        ("plumb_bob", 0),
    ];
    let ((model, count), is_stereo) = (models[rng.usize(..models.len())], rng.bool());
    let mut around = |middle: f64, spread: f64| middle + (rng.f64() * 2.0 - 1.0) * spread;
    let d = (0..count).map(|n| around(0.0, if n < 2 { 0.3 } else { 0.02 })).collect();
    let (focal, x, y) =
        (f64::from(width.max(height)) * around(0.8, 0.3), f64::from(width) / 2.0, f64::from(height) / 2.0);
    let k = [focal, 0.0, around(x, x / 8.0), 0.0, focal * around(1.0, 0.05), around(y, y / 8.0), 0.0, 0.0, 1.0];
    let zoomed = focal * around(0.9, 0.4);
    let p = [zoomed, 0.0, around(x, x / 8.0), -40.0, 0.0, zoomed, around(y, y / 8.0), 0.0, 0.0, 0.0, 1.0, 0.0];
    // The rotation keeps the optical axis near the middle, however narrow the frame is.
    let most_angle = (x.min(y) / zoomed / 8.0).min(0.1);
    let [(a, b), (c, e)] = [(); 2].map(|()| if is_stereo { around(0.0, most_angle).sin_cos() } else { (0.0, 1.0) });
    let r = [b * e, -a, b * c, a * e, b, a * c, -c, 0.0, e];
    CameraInfo { width, height, distortion_model: model.into(), d, k, r, p, binning, roi }
}

pub fn side() -> impl Strategy<Value = u32> {
    prop_oneof![2 => 1..=4_u32, 5 => 1..=48_u32, 2 => 1..=300_u32]
}

pub fn shots() -> impl Strategy<Value = Shot> {
    // 8-bit encodings have the most code of their own.
    let eight_bit: Vec<_> = Encoding::ALL.iter().copied().filter(|encoding| encoding.sample_bytes() == 1).collect();
    // Depth takes other recipes.
    let colors: Vec<_> = Encoding::ALL.iter().copied().filter(|encoding| !encoding.is_depth()).collect();
    let encodings = prop_oneof![select(colors), select(eight_bit)];
    ([side(), side()], encodings, prop_oneof![Just(0), 0..9_u32], any::<bool>(), any::<u64>())
        .prop_map(|(size, encoding, slack, big_endian, seed)| Shot::new(size, encoding.name(), slack, big_endian, seed))
}

fn with_values(options: RecipeOptions, style: u8) -> RecipeOptions {
    let is_gray = options.color_order == ColorOrder::Gray;
    let (mean, std) =
        if is_gray { (vec![0.45], vec![0.22]) } else { (vec![0.485, 0.456, 0.406], vec![0.229, 0.224, 0.225]) };
    let shift = if options.dtype == Dtype::Int8 { -128 } else { 0 };
    match style {
        0 => RecipeOptions { quant_zero_point: shift, ..options },
        1 => RecipeOptions { divide_by: 255.0, quant_scale: 1.0 / 255.0, quant_zero_point: shift, ..options },
        _ => {
            RecipeOptions { divide_by: 255.0, mean, std, quant_scale: 0.0157, quant_zero_point: 114 + shift, ..options }
        }
    }
}

/// Recipes with every parameter drawn at once, but with the frame's levels and lens as they are, and no crop.
pub fn recipes() -> impl Strategy<Value = RecipeOptions> {
    let source = (select(vec![16, 16, 15, 12]), select(YuvMatrix::ALL), select(Rotation::ALL), select(Flip::ALL));
    let fit = (
        select(ResizeMode::ALL),
        [side(), side()],
        select(Placement::ALL),
        select(vec![0, 0, 8, 32]),
        any::<bool>(),
        select(SizeFormula::ALL),
    );
    let edges =
        (1..40_u32, prop_oneof![Just(0), 1..80_u32], any::<bool>(), [select(Rounding::ALL), select(Rounding::ALL)]);
    let output = (select(Interpolation::ALL), select(ColorOrder::ALL), select(Dtype::ALL), select(Layout::ALL));
    let multiple = || prop_oneof![3 => Just(0), 1 => 1..=16_u32];
    let size = || prop::option::weighted(0.15, [side(), side()]);
    let sizes = (multiple(), size(), size(), multiple());
    let pad_value = select(vec![[114.0; 3], [0.0; 3], [127.5; 3], [123.675, 0.0, 255.0]]);
    (source, fit, edges, sizes, output, pad_value, 0..3_u8).prop_map(
        |(source, fit, edges, sizes, output, pad_value, style)| {
            let (input_bits, yuv_matrix, rotate, flip) = source;
            let (resize_mode, [width, height], placement, pad_multiple, allow_upscale, size_formula) = fit;
            let (shortest_edge, longest_edge, center_crop, [size_rounding, crop_rounding]) = edges;
            let (size_multiple, center_crop_size, pad_to_size, pad_to_multiple) = sizes;
            let (interpolation, color_order, dtype, layout) = output;
            let (size_multiple, center_crop) = (size_multiple.min(width).min(height), center_crop && center_crop_size.is_none());
            let pad_value = if color_order == ColorOrder::Gray { pad_value[0].into() } else { PadValue(pad_value) };
            #[rustfmt::skip]
            let options = RecipeOptions {
                input_bits, yuv_matrix, rotate, flip, resize_mode, width, height, placement, pad_multiple, allow_upscale,
                shortest_edge, longest_edge, center_crop, size_rounding, crop_rounding, size_multiple, center_crop_size,
                pad_to_size, pad_to_multiple, size_formula, interpolation, color_order, dtype, layout, pad_value,
                ..Default::default()
            };
            with_values(options, style)
        },
    )
}

/// A frame with a recipe, which may change its levels, rectify it and crop it.
pub fn cases() -> impl Strategy<Value = (Shot, RecipeOptions)> {
    let range = prop::option::weighted(0.15, (0..100_u8, 130..300_u16));
    let gains = prop::option::weighted(0.2, [1..40_u8, 1..40, 1..40]);
    let camera = (range, gains, prop::bool::weighted(0.3), prop::option::weighted(0.3, any::<[u32; 4]>()));
    (shots(), recipes(), camera).prop_map(|(shot, options, (range, gains, rectify, crop))| {
        let unit = if shot.encoding.ends_with("16") { 257.0 } else { 1.0 };
        let options = RecipeOptions {
            input_range: range.map(|(low, high)| [f64::from(low) * unit, f64::from(high) * unit]),
            white_balance: gains.map_or([1.0; 3], |gains| gains.map(|gain| f64::from(gain) / 10.0)),
            rectify: rectify && shot.calibration.is_some(),
            ..options
        };
        let crop = crop.map(|[x, y, width, height]| {
            let (x, y) = (x % shot.width, y % shot.height);
            [x, y, 1 + width % (shot.width - x), 1 + height % (shot.height - y)]
        });
        (shot, RecipeOptions { crop, ..options })
    })
}

/// Real cameras' sizes, and the extremes.
pub fn large_cases() -> impl Iterator<Item = (Shot, RecipeOptions)> {
    let cases = [
        ([3840, 2160], "bgr8", "yolox"),
        ([1920, 1080], "bgr8", "yolox"),
        ([1280, 720], "bgr8", "yolox"),
        ([1936, 1216], "rgba8", "ultralytics"),
        ([1280, 720], "yuyv", "width:=416 height:=416 rotate:=90"),
        ([1280, 720], "nv12", "dtype:=float16"),
        ([1224, 1024], "bayer_rggb8", "yolox_legacy"),
        ([1280, 720], "rgb8", "torchvision"),
        ([1280, 720], "rgb8", "torchvision interpolation:=torch_bicubic"),
        ([848, 480], "yuyv", "smolvla"),
        ([320, 240], "mono8", "resize_uint8"),
        ([1936, 1216], "bgr8", "yolox rectify:=true"),
        ([1280, 720], "i420", "rectify:=true white_balance:=[1.9,1,1.5]"),
        ([640, 480], "bgr8", "mmdetection"),
        ([1280, 720], "bgr8", "resize_mode:=stretch interpolation:=cubic"),
        ([720, 1280], "yuyv", "interpolation:=cubic rotate:=90"),
        ([1936, 1216], "bgr8", "interpolation:=area"),
        ([1920, 1080], "rgb8", "interpolation:=area"),
        ([1280, 720], "mono8", "resize_mode:=stretch width:=640 height:=360 interpolation:=area rotate:=180"),
        ([1280, 720], "rgb8", "resize_mode:=stretch width:=180 height:=640 interpolation:=area rotate:=270"),
        ([16384, 1], "bgr8", "torchvision shortest_edge:=1 width:=16384 height:=2"),
        ([2, 16384], "mono16", "resize_mode:=stretch width:=3 height:=2 interpolation:=pillow_bicubic"),
        ([1, 16384], "mono8", "resize_mode:=shortest_edge shortest_edge:=17 color_order:=gray dtype:=uint8"),
    ];
    cases
        .into_iter()
        .map(|(size, encoding, words)| (Shot::new(size, encoding, 0, false, 1), super::recipe(words).options().clone()))
}

/// Runs `test` on `count` values, the same ones every time.
pub fn for_all<S: Strategy>(count: u32, strategy: S, test: impl FnMut(S::Value)) {
    let config =
        Config { cases: count, rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Config::default() };
    let test = std::cell::RefCell::new(test);
    let result = TestRunner::new(config).run(&strategy, |value| {
        test.borrow_mut()(value);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}
