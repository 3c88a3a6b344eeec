//! The way back to the camera's pixels, against test/vectors.json. test/features/test_vectors.py has the other
//! languages.

use std::fs;

use serde::Deserialize;

use super::recipe;
use crate::{Calibration, CameraInfo, Encoding, FrameFormat, Plan};

/// In pixels. OpenCV computes in `f32`.
const TOLERANCE: f64 = 0.001;
/// The vectors follow a bent edge through every pixel, and `box_to_raw` does so in 32 steps.
const BENT_BOX_TOLERANCE: f64 = 0.05;

#[derive(Deserialize)]
struct Vectors {
    letterboxes: Vec<LetterboxCase>,
    lenses: Vec<LensCase>,
}

/// Each of the points and boxes is a pair: what is given, and what is expected.
#[derive(Debug, Deserialize)]
struct LetterboxCase {
    recipe: String,
    source_size: [u32; 2],
    points: Vec<[[f64; 2]; 2]>,
    boxes: Vec<[[f64; 4]; 2]>,
}

#[derive(Debug, Deserialize)]
struct LensCase {
    /// The spellings of the distortion model.
    names: Vec<String>,
    size: [u32; 2],
    binning: [u32; 2],
    roi: [u32; 4],
    d: Vec<f64>,
    k: [f64; 9],
    r: [f64; 9],
    p: [f64; 12],
    points: Vec<[[f64; 2]; 2]>,
    boxes: Vec<[[f64; 4]; 2]>,
}

fn vectors() -> Vectors {
    let text = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/test/vectors.json")).unwrap();
    serde_json::from_str(&text).unwrap()
}

#[track_caller]
fn assert_maps<const N: usize>(pairs: &[[[f64; N]; 2]], tolerance: f64, map: impl Fn([f64; N]) -> [f64; N]) {
    assert!(!pairs.is_empty());
    for &[given, expected] in pairs {
        let found = map(given);
        let is_near = (0..N).all(|n| (found[n] - expected[n]).abs() <= tolerance);
        assert!(is_near, "{given:?} should lead to {expected:?}, not {found:?}");
    }
}

#[test]
fn a_letterbox_leads_back_to_the_source() {
    for case in vectors().letterboxes {
        println!("{case:?}");
        let [width, height] = case.source_size;
        let format = FrameFormat::new(width, height, Encoding::named("mono8").unwrap()).unwrap();
        let letterbox = Plan::new(&recipe(&case.recipe), format).unwrap().letterbox();
        assert_maps(&case.points, TOLERANCE, |point| letterbox.point_to_source(point));
        assert_maps(&case.boxes, TOLERANCE, |corners| letterbox.box_to_source(corners));
    }
}

#[test]
fn a_lens_leads_back_to_the_raw_frame() {
    for case in vectors().lenses {
        println!("{case:?}");
        let LensCase { size: [width, height], binning, roi, k, r, p, .. } = case;
        for distortion_model in case.names {
            let info = CameraInfo { width, height, distortion_model, d: case.d.clone(), k, r, p, binning, roi };
            let calibration = Calibration::new(info).unwrap();
            assert_maps(&case.points, TOLERANCE, |point| calibration.point_to_raw(point));
            assert_maps(&case.boxes, BENT_BOX_TOLERANCE, |corners| calibration.box_to_raw(corners));
        }
    }
}
