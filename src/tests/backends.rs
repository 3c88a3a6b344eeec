//! Holds the back ends to the reference, and to each other.

use fearless_simd::Level;
use proptest::prelude::*;

use super::generate::{Shot, cases, for_all, large_cases, recipes, shots};
use super::{convert, engine, recipe, reference};
use crate::*;

/// One long-lived engine and tensor must give the reference's result and the CPU's bits, on first use and on reuse.
pub fn check_engine(engine: &mut Engine, count: u32) {
    let mut tensor = Tensor::new();
    let mut check = |(shot, options): (Shot, RecipeOptions)| {
        let recipe = Recipe::new(options).unwrap();
        let mut other = shot.clone();
        other.data.reverse();
        for shot in [&other, &shot] {
            engine.convert(&recipe, [shot.entry()], &mut tensor).unwrap();
            assert!(
                tensor.data() == convert(&recipe, shot.entry()).data(),
                "{shot:?} differs from the CPU's: {recipe}"
            );
        }
        reference::check(&shot, recipe.options(), &tensor);
    };
    for_all(count, cases(), &mut check);
    large_cases().for_each(check);
}

/// A batch must equal its frames one by one, with padding for the absent ones.
pub fn check_batches(engine: &mut Engine, count: u32) {
    let mut tensor = Tensor::new();
    let picks = prop::collection::vec(prop::option::weighted(0.8, 0..3_usize), 1..8);
    for_all(count, ([shots(), shots(), shots()], [picks.clone(), picks], recipes()), |(shots, batches, options)| {
        let recipe =
            Recipe::new(RecipeOptions { resize_mode: ResizeMode::Letterbox, pad_multiple: 0, ..options }).unwrap();
        let all_padding = convert(&recipe, Entry::new(shots[0].frame()).with_boxes(&[[0.0; 4]]));
        reference::check_padding(recipe.options(), &all_padding);
        for picks in batches.iter().filter(|picks| picks.iter().any(Option::is_some)) {
            let frames = picks.iter().map(|pick| pick.map(|n| shots[n].frame()));
            engine.convert(&recipe, frames.clone(), &mut tensor).unwrap();
            let entries = tensor.data().chunks(tensor.data().len() / picks.len()).zip(&tensor.info().letterboxes);
            for (frame, (data, letterbox)) in frames.zip(entries) {
                let alone = frame.map(|frame| convert(&recipe, frame));
                assert!(data == alone.as_ref().unwrap_or(&all_padding).data());
                assert_eq!(*letterbox, alone.map(|alone| alone.info().letterboxes[0]).unwrap_or_default());
            }
        }
    });
}

#[test]
fn cpu_equals_the_reference() {
    check_engine(&mut engine(Backend::Cpu), 3000);
}

#[test]
fn cpu_batches_equal_single_frames() {
    check_batches(&mut engine(Backend::Cpu), 150);
}

fn every_kind_of_cpu() -> Vec<Engine> {
    #[cfg(target_arch = "x86_64")]
    let older = [Level::new().as_sse4_2().map(Level::Sse4_2), Level::new().as_avx2().map(Level::Avx2)];
    #[cfg(not(target_arch = "x86_64"))]
    let older = [None];
    let levels = older.into_iter().flatten().chain([Level::baseline()]);
    levels.map(|level| Engine::on_cpu(1, level)).chain([Engine::on_cpu(3, Level::new())]).collect()
}

/// Random sizes seldom hit this ratio, and it has code of its own.
#[test]
fn halving_equals_the_reference() {
    let (mut engines, mut tensor) = (every_kind_of_cpu(), Tensor::new());
    let encodings = prop::sample::select(vec!["bgr8", "rgba8", "mono8", "yuyv", "i420", "bayer_grbg8"]);
    for_all(
        600,
        ([1..70_u32, 1..9], [0..3_u32, 0..3], encodings, recipes()),
        |([width, height], [x, y], encoding, options)| {
            let shot = Shot::new([2 * (x + width + 1), 2 * (y + height + 1)], encoding, 2 * y, false, width.into());
            let (resize_mode, interpolation) = (ResizeMode::Stretch, Interpolation::Linear);
            let crop = Some([x, y, 2 * width, 2 * height]);
            let is_upright = matches!(options.rotate, Rotation::None | Rotation::Half);
            let [width, height] = if is_upright { [width, height] } else { [height, width] };
            let recipe =
                Recipe::new(RecipeOptions { resize_mode, interpolation, crop, width, height, ..options }).unwrap();
            for engine in &mut engines {
                engine.convert(&recipe, [shot.entry()], &mut tensor).unwrap();
                reference::check(&shot, recipe.options(), &tensor);
            }
        },
    );
}

#[test]
fn every_instruction_set_and_thread_count_gives_the_same_bits() {
    let mut engines = every_kind_of_cpu();
    for_all(1000, cases(), |(shot, options)| {
        let recipe = Recipe::new(options).unwrap();
        let expected = convert(&recipe, shot.entry());
        for engine in &mut engines {
            let mut tensor = Tensor::new();
            engine.convert(&recipe, [shot.entry()], &mut tensor).unwrap();
            assert!(tensor.data() == expected.data(), "{engine}");
        }
    });
}

/// In a frame whose pixels hold their own coordinates, the tensor shows where `to_source` should point.
#[test]
fn to_source_points_at_the_pixel_that_is_shown() {
    for_all(500, cases(), |(Shot { width, height, .. }, options)| {
        let centers = (0..width * height).flat_map(|n| [(n % width) as f32 + 0.5, (n / width) as f32 + 0.5, 0.0]);
        let data: Vec<u8> = centers.flat_map(f32::to_le_bytes).collect();
        let plain = recipe("interpolation:=linear_float layout:=nhwc").options().clone();
        let RecipeOptions { interpolation, color_order, divide_by, mean, std, dtype, layout, .. } = plain;
        let options = RecipeOptions { interpolation, color_order, divide_by, mean, std, dtype, layout, ..options };
        let options = RecipeOptions { input_range: None, white_balance: [1.0; 3], rectify: false, ..options };
        let [left, top, crop_width, crop_height] = options.crop.unwrap_or([0, 0, width, height]).map(f64::from);
        let tensor = convert(&Recipe::new(options).unwrap(), Frame::packed(width, height, "rgb32f", &data).unwrap());

        let letterbox = tensor.info().letterboxes[0];
        let [a, b, c, d, e, f] = letterbox.source_pixels_to_tensor();
        for n in 0..letterbox.content_width * letterbox.content_height {
            let (x, y) =
                (letterbox.pad_left + n % letterbox.content_width, letterbox.pad_top + n / letterbox.content_width);
            let shown = &tensor.as_f32().unwrap()[(y as usize * tensor.info().shape[2] + x as usize) * 3..];
            let [u, v] = letterbox.point_to_source([x, y].map(|corner| f64::from(corner) + 0.5));
            assert!((u.clamp(left + 0.5, left + crop_width - 0.5) - f64::from(shown[0])).abs() < 1e-3);
            assert!((v.clamp(top + 0.5, top + crop_height - 0.5) - f64::from(shown[1])).abs() < 1e-3);
            let (u, v) = (u - 0.5, v - 0.5);
            assert!((a * u + b * v + c - f64::from(x)).abs() + (d * u + e * v + f - f64::from(y)).abs() < 1e-6);
        }
    });
}
