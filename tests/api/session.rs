//! Frames whose meaning is in doubt.

use crate::support::{cpu_engine, recipe};
use image_to_tensor::*;

const WIDTH: u32 = 64;
const HEIGHT: u32 = 48;

/// Samples that rise evenly from the first to the second.
fn ramp(encoding: &str, [low, high]: [f32; 2]) -> Vec<u8> {
    let encoding = Encoding::named(encoding).unwrap();
    let count = WIDTH * HEIGHT * encoding.pixel_bytes() / encoding.sample_bytes();
    let samples = (0..count).map(|n| low + (high - low) * n as f32 / (count - 1) as f32);
    match encoding.sample_bytes() {
        1 => samples.map(|sample| sample as u8).collect(),
        2 => samples.flat_map(|sample| (sample as u16).to_le_bytes()).collect(),
        _ => samples.flat_map(f32::to_le_bytes).collect(),
    }
}

fn session() -> Session {
    Session::new(cpu_engine())
}

/// The new warnings, joined, or the refusal.
fn verdict(session: &mut Session, words: &str, entry: Entry) -> Result<String, String> {
    let mut warnings = String::new();
    let planned = session.plan(&recipe(words), &[entry], None, &mut |warning| warnings += &warning.to_string());
    planned.map(|_| warnings).map_err(|error| error.to_string())
}

fn entry<'a>(encoding: &str, data: &'a [u8]) -> Entry<'a> {
    Frame::packed(WIDTH, HEIGHT, encoding, data).unwrap().into()
}

#[test]
fn a_range_that_is_in_doubt_is_refused_with_its_setting_and_believed_once_it_is_stated() {
    for (encoding, range, advice, setting) in [
        ("mono16", [0.0, 1023.0], "may be 10", "input_bits:=10"),
        ("bayer_rggb16", [60.0, 4095.0], "may be 12", "input_bits:=12"),
        ("rgb16", [0.0, 16_383.0], "may be 14", "input_bits:=14"),
        ("mono16", [0.0, 900.0], "or 16 if", "input_bits:=16"),
        ("rgb32f", [0.0, 1.0], "`input_range: [0, 1]`", "input_range:=[0,1]"),
        ("mono32f", [-1.0, 1.0], "`input_range: [-1, 1]`", "input_range:=[-1,1]"),
        ("mono32f", [291.0, 310.0], "`input_range: [291, 310]`", "input_range:=[291,310]"),
        ("mono32f", [0.0, 65_535.0], "`input_range: [0, 65535]`", "input_range:=[0,65535]"),
    ] {
        let data = ramp(encoding, range);
        let refusal = verdict(&mut session(), "", entry(encoding, &data)).unwrap_err();
        assert!(refusal.contains(advice), "{refusal}");
        assert_eq!(verdict(&mut session(), setting, entry(encoding, &data)), Ok(String::new()), "{setting}");
    }
}

#[test]
fn a_hot_pixel_anywhere_proves_nothing() {
    let (mut session, mut data) = (session(), ramp("mono16", [0.0, 4095.0]));
    for hot in (0..data.len()).step_by(2) {
        let before = std::mem::replace(&mut data[hot + 1], 0xff);
        let frame = [entry("mono16", &data)];
        assert!(session.plan(&Recipe::default(), &frame, None, &mut |_| ()).is_err(), "{hot}");
        data[hot + 1] = before;
    }
    data[..8 * 2 * WIDTH as usize].fill(0xff);
    assert!(verdict(&mut session, "", entry("mono16", &data)).is_err(), "nor do rows of metadata");
}

#[test]
fn a_camera_that_has_shown_its_full_range_works_in_the_dark_and_its_neighbour_does_not() {
    for (encoding, bright, dark) in [("mono16", 65_535.0, 300.0), ("rgb32f", 255.0, 0.9)] {
        let (mut session, [bright, dark]) = (session(), [bright, dark].map(|high| ramp(encoding, [0.0, high])));
        assert!(verdict(&mut session, "", entry(encoding, &dark)).is_err());
        assert_eq!(verdict(&mut session, "", entry(encoding, &bright)), Ok(String::new()));
        assert_eq!(verdict(&mut session, "", entry(encoding, &dark)), Ok(String::new()));
        assert!(verdict(&mut session, "", entry(encoding, &dark).of_camera(1)).is_err());
        assert!(verdict(&mut session, "", entry(encoding, &dark).of_rig(1)).is_err());
        let batch = [entry(encoding, &bright), entry(encoding, &dark)];
        assert!(session.plan(&Recipe::default(), &batch, None, &mut |_| ()).is_err());
    }
}

#[test]
fn a_stated_range_that_the_scene_misses_is_warned_of_once() {
    for (encoding, range, words, warning) in [
        ("mono16", [29_000.0, 31_000.0], "input_range:=[7000,9000]", "all white"),
        ("mono32f", [15.0, 40.0], "input_range:=[280,320]", "all black"),
        ("mono16", [0.0, 16_383.0], "input_bits:=12", "raise `input_bits`"),
        ("mono16", [29_000.0, 30_000.0], "", "a flat grey"),
        ("mono32f", [18.0, 37.0], "", "the tensor is dark"),
        ("rgb32f", [-20.0, 255.0], "input_range:=[0,1]", "mostly white"),
        ("rgb8", [0.0, 255.0], "input_range:=[0,1]", "nearly white"),
    ] {
        let (mut session, data) = (session(), ramp(encoding, range));
        let found = verdict(&mut session, words, entry(encoding, &data)).unwrap();
        assert!(found.contains(warning), "{found}");
        assert_eq!(verdict(&mut session, words, entry(encoding, &data)), Ok(String::new()));
    }
}

#[test]
fn boxes_on_0_to_1_are_refused_and_invalid_ones_are_warned_of() {
    let data = ramp("mono8", [0.0, 255.0]);
    let of_boxes = |boxes: &[[f64; 4]]| verdict(&mut session(), "", entry("mono8", &data).with_boxes(boxes));
    assert!(of_boxes(&[[0.1, 0.2, 0.5, 0.9], [-0.01, 0.0, 1.02, 1.0]]).unwrap_err().contains("on 0..1"));
    assert_eq!(of_boxes(&[[0.1, 0.2, 0.5, 0.9], [3.0, 3.0, 20.0, 20.0]]), Ok(String::new()));
    assert_eq!(of_boxes(&[]), Ok(String::new()));
    for invalid in [[30.0, 30.0, 10.0, 10.0], [1.0, f64::NAN, 9.0, 9.0]] {
        assert!(of_boxes(&[invalid]).unwrap().contains("inside out or not a number"));
    }
}

#[test]
fn a_refused_frame_costs_only_its_own_entry() {
    let (good, dark) = (ramp("mono8", [0.0, 255.0]), ramp("mono16", [0.0, 1023.0]));
    let judged = session().plan_each(&Recipe::default(), vec![Ok(entry("mono16", &dark)), Ok(entry("mono8", &good))]);
    assert!(matches!(&judged.verdicts[..], [Err(_), Ok(warnings)] if warnings.is_empty()));
    assert_eq!(Vec::from_iter(judged.batches.unwrap()[0].frames()), [None, Some(1)]);
}
