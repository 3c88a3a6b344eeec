//! The way back from a tensor to an image.

use proptest::prelude::*;
use proptest::sample::select;

use super::generate::{cases, for_all};
use super::{convert, engine, noise, recipe};
use crate::*;

fn restore(tensor: &Tensor, options: ImageOptions) -> Image {
    engine(Backend::Cpu).restore(tensor.info(), tensor.data(), 0, &options).unwrap()
}

/// A tensor's image must be the CPU's, and must be what the recipe gives without normalising.
pub fn check_restore(engine: &mut Engine) {
    let sizes = [prop_oneof![Just(0), 1..60_u32], prop_oneof![Just(0), 1..60_u32]];
    let images = (select(ImageEncoding::ALL), any::<bool>(), sizes, select(Interpolation::ALL));
    for_all(400, (cases(), images), |((shot, options), (encoding, remove_padding, [width, height], interpolation))| {
        let tensor = convert(&Recipe::new(options.clone()).unwrap(), shot.entry());
        let image = ImageOptions { encoding, remove_padding, width, height, interpolation };
        assert!(engine.restore(tensor.info(), tensor.data(), 0, &image).unwrap() == restore(&tensor, image));

        let is_gray = options.color_order == ColorOrder::Gray;
        let RecipeOptions { divide_by, mean, std, dtype, .. } = RecipeOptions::default();
        let color_order = if is_gray { ColorOrder::Gray } else { ColorOrder::Rgb };
        let plain = RecipeOptions { color_order, divide_by, mean, std, dtype, layout: Layout::Nhwc, ..options.clone() };
        let [first, second, third] = options.pad_value.0;
        let pad_value =
            if options.color_order == ColorOrder::Bgr { PadValue([third, second, first]) } else { options.pad_value };
        let plain = RecipeOptions { pad_value, ..plain };
        let encoding = if is_gray { ImageEncoding::Mono8 } else { ImageEncoding::Rgb8 };
        let found =
            engine.restore(tensor.info(), tensor.data(), 0, &ImageOptions { encoding, ..Default::default() }).unwrap();
        // Half a level for rounding, and what the element type lost: int8 saturates under ImageNet's normalisation.
        let lost = match options.dtype {
            Dtype::Float32 => 0.01,
            Dtype::Float16 => 0.2,
            _ if options.mean[0] == 0.0 => 0.51,
            _ => return,
        };
        for (&found, expected) in found.data().iter().zip(convert(&Recipe::new(plain).unwrap(), shot.entry()).floats())
        {
            assert!((f32::from(found) - expected.clamp(0.0, 255.0)).abs() <= 0.5 + lost, "{found} for {expected}");
        }
    });
}

#[test]
fn restoring_undoes_the_normalisation() {
    check_restore(&mut engine(Backend::Cpu));
}

#[test]
fn each_encoding_holds_the_same_colour() {
    let tensor =
        convert(&recipe("yolox_legacy width:=1 height:=1"), Frame::packed(1, 1, "rgb8", &[200, 100, 50]).unwrap());
    let data = |encoding| restore(&tensor, ImageOptions { encoding, ..Default::default() }).data().to_vec();
    assert_eq!(data(ImageEncoding::Rgb8), [200, 100, 50]);
    assert_eq!(data(ImageEncoding::Bgr8), [50, 100, 200]);
    assert_eq!(data(ImageEncoding::Rgba8), [200, 100, 50, 255]);
    assert_eq!(data(ImageEncoding::Mono8), [124]);
    let floats: Vec<f32> = bytemuck::pod_collect_to_vec(&data(ImageEncoding::Rgba32f));
    assert!(floats.iter().zip([200.0, 100.0, 50.0, 255.0]).all(|(found, expected)| (found - expected).abs() < 1e-3));
}

#[test]
fn padding_is_removed_before_resizing() {
    let data = noise(4 * 2 * 3, 0);
    let tensor = convert(&recipe("ultralytics width:=4 height:=8"), Frame::packed(4, 2, "rgb8", &data).unwrap());
    assert_eq!(restore(&tensor, ImageOptions { remove_padding: true, ..Default::default() }).data(), data);
    let options =
        ImageOptions { remove_padding: true, width: 8, interpolation: Interpolation::Nearest, ..Default::default() };
    let doubled = restore(&tensor, options);
    assert_eq!(doubled.format().to_string(), "8x4 rgb8");
    assert_eq!(doubled.data()[..12], [&data[..3], &data[..3], &data[3..6], &data[3..6]].concat());
}

#[test]
fn a_networks_output_is_clipped_before_it_is_resized() {
    let info = TensorInfo {
        shape: [2, 1, 1, 3],
        color_order: ColorOrder::Gray,
        divide_by: 255.0,
        mean: vec![],
        std: vec![],
        ..Default::default()
    };
    let data: &[u8] = bytemuck::cast_slice(&[0.0, 0.0, 0.0, f32::NAN, 7.0, -7.0]);
    let options = ImageOptions { encoding: ImageEncoding::Mono8, width: 6, height: 1, ..Default::default() };
    assert_eq!(engine(Backend::Cpu).restore(&info, data, 1, &options).unwrap().data(), [0, 64, 191, 191, 64, 0]);

    let refusal =
        |info: &TensorInfo, entry| engine(Backend::Cpu).restore(info, data, entry, &options).unwrap_err().to_string();
    assert!(refusal(&info, 2).contains("no entry 2"));
    assert!(refusal(&TensorInfo { shape: [1, 2, 1, 3], ..info.clone() }, 0).contains("2 channels"));
    assert!(refusal(&TensorInfo { shape: [1, 1, 1, 3], ..info.clone() }, 0).contains("24 bytes"));
    assert!(refusal(&TensorInfo { divide_by: 0.0, ..info.clone() }, 0).contains("divide_by"));
}
