//! Frames as real drivers send them: the right pixels, or a refusal that names the cause.

use png::{BitDepth, ColorType};

use crate::support::png;
use crate::support::{convert, noise, recipe};
use image_to_tensor::*;

fn raw<'a>([width, height]: [u32; 2], encoding: &'a str, step: u32, data: &'a [u8]) -> RawFrame<'a, 'a> {
    RawFrame { width, height, step, encoding, big_endian: false, data }
}

fn pixels(frame: Frame) -> Vec<u8> {
    convert(&recipe("resize_mode:=none dtype:=uint8"), frame).data().to_vec()
}

fn notes(frame: Frame) -> Vec<String> {
    crate::support::warnings(&recipe("input_bits:=16"), frame)
}

fn refusal(raw: RawFrame) -> String {
    Frame::new(raw, None).unwrap_err().to_string()
}

#[test]
fn a_buffer_that_is_shorter_than_stated_is_an_error() {
    let format = FrameFormat::new(8, 8, Encoding::named("nv12").unwrap()).unwrap();
    assert!(Frame::from_one_buffer(format, Plane::new(&[0; 10], 8), 96).is_err());
}

#[test]
fn chroma_is_found_behind_an_aligned_luma_plane() {
    let cases = [
        ("nv12", [1920, 1080], 1088, 1920 * 1632),
        ("nv21", [1920, 1080], 1088, 1920 * 1628),
        ("nv12", [1280, 720], 736, 1280 * 1104),
        ("nv12", [640, 360], 368, (640 * 552_usize).next_multiple_of(4096)),
        ("nv24", [640, 360], 384, 640 * 384 * 3),
        ("nv12", [1920, 1080], 1080, (1920 * 1620_usize).next_multiple_of(4096)),
        ("nv12", [640, 480], 480, 640 * 480 * 2),
    ];
    for (encoding, size @ [width, height], chroma_row, bytes) in cases {
        let (step, data) = (width as usize, noise(bytes, 0));
        let chroma_bytes = step * (Encoding::named(encoding).unwrap().lines(height) - u64::from(height)) as usize;
        let packed = [&data[..step * height as usize], &data[step * chroma_row..][..chroma_bytes]].concat();
        let frame = Frame::new(raw(size, encoding, width, &data), None).unwrap();
        assert!(
            pixels(frame) == pixels(Frame::packed(width, height, encoding, &packed).unwrap()),
            "{encoding} {bytes}"
        );
        assert!(matches!(&notes(frame)[..], [only] if only.contains("aligns") == (chroma_row != height as usize)));
    }
    for (height, lines) in [(1080, 1700), (1200, 1920)] {
        assert!(refusal(raw([1920, height], "nv12", 1920, &noise(1920 * lines, 0))).contains("chroma plane in doubt"));
    }
}

#[test]
fn a_step_that_is_too_short_is_ignored_only_for_packed_data() {
    let data = noise(8 * 6 * 4 + 1, 0);
    let packed = &data[..8 * 6 * 4];
    for step in [0, 4, 8] {
        let frame = Frame::new(raw([8, 6], "bgra8", step, packed), None).unwrap();
        assert_eq!(pixels(frame), pixels(Frame::packed(8, 6, "bgra8", packed).unwrap()));
        assert!(matches!(&notes(frame)[..], [only] if only.contains("read as packed")));
        assert!(refusal(raw([8, 6], "bgra8", step, &data)).contains(&format!("the step is {step}")));
    }
}

#[test]
fn a_region_of_a_larger_picture_may_end_with_its_last_pixel() {
    let data = noise(40 * 6, 0);
    let region = |bytes| raw([8, 6], "bgr8", 40, &data[..bytes]);
    assert_eq!(pixels(Frame::new(region(40 * 5 + 24), None).unwrap()), pixels(Frame::new(region(240), None).unwrap()));
    assert!(refusal(region(40 * 5 + 23)).contains("takes 240"));
}

#[test]
fn a_picture_that_would_be_slanted_is_refused() {
    // Upright stripes, in a buffer of 416x320 pixels.
    let stripes = noise(1248, 0);
    let buffer = |step: usize| [stripes[..step].repeat(320), vec![0; (1248 - step) * 320]].concat();
    assert!(refusal(raw([410, 308], "rgb8", 1230, &buffer(1248))).contains("rows that are 1248 bytes apart"));
    for honest in [buffer(1230), noise(1248 * 320, 0), vec![0; 1248 * 320]] {
        assert_eq!(notes(Frame::new(raw([410, 308], "rgb8", 1230, &honest), None).unwrap()).len(), 1);
    }
}

#[test]
fn a_file_in_a_raw_frame_is_decoded() {
    let mut data = png([4, 2], ColorType::Grayscale, BitDepth::Eight, &[7; 8]);
    data.resize(640 * 480 * 2, 0);
    let (message, decoded) = (raw([640, 480], "yuv422", 1280, &data), Decoded::default());
    let recipe = recipe("resize_mode:=none dtype:=uint8");
    assert_eq!(convert(&recipe, Entry::of_picture(Picture::Raw(message), &decoded)).data(), [7; 24]);
    assert!(refusal(message).contains("Entry::of_picture"));
    // A JPEG's first bytes are also a colour.
    assert!(Picture::Raw(raw([640, 480], "rgba8", 2560, &[0xff, 0xd8, 0xff, 0xe0].repeat(640 * 480))).raw().is_some());
}

#[test]
fn advice_on_an_unknown_encoding_is_right_or_absent() {
    let cases = [
        ("BayerGR8", Some("bayer_grbg8")),
        ("BayerRG16", Some("bayer_rggb16")),
        ("YUV422_8", Some("yuyv")),
        ("RGB8Packed", Some("rgb8")),
        ("yuv420p", Some("i420")),
        ("YUV420", None),
        ("rgb565", None),
        ("BayerRG12p", None),
    ];
    for (label, meant) in cases {
        let error = refusal(raw([4, 4], label, 64, &[0; 256]));
        let named: Vec<_> = Encoding::ALL.iter().map(|it| it.name()).filter(|name| error.contains(name)).collect();
        assert_eq!(named, Vec::from_iter(meant), "{error}");
    }
}

#[test]
fn the_recipes_input_encoding_applies_however_the_frame_was_made() {
    let data = noise(4 * 4 * 3, 0);
    let under = |wanted: &str, frame| convert(&recipe(&format!("input_encoding:={wanted}")), frame).data().to_vec();
    let labelled = |label| Frame::packed(4, 4, label, &data).unwrap();
    assert!(under("bgr8", labelled("rgb8")) == under("auto", labelled("bgr8")));
    assert!(
        under("bgr8", Frame::new(raw([4, 4], "rgb8", 12, &data), None).unwrap()) == under("auto", labelled("bgr8"))
    );
    let file = Image::decode("", &png([4, 4], ColorType::Grayscale, BitDepth::Eight, &data[..16]), None).unwrap();
    assert!(under("bayer_rggb8", file.frame()) == under("auto", labelled("bayer_rggb8")));
    assert!(crate::support::cpu_engine().plan(&recipe("input_encoding:=mono8"), [labelled("rgb8")]).is_err());
}
