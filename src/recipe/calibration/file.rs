//! The YAML files that camera_calibration writes, and that camera drivers read.

use serde::Deserialize;

use super::CameraInfo;
use crate::params::{MOST_OPEN_BRACKETS, check_brackets, read_text};

#[derive(Deserialize)]
struct File {
    image_width: u32,
    image_height: u32,
    camera_matrix: Matrix,
    /// Files from before there was a choice leave it out.
    distortion_model: Option<String>,
    distortion_coefficients: Matrix,
    rectification_matrix: Matrix,
    projection_matrix: Matrix,
    #[serde(default)]
    binning_x: u32,
    #[serde(default)]
    binning_y: u32,
    #[serde(default)]
    roi: Roi,
}

#[derive(Deserialize)]
struct Matrix {
    data: Vec<f64>,
}

impl Matrix {
    fn numbers<const N: usize>(self, name: &str) -> Result<[f64; N], String> {
        self.data.try_into().map_err(|data: Vec<f64>| format!("its {name} has {} numbers, and needs {N}", data.len()))
    }
}

#[derive(Default, Deserialize)]
struct Roi {
    x_offset: u32,
    y_offset: u32,
    width: u32,
    height: u32,
}

pub(super) fn read(url: &str) -> Result<CameraInfo, String> {
    let path = url.strip_prefix("file://").unwrap_or(url);
    if path.contains("://") {
        return Err("only a path or a file:// URL can be read: give the file's full path".into());
    }
    let text = read_text(path.as_ref()).map_err(|problem| format!("it {problem}"))?;
    check_brackets(&text, MOST_OPEN_BRACKETS)?;
    // OpenCV starts its files with a line that is not YAML.
    let text = text.trim_start_matches('\u{feff}').trim_start_matches("%YAML:1.0");
    let file: File =
        serde_yaml::from_str(text).map_err(|error| format!("it is not a camera_calibration YAML file ({error})"))?;
    let Roi { x_offset, y_offset, width, height } = file.roi;
    Ok(CameraInfo {
        width: file.image_width,
        height: file.image_height,
        distortion_model: file.distortion_model.unwrap_or("plumb_bob".into()),
        d: file.distortion_coefficients.data,
        k: file.camera_matrix.numbers("camera_matrix")?,
        r: file.rectification_matrix.numbers("rectification_matrix")?,
        p: file.projection_matrix.numbers("projection_matrix")?,
        binning: [file.binning_x, file.binning_y],
        roi: [x_offset, y_offset, width, height],
    })
}
