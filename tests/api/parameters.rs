//! Parameter files as people and tools write them.

use std::fs;

use crate::support::generate::{for_all, recipes};
use crate::support::{load_for, load_text, recipe};
use image_to_tensor::params::{self, Node, Parameters, Source};
use image_to_tensor::settings::Settings;
use image_to_tensor::*;

fn file(key: &str, lines: &str) -> String {
    format!("{key}:\n  ros__parameters:\n    {}\n", lines.replace('\n', "\n    "))
}

fn load(lines: &str) -> Result<RecipeOptions, String> {
    load_text(&file("image_to_tensor", lines), "/image_to_tensor").map(|(options, _)| options)
}

#[test]
fn every_preset_is_built_in_and_valid() {
    let mut files: Vec<_> = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    assert_eq!(files.len(), params::PRESETS.len());
    for (name, text) in params::PRESETS {
        assert_eq!(load_text(text, "/front/any").unwrap().1, [""; 0], "{name}");
        assert_eq!(Recipe::preset(name).unwrap().warnings(), [""; 0], "{name}");
    }
    assert_eq!(Recipe::preset("default").unwrap(), Recipe::default());
    assert!(Recipe::preset("yolo").unwrap_err().to_string().contains("yolox, "));
}

#[test]
fn keys_select_nodes_as_in_rclcpp() {
    let node = "/front/image_to_tensor";
    for key in ["/**/image_to_tensor", "/*/image_to_tensor", "/front/*", "/**"] {
        assert_eq!(load_text(&file(key, "width: 7"), node).unwrap().0.width, 7, "{key}");
    }
    assert_eq!(load_text("front:\n image_to_tensor:\n  ros__parameters: {width: 7}", node).unwrap().0.width, 7);
    let (options, warnings) = load_text(&file("/rear/image_to_tensor", "width: 7"), node).unwrap();
    assert_eq!(options.width, 640);
    assert!(warnings[0].contains("/rear/image_to_tensor") && warnings[0].contains(node));
}

#[test]
fn outside_ros_a_file_must_mean_one_node() {
    let load = |text: &str| load_for(Node::InAnyNamespace("image_to_tensor"), text, &[]);
    let front = file("/**", "height: 5") + &file("/front/image_to_tensor", "width: 7") + &file("/detector", "x: 1");
    assert_eq!(load(&front).map(|(options, _)| (options.width, options.height)), Ok((7, 5)));
    assert!(load(&(front + &file("/rear/image_to_tensor", "width: 9"))).unwrap_err().contains("several nodes"));
    assert!(load(&file("/renamed", "width: 9")).unwrap_err().contains("/renamed"));
    assert!(load_for(Node::Offline("/typo"), &file("/renamed", "width: 9"), &[]).is_err());
}

#[test]
fn later_sources_win() {
    let text = file("/**", "width: 1\nheight: 1\nheight: 2") + &file("/**", "width: 3");
    let (options, warnings) =
        load_for(Node::Named("/node"), &text, &["width:=4", "node:rotate:=90", "other:flip:=vertical"]).unwrap();
    assert_eq!((options.width, options.height, options.rotate, options.flip), (4, 2, Rotation::Quarter, Flip::None));
    assert_eq!(warnings.len(), 1);
}

#[test]
fn values_are_read_as_people_write_them() {
    assert_eq!(load("mean: !!python/tuple [1.0, 2.0, 3.0]").unwrap().mean, [1.0, 2.0, 3.0]);
    assert_eq!(load("mean: !!python/tuple\n- 1.0\n- 2.0\n- 3.0").unwrap().mean, [1.0, 2.0, 3.0]);
    assert_eq!(load("mean: [0, 0.5, 1]\ndivide_by: 1").unwrap().mean, [0.0, 0.5, 1.0]);
    assert_eq!(load("std: 57.5").unwrap().std, [57.5]);
    assert_eq!(load("divide_by: 255").unwrap().divide_by, 255.0);
    assert_eq!(load("width: 320.0\nheight: '200'").map(|it| (it.width, it.height)), Ok((320, 200)));
    assert_eq!(load("color_order: BGR").unwrap().color_order, ColorOrder::Bgr);
    assert_eq!(load("resize_mode: None").unwrap().resize_mode, ResizeMode::None);
    assert!(!load("allow_upscale: off").unwrap().allow_upscale);
    assert_eq!(load("crop: []").unwrap().crop, None);
    assert_eq!(load("width: &side 32\nheight: *side").unwrap().height, 32);
    assert_eq!(load("width: 8\n<<: {width: 9, height: 9}").map(|it| (it.width, it.height)), Ok((8, 9)));
    assert_eq!(load("<<: [{width: 8}, {width: 9, height: 9}]").map(|it| (it.width, it.height)), Ok((8, 9)));
    let from_windows = format!("\u{feff}{}", file("/**", "width: 7").replace('\n', "\r\n"));
    assert_eq!(load_text(&from_windows, "/node").unwrap().0.width, 7);
}

#[test]
fn mistakes_name_the_file_the_parameter_and_the_fix() {
    let mistakes = [
        ("widht: 320", "`widht` is not a parameter: did you mean `width`?"),
        ("preset: yolox", "preset:=NAME"),
        ("width: 0", "`width` is 0: expected a whole number from 1 to 16384"),
        ("width: 1.5", "`width` is 1.5"),
        ("width:", "`width` has no value"),
        ("width: 16384\nheight: 16384", "limit of 1 GiB"),
        ("interpolation: lanczos", "one of linear, nearest"),
        ("rotate: 45", "0, 90, 180 or 270"),
        ("crop: [1, 2, 3]", "[x, y, width, height]"),
        ("std: [0.0, 1.0, 1.0]", "`std` has 0.0"),
        ("mean: [1.0, 2.0]", "`mean` has 2 values"),
        ("mean: [.nan, 0, 0]", "`mean` is [NaN, 0, 0]"),
        ("mean: [0.485, 0.456, 0.406]\nstd: [0.229, 0.224, 0.225]", "add `divide_by: 255`"),
        ("mean: 0.5", "`mean` is for pixels on 0..1"),
        ("std: 0.25", "`std` is for pixels on 0..1"),
        ("divide_by: 255\nmean: [123.7, 116.3, 103.5]", "`mean` is above every pixel"),
        ("image_mean: 0", "did you mean `mean`?"),
        ("image_stddev: 1", "did you mean `std`?"),
        ("image_width: 1", "remove it"),
        ("image_height: 1", "remove it"),
        ("Colour-Order: bgr", "did you mean `color_order`?"),
        ("<<: 5", "takes a mapping"),
        ("pad_value: [1, 2]", "one for each channel"),
        ("pad_value: [1, 2, 256]", "from 0 to 255"),
        ("pad_value: [1, 2, 3]\ncolor_order: gray", "`pad_value` has 3 values"),
        ("resize_mode: shortest_edge\ncenter_crop: true\ncenter_crop_size: 9", "set only one"),
        ("size_multiple: 641", "does not fit"),
        ("pad_value: .nan", "`pad_value` is NaN"),
        ("dtype: uint8\ndivide_by: 255", "`divide_by: 1`"),
        ("dtype: uint8\ndivide_by: 255\nquant_scale: 255", "would not fit"),
        ("image: /camera", "-r image:="),
        ("dtype: int8", "`quant_zero_point: -128`"),
        ("dtype: float16\nstd: 0.001", "would not fit"),
        ("use_sim_time: 1", "`use_sim_time` is 1: expected true or false"),
        ("width: [", "is not valid YAML"),
    ];
    for (lines, advice) in mistakes {
        let error = load(lines).unwrap_err();
        assert!(error.contains("mine.yaml") && error.contains(advice), "{lines}: {error}");
    }
    assert!(load_text("width: 320", "/node").unwrap_err().contains("ros__parameters"));
}

#[test]
fn a_stranger_under_a_shared_key_is_only_a_warning() {
    let (_, warnings) = load_text(&file("/**", "widht: 320\nplanner: {rate: 5}\nempty: []"), "/node").unwrap();
    assert_eq!(warnings.len(), 3);
    assert!(warnings[0].contains("did you mean `width`?"));
}

#[test]
fn files_that_would_take_long_are_refused() {
    assert!(load_text(&"#".repeat((1 << 20) + 1), "/node").unwrap_err().contains("1 MiB"));
    assert!(load_text(&"[".repeat(1 << 20), "/node").unwrap_err().contains("brackets"));
    let multiplied = format!("a: &a [{}]\nb: [{}]", "1,".repeat(100_000), "*a,".repeat(100_000));
    assert!(load_text(&multiplied, "/node").unwrap_err().contains("aliases"));
    for large in [format!("[{}]", "1,".repeat(400_000)), "x".repeat(800_000)] {
        assert!(load(&format!("a: &a {large}\nb: [*a, *a, *a]")).unwrap_err().contains("aliases"));
    }
    assert!(load_text(&format!("? {}\n: {{a: {{}}}}", "x".repeat(9999)), "/node").unwrap_err().contains("too long"));
}

#[test]
fn a_file_may_be_all_sections() {
    let text = file("/**", "width: 8").repeat(25_000) + &file("/a/image_to_tensor", "width: 9");
    assert_eq!(load_for(Node::InAnyNamespace("image_to_tensor"), &text, &[]).unwrap().0.width, 9);
}

#[test]
fn the_default_preset_does_not_vouch_for_the_scale() {
    let sources = [Source::Preset("default".into()), Source::Override("mean:=0.5".into())];
    assert!(params::load::<Settings>(&sources, Node::Named("/node"), &mut drop).is_err());
}

#[test]
fn what_a_launch_file_sets_for_every_node_is_no_mistake() {
    let own = file("node", "start_type_description_service: false\nqos_overrides: {/tensor: {publisher: {depth: 1}}}");
    let load = |rule| load_for(Node::Named("/node"), &own, &[rule]).map(|(_, warnings)| warnings.len());
    for rule in
        ["robot_name:=r1", "frame_id:=base", "weight:=3", "gps:=true", "type:=a", "image_width:=4", "planner.rate:=[1]"]
    {
        assert_eq!(load(rule), Ok(1), "{rule}");
    }
    for rule in ["widht:=1", "Width:=1", "interpolaton:=linear", "preset:=yolox", "node:robot_name:=r1"] {
        assert!(load(rule).unwrap_err().contains("is not a parameter"), "{rule}");
    }
    assert!(load_for(Node::InAnyNamespace("node"), &own, &["robot_name:=r1"]).is_err());
}

#[test]
fn among_files_the_key_that_appeared_later_wins() {
    let text = file("/**", "height: 1") + &file("node", "width: 2") + &file("/**", "width: 3");
    assert_eq!(load_for(Node::Named("/node"), &text, &[]).unwrap().0.width, 2);
    assert_eq!(load_for(Node::Named("/node"), &text, &["width:=4"]).unwrap().0.width, 4);
}

#[test]
fn written_files_load_again() {
    for_all(100, recipes(), |options| {
        let text = params::to_file(options.values().into_iter().map(|(descriptor, value)| (descriptor.name, value)));
        assert_eq!(load_text(&text, "/node").unwrap().0, options);
    });
}

#[test]
fn settings_that_are_probably_not_meant_get_a_warning() {
    let doubts = [
        ("detr width:=320", "`width` is set, but has no effect"),
        ("detr pad_multiple:=32", "without `resize_mode: letterbox`"),
        ("quant_scale:=0.5", "without an integer `dtype`"),
        ("torchvision width:=384 height:=384", "`shortest_edge` is only 256"),
        ("ultralytics dtype:=int8 quant_scale:=0.003921569", "saturates for 50%"),
    ];
    for (words, advice) in doubts {
        assert!(matches!(&recipe(words).warnings()[..], [only] if only.contains(advice)), "{words}");
    }
}

#[test]
fn a_file_or_section_that_sets_nothing_by_mistake_gets_a_warning() {
    let warnings = |text: &str| load_text(text, "/image_to_tensor").unwrap().1;
    assert!(warnings("# nothing yet")[0].contains("no parameters"));
    assert!(warnings(&(file("/**", "width: 7") + &file("/front/renamed", "height: 7")))[0].contains("/front/renamed"));
    assert!(
        warnings(&(file("/**", "width: 7") + &file("image_to_tenser", "height: 7")))[0].contains("image_to_tenser")
    );
    assert!(
        warnings(
            &(file("/**", "width: 7") + &file("/rear/image_to_tensor", "x: 7") + &file("tensor_to_image", "x: 7"))
        )
        .is_empty()
    );
}

#[test]
fn a_slip_among_our_own_parameters_is_refused_even_under_a_shared_key() {
    let ours = "resize_mode: shortest_edge\ndivide_by: 255\nshortest_egde: 800";
    assert!(load_text(&file("/**", ours), "/node").unwrap_err().contains("did you mean `shortest_edge`?"));
    let (_, warnings) = load_text(&file("/**", &format!("{ours}\nframe_id: base")), "/node").unwrap();
    assert_eq!(warnings.len(), 2, "beside another node's parameter, it may be one too");
}
