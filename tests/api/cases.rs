//! Small inputs that trip up preprocessors, with their right results.

use crate::support::{convert, cpu_engine, noise, recipe};
use image_to_tensor::*;

fn plan(words: &str, width: u32, height: u32) -> Plan {
    Plan::new(&recipe(words), FrameFormat::new(width, height, Encoding::named("bgr8").unwrap()).unwrap()).unwrap()
}

fn content(words: &str, width: u32, height: u32) -> [u32; 3] {
    let letterbox = plan(words, width, height).letterbox();
    [letterbox.content_width, letterbox.content_height, letterbox.pad_top]
}

fn raw<'a>(width: u32, height: u32, step: u32, encoding: &'a str, data: &'a [u8]) -> RawFrame<'a, 'a> {
    RawFrame { width, height, step, encoding, big_endian: false, data }
}

fn values(words: &str, raw: RawFrame) -> Vec<f32> {
    let recipe = recipe(&format!("{words} layout:=nhwc"));
    convert(&recipe, Frame::new(raw, recipe.options().input_encoding).unwrap()).floats().collect()
}

fn colors(raw: RawFrame) -> Vec<f32> {
    values("resize_mode:=none", raw)
}

fn refusal(raw: RawFrame) -> String {
    Frame::new(raw, None).unwrap_err().to_string()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(found.len() == expected.len() && is_close, "{found:?} is not {expected:?}");
}

#[test]
fn letterboxes_round_as_their_models_do() {
    assert_eq!(content("ultralytics", 1280, 720), [640, 360, 140]);
    assert_eq!(content("ultralytics pad_multiple:=32", 1280, 720), [640, 360, 12]);
    assert_eq!(plan("ultralytics pad_multiple:=32", 1280, 720).size(), [640, 384]);
    assert_eq!(content("ultralytics", 752, 480), [640, 409, 115]);
    assert_eq!(content("yolox", 752, 480), [640, 408, 0]);
    assert_eq!(content("ultralytics", 1280, 721), [640, 360, 140]);
    assert_eq!(content("ultralytics", 1241, 376), [640, 194, 223]);
    assert_eq!(content("yolox", 1241, 376), [639, 193, 0]);
    assert_eq!(content("yolox", 2000, 1), [640, 1, 0]);
    assert_eq!(content("ultralytics allow_upscale:=false", 320, 200), [320, 200, 220]);
    assert_eq!(plan("detr", 1920, 1080).size(), [1333, 750]);
}

#[test]
fn boxes_map_back_sorted_and_clipped() {
    let letterbox = plan("ultralytics", 1280, 720).letterbox();
    assert_eq!(letterbox.box_to_source([0.0, 140.0, 640.0, 500.0]), [0.0, 0.0, 1280.0, 720.0]);
    let turned = plan("rotate:=180", 1280, 720).letterbox();
    assert_eq!(turned.box_to_source([0.0, 0.0, 10.0, 640.0]), [1260.0, 0.0, 1280.0, 720.0]);
}

#[test]
fn height_comes_before_width() {
    let tensor = convert(&recipe("width:=640 height:=384"), Frame::packed(1, 1, "mono8", &[0]).unwrap());
    assert_eq!(tensor.info().shape, [1, 3, 384, 640]);
}

#[test]
fn changing_sizes_get_fresh_padding() {
    let (recipe, mut engine, mut tensor) = (Recipe::default(), cpu_engine(), Tensor::new());
    for (width, height) in [(640, 480), (1280, 1281), (3, 3), (640, 480)] {
        let data = noise(width as usize * height as usize, 0);
        let frame = Frame::packed(width, height, "mono8", &data).unwrap();
        engine.convert(&recipe, [frame], &mut tensor).unwrap();
        assert!(tensor.data() == convert(&recipe, frame).data(), "{width}x{height}");
    }
}

#[test]
fn presets_order_and_normalise_channels() {
    let pixel_and_pad =
        |preset: &str, encoding, data| values(&format!("{preset} width:=2 height:=1"), raw(1, 1, 3, encoding, data));
    assert_close(&pixel_and_pad("default", "bgr8", &[0, 0, 255]), &[255.0, 0.0, 0.0, 114.0, 114.0, 114.0]);
    assert_close(&pixel_and_pad("yolox", "bgr8", &[0, 0, 255]), &[0.0, 0.0, 255.0, 114.0, 114.0, 114.0]);
    assert_close(&pixel_and_pad("ultralytics", "bgr8", &[0, 0, 255]), &[1.0, 0.0, 0.0, 0.447059, 0.447059, 0.447059]);
    for (encoding, red) in [("rgb8", &[255, 0, 0]), ("bgr8", &[0, 0, 255])] {
        assert_close(
            &pixel_and_pad("yolox_legacy", encoding, red),
            &[2.24891, -2.03571, -1.80444, -0.16568, -0.03992, 0.18248],
        );
    }
}

#[test]
fn filters_give_their_originals_levels() {
    let stretch = "resize_mode:=stretch color_order:=gray height:=1";
    assert_eq!(values(&format!("{stretch} width:=4"), raw(2, 1, 2, "mono8", &[0, 255])), [0.0, 64.0, 191.0, 255.0]);
    let stripes = raw(8, 1, 8, "mono8", &[255, 0, 0, 0, 255, 0, 0, 0]);
    assert_eq!(values(&format!("{stretch} width:=2"), stripes), [0.0, 0.0]);
    assert_eq!(values(&format!("{stretch} width:=2 interpolation:=pillow_bilinear"), stripes), [73.0, 46.0]);
}

#[test]
fn encodings_give_true_colours() {
    assert_eq!(colors(raw(1, 1, 4, "bgra8", &[10, 20, 30, 0])), [30.0, 20.0, 10.0]);
    for name in ["yuyv", "yuv422_yuy2"] {
        assert_eq!(colors(raw(2, 1, 4, name, &[81, 90, 81, 240])), [254.0, 0.0, 0.0].repeat(2));
    }
    for name in ["uyvy", "yuv422"] {
        assert_eq!(colors(raw(2, 1, 4, name, &[81, 90, 81, 240])), [11.0, 143.0, 0.0, 186.0, 255.0, 166.0]);
    }
    let planar = [81, 81, 81, 81, 90, 240];
    assert_eq!(colors(raw(2, 2, 2, "nv12", &planar)), [254.0, 0.0, 0.0].repeat(4));
    assert_eq!(colors(raw(2, 2, 2, "nv21", &planar)), [15.0, 63.0, 255.0].repeat(4));
    assert!(refusal(raw(2, 2, 2, "nv12", &planar[..4])).contains("4 bytes of data, but 2x2 nv12 with step 2 takes 6"));
    let mosaic = [200, 100, 200, 100, 100, 50, 100, 50].repeat(2);
    assert_eq!(colors(raw(4, 4, 4, "bayer_rggb8", &mosaic)), [200.0, 100.0, 50.0].repeat(16));
    assert!(refusal(raw(4, 2, 4, "bayer_rggb8", &mosaic)).contains("3x3"));
    assert_eq!(colors(raw(1, 1, 1, "8UC1", &[7])), [7.0; 3]);
}

#[test]
fn each_yuv_matrix_decodes_its_standards_red() {
    for (matrix, red) in [("bt601_full", [76, 85, 255]), ("bt709", [63, 102, 240]), ("bt709_full", [54, 99, 255])] {
        let found = values(&format!("resize_mode:=none yuv_matrix:={matrix}"), raw(1, 1, 1, "nv24", &red));
        assert!(found[0] >= 254.0 && found[1] <= 1.0 && found[2] <= 1.0, "{matrix}: {found:?}");
    }
}

#[test]
fn deep_samples_keep_their_precision() {
    let (words, little) = ("resize_mode:=none color_order:=gray divide_by:=255", raw(1, 1, 2, "mono16", &[0x12, 0x34]));
    assert_close(&values(words, little), &[0.203403]);
    assert_close(&values(words, RawFrame { big_endian: true, ..little }), &[0.071107]);
    assert_eq!(values(&format!("{words} input_bits:=12"), raw(1, 1, 2, "mono16", &4095_u16.to_le_bytes())), [1.0]);
    let odd: Vec<u8> = [f32::NAN, f32::INFINITY, -1.5].iter().flat_map(|level| level.to_le_bytes()).collect();
    assert_eq!(colors(raw(1, 1, 12, "rgb32f", &odd)), [0.0, 16_777_216.0, -1.5]);
}

#[test]
fn matrix_types_need_input_encoding() {
    let types = [
        ("8UC3", "bgr8"),
        ("8UC4", "rgba8"),
        ("16UC1", "mono16"),
        ("32FC1", "mono32f"),
        ("32FC3", "rgb32f"),
        ("32FC4", "rgba32f"),
    ];
    for (label, meaning) in types {
        let frame = raw(1, 1, 16, label, &[0; 16]);
        assert!(refusal(frame).contains("`input_encoding`") && refusal(frame).contains(meaning), "{}", refusal(frame));
        assert_eq!(values(&format!("resize_mode:=none input_encoding:={meaning}"), frame), [0.0; 3]);
    }
    let too_narrow = Frame::new(raw(2, 1, 6, "8UC3", &[0; 6]), Encoding::named("mono8"));
    assert!(matches!(too_narrow, Err(FrameError::WrongOverride { found: 3, .. })));
}

#[test]
fn row_padding_is_skipped() {
    let padded = noise(24, 0);
    let tight = [&padded[..9], &padded[12..21]].concat();
    assert_eq!(values("", raw(3, 2, 12, "rgb8", &padded)), values("", raw(3, 2, 9, "rgb8", &tight)));
}

#[test]
fn broken_frames_are_refused_with_their_numbers() {
    let data = vec![0; 921_600];
    assert!(
        refusal(raw(640, 480, 640, "rgb8", &data[1..])).contains("step is 640, but a row of 640x480 rgb8 takes 1920")
    );
    assert!(refusal(raw(640, 480, 0, "rgb8", &data[1..])).contains("step is 0"));
    assert!(refusal(raw(640, 480, 1920, "rgb8", &data[..110_592])).contains("110592 bytes"));
    assert!(refusal(raw(0, 0, 0, "rgb8", &[])).contains("0x0"));
    assert!(refusal(raw(u32::MAX, u32::MAX, u32::MAX, "rgb8", &data)).contains("4294967295x4294967295"));
}

#[test]
fn surplus_data_is_read_with_a_warning() {
    let data = vec![0; 399_360];
    let found = crate::support::warnings(&recipe(""), Frame::new(raw(410, 308, 1230, "rgb8", &data), None).unwrap());
    assert!(matches!(&found[..], [only] if only.contains("378840") && only.contains("399360")));
    assert!(
        crate::support::warnings(&recipe(""), Frame::packed(410, 308, "rgb8", &data[..378_840]).unwrap()).is_empty()
    );
}

#[test]
fn impossible_batches_are_refused() {
    let mut engine = cpu_engine();
    let (square, wide) = (Frame::packed(1, 1, "mono8", &[0]).unwrap(), Frame::packed(2, 1, "mono8", &[0; 2]).unwrap());
    let mut error = |words, frames: &[Frame]| engine.plan(&recipe(words), frames.iter().copied()).err().unwrap();
    assert!(matches!(error("paddle_normalize", &[square, wide]), Error::MixedShapes { entry: 1, .. }));
    assert!(matches!(error("", &[]), Error::BatchSize(0)));
    assert!(matches!(error("width:=8 height:=8", &[square; 257]), Error::BatchSize(257)));
    assert!(matches!(error("", &[square; 256]), Error::TensorTooLarge { entries: 256, .. }));
    assert!(matches!(error("resize_mode:=shortest_edge shortest_edge:=16384", &[wide]), Error::TensorTooLarge { .. }));
    assert!(matches!(error("crop:=[0,0,2,2]", &[wide]), Error::CropOutside { .. }));
}
