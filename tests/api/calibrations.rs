//! Calibrations, their files and their limits.

use crate::support::file;
use crate::support::generate::Shot;
use crate::support::{convert, cpu_engine, recipe};
use image_to_tensor::*;

const CALIBRATION: &str = "image_width: 8
image_height: 6
camera_name: front
camera_matrix: {rows: 3, cols: 3, data: [7., 0., 4., 0., 7., 3., 0., 0., 1.]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.3, 1e-1, 0, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [6, 0, 4, 0, 0, 6, 3, 0, 0, 0, 1, 0]}
";

#[test]
fn a_calibration_file_is_read_as_users_save_it() {
    let mut shot = Shot::new([8, 6], "rgb8", 0, false, 0);
    shot.calibration = Some(Calibration::read(file(CALIBRATION).path().to_str().unwrap()).unwrap());
    let expected = convert(&recipe("rectify:=true"), shot.entry());
    assert!(expected.data() != convert(&recipe(""), shot.entry()).data());
    for text in [format!("\u{feff}{}", CALIBRATION.replace('\n', "\r\n")), format!("%YAML:1.0\n---\n{CALIBRATION}")] {
        let file = file(&text);
        let recipe = recipe(&format!("rectify:=true camera_info_url:=file://{}", file.path().display()));
        assert!(convert(&recipe, shot.frame()).data() == expected.data());
    }
}

#[test]
fn without_a_usable_calibration_there_is_no_tensor() {
    for (old, new, problem) in [
        ("[7.,", "[0.,", "not calibrated"),
        ("plumb_bob", "double_sphere", "its distortion model is \"double_sphere\""),
        ("[6, 0, 4, 0, 0, 6", "[0, 0, 0, 0, 0, 0", "P"),
        ("1e-1, 0, 0, 0]", "0]", "its D has 2 numbers"),
        ("1e-1", ".nan", "not finite"),
        ("0., 0., 1.]", "0.]", "camera_matrix has 7 numbers"),
        ("image_width: 8", "", "it has no `image_width`"),
        ("7., 0., 4., 0., 7., 3., 0., 0., 1.", "7, 0, 0, 0, 7, 0, 4, 3, 1", "so it is transposed"),
        ("0., 7., 3.", "0., 0., 3.", "fy 0"),
        ("6, 0, 4, 0, 0, 6, 3", "1, 0, 0, 0, 0, 1, 0", "its P"),
        ("width: 8\nimage_height: 6", "width: 16\nimage_height: 12", "for another resolution"),
        ("width: 8\nimage_height: 6", "width: 4\nimage_height: 3", "for another resolution"),
        ("width: 8\nimage_height: 6", "width: 32\nimage_height: 24\nbinning_x: 4\nbinning_y: 4", "before binning"),
        ("[1, 0, 0, 0, 1,", "[1, 1, 0, 0, 1,", "no rotation"),
        ("-0.3, 1e-1", "3000, 0", "nearly all black"),
        (
            "distortion_model: plumb_bob\ndistortion_coefficients: {rows: 1, cols: 5, data: [-0.3, 1e-1, 0,",
            "d: {data: [-0.3, 0.1,",
            "no model",
        ),
        ("camera_name: front", "camera_model: fisheye", "it says that the camera is a fisheye"),
        ("projection_matrix", "R: [1, 0, 0, 0, 1, 0, 0, 0, 1]\nT", "may be the camera's pose"),
        ("camera_name: front", "cam0: {intrinsics: [7, 7, 4, 3]}", "Kalibr"),
    ] {
        let found = Calibration::read(file(&CALIBRATION.replace(old, new)).path().to_str().unwrap()).unwrap_err();
        assert!(found.to_string().contains(problem), "{found}");
    }
    let (mut engine, shot) = (cpu_engine(), Shot::new([8, 6], "rgb8", 0, false, 0));
    let mut error = |entry| engine.plan(&recipe("rectify:=true"), [entry]).err().unwrap().to_string();
    assert!(error(Entry::new(shot.frame())).contains("there is no calibration"));
    let other = Shot::new([9, 6], "rgb8", 0, false, 0);
    assert!(error(other.with(shot.frame())).contains("it describes 9x6 frames, but these are 8x6"));
}

/// In a frame whose pixels hold their own coordinates, the rectified image shows where `point_to_raw` should point.
#[test]
fn point_to_raw_points_at_the_pixel_that_is_shown() {
    let centers = (0..60 * 40).flat_map(|n| [(n % 60) as f32 + 0.5, (n / 60) as f32 + 0.5, 1.0]);
    let data: Vec<u8> = centers.flat_map(f32::to_le_bytes).collect();
    let mut seen = 0;
    for shot in (0..30).map(|seed| Shot::new([60, 40], "mono8", 0, false, seed)) {
        let entry = shot.with(Frame::packed(60, 40, "rgb32f", &data).unwrap());
        let tensor = convert(&recipe("rectify:=true resize_mode:=none layout:=nhwc"), entry);
        // The third lane is below 1 where the black border has a share.
        for (n, shown) in tensor.as_f32().unwrap().chunks(3).enumerate().filter(|(_, shown)| shown[2] == 1.0) {
            let raw = shot.calibration.as_ref().unwrap().point_to_raw([n % 60, n / 60].map(|it| it as f64 + 0.5));
            assert!((0..2).all(|axis| (raw[axis] - f64::from(shown[axis])).abs() < 0.016));
            seen += 1;
        }
    }
    assert!(seen > 30_000);
}

#[test]
fn a_batch_whose_maps_would_pass_the_limit_is_refused_before_any_is_made() {
    let small = Calibration::read(file(CALIBRATION).path().to_str().unwrap()).unwrap();
    let lens = |number: u32| {
        let mut info = CameraInfo { width: 1920, height: 1440, ..small.info().clone() };
        info.k[..6].iter_mut().chain(&mut info.p[..8]).for_each(|pixels| *pixels *= 240.0);
        info.d[0] += f64::from(number) / 1e4;
        Calibration::new(info).unwrap()
    };
    let (lenses, pixels) = (Vec::from_iter((0..128).map(lens)), vec![0; 1920 * 1440]);
    let frame = Entry::new(Frame::packed(1920, 1440, "mono8", &pixels).unwrap());
    let entries = lenses.iter().map(|lens| frame.with_calibration(lens));
    let error = cpu_engine().plan(&recipe("rectify:=true"), entries).err().unwrap();
    assert!(matches!(error, Error::TooManyCalibrations { calibrations: 128 }), "{error}");
}

#[test]
fn a_calibration_file_that_nothing_uses_gets_a_warning() {
    let file = file(CALIBRATION);
    let warnings = |words| recipe(&format!("camera_info_url:={} {words}", file.path().display())).warnings();
    assert!(matches!(&warnings("")[..], [only] if only.contains("`rectify: true`")));
    assert!(warnings("rectify:=true").is_empty());
}

#[test]
fn unusual_calibrations_are_used_and_one_that_may_be_for_another_width_is_warned_of() {
    let warnings = |old, new| {
        let lens = Calibration::read(file(&CALIBRATION.replace(old, new)).path().to_str().unwrap()).unwrap();
        let frame = Entry::new(Frame::packed(8, 6, "mono8", &[0; 48]).unwrap());
        crate::support::warnings(&recipe("rectify:=true"), frame.with_calibration(&lens)).concat()
    };
    assert_eq!(warnings("0., 0., 1.]", "0, 0, 0]"), "");
    assert_eq!(warnings("[1, 0, 0, 0, 1, 0, 0, 0, 1]", "[0.8, 0, 0.6, 0, 1, 0, -0.6, 0, 0.8]"), "");
    assert!(warnings("7., 0., 4.", "7, 0, 2.67").contains("for another resolution"));
}

#[test]
fn a_calibration_that_is_given_in_vain_is_warned_of() {
    let (shot, file) = (Shot::new([8, 6], "rgb8", 0, false, 0), file(CALIBRATION));
    let of = |words: &str| crate::support::warnings(&recipe(words), shot.entry()).join("\n");
    assert!(of("").contains("unless the recipe sets `rectify`"));
    assert!(of(&format!("rectify:=true camera_info_url:={}", file.path().display())).contains("is ignored"));
}
