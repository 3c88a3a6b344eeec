//! The groups that give a camera its own settings, and calibrations.

use super::generate::Shot;
use super::{convert, engine, recipe};
use crate::params::{self, Node, Parameters, Source, Value};
use crate::settings::{Settings, Transport};
use crate::*;

const CALIBRATION: &str = "image_width: 8
image_height: 6
camera_name: front
camera_matrix: {rows: 3, cols: 3, data: [7., 0., 4., 0., 7., 3., 0., 0., 1.]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.3, 1e-1, 0, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [6, 0, 4, 0, 0, 6, 3, 0, 0, 0, 1, 0]}
";

fn file(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// The settings of a node with two cameras, and these lines.
fn load(lines: &str) -> Result<Settings, String> {
    let lines = format!("image_topics: [a, b]\n{lines}").replace('\n', "\n    ");
    let file = file(&format!("/node:\n  ros__parameters:\n    {lines}"));
    params::load(&[Source::File(file.path().into())], Node::Named("/node"), &mut drop).map_err(|it| it.problem)
}

#[test]
fn a_group_is_nested_or_dotted_and_overrides_for_its_camera_alone() {
    let nested = load("rotate: 90\ncamera0:\ncamera1:\n  rotate: 0\n  image_transport: Compressed").unwrap();
    assert_eq!(nested, load("camera1.rotate: 0\ncamera1.image_transport: compressed\nrotate: 90").unwrap());
    let rotations = [0, 1].map(|camera| nested.to_recipe().unwrap().camera_at(camera).rotate);
    assert_eq!(rotations, [Rotation::Quarter, Rotation::None]);
    assert_eq!(nested.of_camera(1).cameras.image_transport, Transport::Compressed);
    assert_eq!(nested.in_effect("camera0.rotate"), Some(Value::Integer(90)));
}

#[test]
fn a_wrong_setting_is_refused_under_its_cameras_name() {
    for (line, problem) in [
        ("camera1.rotate: 45", "`camera1.rotate` is 45"),
        ("camera1: {crop: [0, 0, 0, 5]}", "`camera1.crop` has no area"),
        ("camera0.white_balance: [1, 0, 1]", "`camera0.white_balance` is [1.0, 0.0, 1.0]"),
        ("camera1.input_range: [5, 5]", "`camera1.input_range` is [5.0, 5.0]"),
        ("camera1.camera_info_url: package://a/b.yaml", "`camera1.camera_info_url` is no use"),
        ("camera2.flip: vertical", "`camera2.flip` is for no camera"),
        ("camera1.width: 5", "all cameras share `width`"),
        ("camera1: {rotat: 90}", "did you mean `rotate`?"),
        ("camera1: 180", "it is a group"),
        ("tile_overlap: 1", "a fraction below 1"),
        ("use_regions: true\nresize_mode: none", "needs entries of one size"),
        ("use_regions: true\ncamera1.tile_size: 64", "takes the place of tiles"),
    ] {
        let found = load(line).unwrap_err();
        assert!(found.contains(problem), "{line}: {found}");
    }
}

#[test]
fn a_rigs_recipe_takes_a_frame_for_each_camera_and_names_the_one_that_does_not_fit() {
    let (mut engine, recipe) = (engine(Backend::Cpu), load("camera1.crop: [0, 0, 9, 9]").unwrap().to_recipe().unwrap());
    let frame = Frame::packed(1, 1, "mono8", &[0]).unwrap();
    let mut error = |count| engine.plan(&recipe, vec![frame; count]).err().unwrap().to_string();
    assert!(error(2).starts_with("camera1: `crop` is"));
    assert!(error(1).contains("each of 2 cameras"));
}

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
        ("[6, 0, 4, 0, 0, 6", "[0, 0, 0, 0, 0, 0", "P or R is not filled in"),
        ("1e-1, 0, 0, 0]", "0]", "its D has 2 numbers"),
        ("1e-1", ".nan", "not finite"),
        ("0., 0., 1.]", "0.]", "camera_matrix has 7 numbers"),
        ("image_width: 8", "", "missing field `image_width`"),
    ] {
        let found = Calibration::read(file(&CALIBRATION.replace(old, new)).path().to_str().unwrap()).unwrap_err();
        assert!(found.to_string().contains(problem), "{found}");
    }
    let (mut engine, shot) = (engine(Backend::Cpu), Shot::new([8, 6], "rgb8", 0, false, 0));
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
