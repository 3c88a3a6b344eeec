//! The groups that give a camera its own settings.

use crate::support::{cpu_engine, file};
use image_to_tensor::params::{self, Node, Parameters, Source, Value};
use image_to_tensor::settings::{Settings, Transport};
use image_to_tensor::*;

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
        ("camera1.camera_info_url: package://a/b.yaml", "`camera1.camera_info_url` is unusable"),
        ("camera2.flip: vertical", "`camera2.flip` is for no camera"),
        ("camera1.width: 5", "all cameras share `width`"),
        ("camera1: {rotat: 90}", "did you mean `rotate`?"),
        ("camera0: {flip: vertical}\ncamera0: {rotate: 180}", "`camera0` comes twice"),
        ("camera1:\nrotate: 180", "`camera1` is empty, so `rotate` below it would be for every camera"),
        ("camera_1: {rotate: 180}", "did you mean `camera1"),
        ("Camera1.rotate: 180", "did you mean `camera1"),
        ("camera1_rotate: 180", "did you mean `camera1.rotate`?"),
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
    let (mut engine, recipe) = (cpu_engine(), load("camera1.crop: [0, 0, 9, 9]").unwrap().to_recipe().unwrap());
    let frame = Frame::packed(1, 1, "mono8", &[0]).unwrap();
    let mut error = |count| engine.plan(&recipe, vec![frame; count]).err().unwrap().to_string();
    assert!(error(2).starts_with("camera1: `crop` is"));
    assert!(error(1).contains("each of 2 cameras"));
}

#[test]
fn a_missing_camera_is_padded_with_its_own_value() {
    let settings = load("width: 1\nheight: 1\ndtype: uint8\ncamera0.pad_value: 7\ncamera1.pad_value: 9").unwrap();
    let (mut engine, recipe, mut tensor) = (cpu_engine(), settings.to_recipe().unwrap(), Tensor::new());
    let frame = Entry::new(Frame::packed(1, 1, "mono8", &[1]).unwrap());
    engine.convert(&recipe, [Entry::missing(), frame], &mut tensor).unwrap();
    assert_eq!(tensor.data(), [7, 7, 7, 1, 1, 1]);
    engine.convert(&recipe, [frame, Entry::missing()], &mut tensor).unwrap();
    assert_eq!(tensor.data(), [1, 1, 1, 9, 9, 9]);
}
