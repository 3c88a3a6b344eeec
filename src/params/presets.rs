//! The presets in `config/`, built in so that they travel with the binary.

macro_rules! presets {
    ($($name:literal),+ $(,)?) => {
        /// Each preset's name and parameter file.
        pub const PRESETS: &[(&str, &str)] = &[$(($name, include_str!(concat!("../../config/", $name, ".yaml")))),+];
    };
}

presets![
    "default",
    "yolox",
    "yolox_legacy",
    "ultralytics",
    "torchvision",
    "detr",
    "rtdetr",
    "mmdetection",
    "openpi",
    "lerobot_pi0",
    "smolvla",
    "yolox_ros_cuda",
    "jetson_imagenet",
    "jetson_superres",
    "paddle_normalize",
    "resize_uint8",
];

pub(super) fn text(name: &str) -> Result<&'static str, String> {
    PRESETS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, text)| *text).ok_or_else(|| {
        format!("no such preset: use one of {}", PRESETS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "))
    })
}
