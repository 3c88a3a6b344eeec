//! Seeded frames and recipes.

use std::fmt;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::noise;
use crate::*;

/// A frame's fields, owned.
#[derive(Clone)]
pub struct Shot {
    pub width: u32,
    pub height: u32,
    pub step: u32,
    pub encoding: &'static str,
    pub big_endian: bool,
    pub data: Vec<u8>,
}

impl fmt::Debug for Shot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} step {} big_endian {}", self.frame().format(), self.step, self.big_endian)
    }
}

impl Shot {
    /// Random pixels, at the next size up that the encoding allows.
    pub fn new([width, height]: [u32; 2], encoding: &str, slack: u32, big_endian: bool, seed: u64) -> Self {
        let encoding = Encoding::named(encoding).unwrap();
        let sizes =
            [(0, 0), (1, 0), (0, 1), (1, 1), (2, 2)].map(|(x, y)| FrameFormat::new(width + x, height + y, encoding));
        let format = sizes.into_iter().flatten().next().unwrap();
        let step = format.row_bytes() + slack;
        let mut data = noise(step as usize * encoding.lines(format.height) as usize, seed);
        if encoding.name().ends_with("32f") {
            for sample in data.chunks_mut(step as usize).flat_map(|row| row.as_chunks_mut::<4>().0) {
                let level = if sample[2] == 0 {
                    f32::NAN
                } else {
                    f32::from(u16::from_le_bytes([sample[0], sample[1]])) / 257.0
                };
                *sample = if big_endian { level.to_be_bytes() } else { level.to_le_bytes() };
            }
        }
        Self { width: format.width, height: format.height, step, encoding: encoding.name(), big_endian, data }
    }

    /// # Safety
    /// A copy of the data must lie there.
    #[cfg(feature = "cuda")]
    pub unsafe fn frame_at(&self, address: u64) -> Frame<'static> {
        // SAFETY: passed on to the caller.
        self.frame_from(unsafe { Plane::on_device(address, self.step as usize) })
    }

    /// The same frame, from a plane that starts with a copy of its data.
    #[cfg(feature = "cuda")]
    pub fn frame_from<'a>(&self, first: Plane<'a>) -> Frame<'a> {
        let format = self.frame().format();
        let planes = Vec::from_iter([first].into_iter().chain(format.chroma_after(first, self.height as usize)));
        Frame::from_planes(format, &planes).unwrap()
    }

    pub fn frame(&self) -> Frame<'_> {
        let Self { width, height, step, encoding, big_endian, ref data } = *self;
        Frame::new(RawFrame { width, height, step, encoding, big_endian, data }, None).unwrap()
    }
}

fn side() -> impl Strategy<Value = u32> {
    prop_oneof![2 => 1..=4_u32, 5 => 1..=48_u32, 2 => 1..=300_u32]
}

pub fn shots() -> impl Strategy<Value = Shot> {
    // 8-bit encodings have the most code of their own.
    let eight_bit: Vec<_> = Encoding::ALL.iter().copied().filter(|encoding| encoding.depth as u32 == 1).collect();
    let encodings = prop_oneof![select(Encoding::ALL), select(eight_bit)];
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

/// Recipes with every parameter drawn at once, but no crop.
pub fn recipes() -> impl Strategy<Value = RecipeOptions> {
    let source = (select(vec![16, 16, 15, 12]), select(YuvMatrix::ALL), select(Rotation::ALL), select(Flip::ALL));
    let fit =
        (select(ResizeMode::ALL), [side(), side()], select(Placement::ALL), select(vec![0, 0, 8, 32]), any::<bool>());
    let edges =
        (1..40_u32, prop_oneof![Just(0), 1..80_u32], any::<bool>(), [select(Rounding::ALL), select(Rounding::ALL)]);
    let output = (select(Interpolation::ALL), select(ColorOrder::ALL), select(Dtype::ALL), select(Layout::ALL));
    (source, fit, edges, output, select(vec![114.0, 0.0, 127.5]), 0..3_u8).prop_map(
        |(source, fit, edges, output, pad_value, style)| {
            let (input_bits, yuv_matrix, rotate, flip) = source;
            let (resize_mode, [width, height], placement, pad_multiple, allow_upscale) = fit;
            let (shortest_edge, longest_edge, center_crop, [size_rounding, crop_rounding]) = edges;
            let (interpolation, color_order, dtype, layout) = output;
            #[rustfmt::skip]
        let options = RecipeOptions {
            input_bits, yuv_matrix, rotate, flip, resize_mode, width, height, placement, pad_multiple, allow_upscale,
            shortest_edge, longest_edge, center_crop, size_rounding, crop_rounding, interpolation, color_order, dtype,
            layout, pad_value, ..Default::default()
        };
            with_values(options, style)
        },
    )
}

/// A frame with a recipe, which may crop it.
pub fn cases() -> impl Strategy<Value = (Shot, RecipeOptions)> {
    (shots(), recipes(), prop::option::weighted(0.3, any::<[u32; 4]>())).prop_map(|(shot, options, crop)| {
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
        ([320, 240], "mono8", "resize_uint8"),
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
