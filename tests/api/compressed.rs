//! PNG, and what a message's format means. test/tool/test_jpeg.py holds JPEG to OpenCV.

use png::{BitDepth, ColorType};

use crate::support::png;
use image_to_tensor::*;

fn decoded(format: &str, file: &[u8], input_encoding: &str) -> (&'static str, Vec<u8>) {
    let image = Image::decode(format, file, Encoding::named(input_encoding)).unwrap();
    (image.format().encoding().name(), image.data().to_vec())
}

#[test]
fn colour_files_are_not_swapped_twice() {
    let red = png([1, 1], ColorType::Rgb, BitDepth::Eight, &[255, 0, 0]);
    for format in ["", "png", "rgb8; png compressed bgr8", "bgr8; png compressed bgr8"] {
        assert_eq!(decoded(format, &red, "bgr8"), ("rgb8", vec![255, 0, 0]));
    }
    assert_eq!(decoded("rgb8; png compressed rgb8", &red, "").0, "bgr8");
    let image = Image::decode("png", &red, None).unwrap();
    assert_eq!(crate::support::warnings(&crate::support::recipe("input_encoding:=bgr8"), image.frame()).len(), 1);
}

#[test]
fn one_channel_may_be_a_mosaic() {
    let file = png([3, 3], ColorType::Grayscale, BitDepth::Eight, &[1; 9]);
    assert_eq!(decoded("png", &file, "").0, "mono8");
    assert_eq!(decoded("bayer_rggb8; png compressed", &file, "").0, "bayer_rggb8");
    assert_eq!(decoded("bayer_rggb16; png compressed", &file, "").0, "bayer_rggb8");
    assert_eq!(decoded("bayer_rggb8; png compressed", &file, "bayer_bggr8").0, "bayer_bggr8");
}

#[test]
fn a_frame_that_its_sender_made_grey_stays_grey() {
    let file = png([3, 3], ColorType::Grayscale, BitDepth::Eight, &[1; 9]);
    for original in ["bayer_rggb8", "bayer_gbrg16", "yuv422_yuy2", "nv21"] {
        let format = format!("{original}; jpeg compressed mono8");
        assert_eq!(decoded(&format, &file, "bayer_bggr8").0, "mono8");
        let warnings =
            crate::support::warnings(&Recipe::default(), Image::decode(&format, &file, None).unwrap().frame());
        assert!(matches!(&warnings[..], [only] if only.contains("dropped the colour")), "{warnings:?}");
    }
    assert_eq!(decoded("bayer_rggb8; jpeg compressed bayer_rggb8", &file, "").0, "bayer_rggb8");
    assert_eq!(decoded("bayer_rggb8; png compressed mono8", &file, "").0, "bayer_rggb8");
    assert_eq!(decoded("mono8; jpeg compressed mono8", &file, "bayer_rggb8").0, "bayer_rggb8");
}

#[test]
fn deep_files_keep_their_bits_and_lose_their_alpha() {
    let file = png([1, 1], ColorType::GrayscaleAlpha, BitDepth::Sixteen, &[0x12, 0x34, 0, 0]);
    assert_eq!(decoded("png", &file, ""), ("mono16", vec![0x34, 0x12]));
}

#[test]
fn unusable_files_are_refused() {
    let refusal = |format, file: &[u8]| Image::decode(format, file, None).unwrap_err().to_string();
    assert!(refusal("png", &png([20_000, 20_000], ColorType::Rgb, BitDepth::Eight, &[])).contains("16384"));
    let whole = png([64, 64], ColorType::Grayscale, BitDepth::Eight, &crate::support::noise(4096, 0));
    assert!(refusal("png", &whole[..2000]).contains("cannot be decoded"));
    assert!(refusal("tiff", b"II*\0").contains("neither JPEG nor PNG"));
    assert!(refusal("h264", &[0, 0, 0, 1]).contains("VideoDecoder"));
    assert!(refusal("16UC1; compressedDepth png", &whole).contains("cannot be decoded"));
}
