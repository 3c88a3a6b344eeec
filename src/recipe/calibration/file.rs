//! Calibration files: those of camera_calibration, OpenCV's FileStorage, and a saved `CameraInfo` message.

use super::info::{CameraInfo, Family};
use super::ini;
use crate::params::yaml::{self, Yaml};
use crate::params::{Value, shortened};

const IDENTITY: [f64; 9] = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0];
const USUAL_FORMAT: &str = "save it as camera_calibration does, with `image_width`, `image_height`, `camera_matrix`, \
    `distortion_model` and `distortion_coefficients`";

/// What a field is called in camera_calibration's files, and then elsewhere. Letter case does not count.
type Names = &'static [&'static str];

const WIDTH: Names = &["image_width", "width"];
const HEIGHT: Names = &["image_height", "height"];
const K: Names = &["camera_matrix", "cameraMatrix", "k"];
const D: Names = &["distortion_coefficients", "distCoeffs", "dist_coeffs", "d"];
const R: Names = &["rectification_matrix", "r"];
const P: Names = &["projection_matrix", "p"];

pub(super) fn parse(text: &str) -> Result<CameraInfo, String> {
    let entries = entries(text.trim_start_matches('\u{feff}'))?;
    let fields = Fields(&entries);
    if fields.find(&["cam0", "distortion_coeffs"])?.is_some() {
        return Err(format!("it is a Kalibr file, which does not say how to rectify: {USUAL_FORMAT}"));
    }
    let missing = |names: Names| format!("it has no `{}`: {USUAL_FORMAT}", names[0]);
    let k = fields.matrix(K)?.ok_or_else(|| missing(K))?;
    if fields.find(&R[1..])?.is_some() && fields.find(P)?.is_none() {
        let fix = "remove it, or call it `rectification_matrix` if the picture is to be turned by it";
        return Err(format!("it has an `R` and no `P`, so that may be the camera's pose: {fix}"));
    }
    // Without R and P, the rectified image has the camera's own matrix, as from OpenCV's `undistort`.
    let plain_projection = [k[0], k[1], k[2], 0.0, k[3], k[4], k[5], 0.0, k[6], k[7], k[8], 0.0];
    Ok(CameraInfo {
        width: fields.whole_number(WIDTH)?.ok_or_else(|| missing(WIDTH))?,
        height: fields.whole_number(HEIGHT)?.ok_or_else(|| missing(HEIGHT))?,
        distortion_model: fields.distortion_model()?,
        d: fields.numbers(D)?.ok_or_else(|| missing(D))?,
        k,
        r: fields.matrix(R)?.unwrap_or(IDENTITY),
        p: fields.matrix(P)?.unwrap_or(plain_projection),
        binning: [fields.whole_number(&["binning_x"])?.unwrap_or(0), fields.whole_number(&["binning_y"])?.unwrap_or(0)],
        roi: fields.roi()?,
    })
}

fn entries(text: &str) -> Result<Vec<(String, Yaml)>, String> {
    if ini::is_ini(text) {
        return Ok(ini::entries(text));
    }
    if text.trim_start().starts_with('<') {
        return Err("it is XML: have OpenCV's FileStorage write a .yaml file".into());
    }
    // OpenCV starts its files with a line that is not YAML.
    let documents = yaml::parse(text.trim_start_matches("%YAML:1.0"));
    match documents.map_err(|error| format!("it is not valid YAML: {error}"))?.into_iter().next() {
        Some(Yaml::Map(entries)) => Ok(entries),
        _ => Err(format!("it holds no calibration: {USUAL_FORMAT}")),
    }
}

#[derive(Clone, Copy)]
struct Fields<'a>(&'a [(String, Yaml)]);

impl<'a> Fields<'a> {
    fn find(self, names: Names) -> Result<Option<&'a Yaml>, String> {
        for name in names {
            let mut found = self.0.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
            match (found.next(), found.next()) {
                (Some(_), Some(_)) => return Err(format!("it has `{name}` twice: give each camera a file of its own")),
                (Some((_, Yaml::Empty)) | None, _) => {}
                (Some((_, value)), None) => return Ok(Some(value)),
            }
        }
        Ok(None)
    }

    fn text(self, names: Names) -> Result<Option<&'a str>, String> {
        match self.find(names)? {
            Some(Yaml::Value(Value::Text(text))) => Ok(Some(text.trim()).filter(|text| !text.is_empty())),
            Some(_) => Err(format!("its `{}` is not a name", names[0])),
            None => Ok(None),
        }
    }

    fn numbers(self, names: Names) -> Result<Option<Vec<f64>>, String> {
        let Some(value) = self.find(names)? else { return Ok(None) };
        numbers_in(value).map(Some).map_err(|problem| format!("its `{}` {problem}", names[0]))
    }

    fn matrix<const N: usize>(self, names: Names) -> Result<Option<[f64; N]>, String> {
        let wrong_count = |found: Vec<f64>| format!("its {} has {} numbers, and needs {N}", names[0], found.len());
        self.numbers(names)?.map(|numbers| numbers.try_into().map_err(wrong_count)).transpose()
    }

    fn whole_number(self, names: Names) -> Result<Option<u32>, String> {
        match self.matrix(names)? {
            Some([number]) if f64::from(number as u32) == number => Ok(Some(number as u32)),
            Some([number]) => Err(format!("its `{}` is {number}, and must be a whole number", names[0])),
            None => Ok(None),
        }
    }

    fn roi(self) -> Result<[u32; 4], String> {
        let Some(Yaml::Map(entries)) = self.find(&["roi"])? else { return Ok([0; 4]) };
        let side = |names| Fields(entries).whole_number(names).map(Option::unwrap_or_default);
        Ok([side(&["x_offset"])?, side(&["y_offset"])?, side(&["width"])?, side(&["height"])?])
    }

    /// Some versions of camera_calibration wrote only `camera_model`, and OpenCV's sample writes `fisheye_model`.
    fn distortion_model(self) -> Result<String, String> {
        let stated = self.text(&["distortion_model"])?;
        let is_fisheye = match self.text(&["camera_model"])? {
            Some(camera) if camera.eq_ignore_ascii_case("pinhole") => None,
            Some(camera) if Family::named(camera) == Some(Family::Fisheye) => Some(true),
            Some(camera) if stated.is_none() => return Ok(camera.into()),
            _ => self.whole_number(&["fisheye_model"])?.map(|flag| flag != 0),
        };
        let model = match (stated, is_fisheye) {
            (Some(model), Some(true)) if Family::named(model) != Some(Family::Fisheye) => {
                return Err(format!(
                    "it says that the camera is a fisheye, but its `distortion_model` is {:?}: set that to equidistant, \
                     or remove the other line",
                    shortened(model)
                ));
            }
            (Some(model), _) => model,
            (None, Some(true)) => "equidistant",
            (None, Some(false)) => "plumb_bob",
            (None, None) => match self.numbers(D)?.unwrap_or_default().len() {
                // Four could be either family's.
                0..=4 => "",
                5 => "plumb_bob",
                _ => "rational_polynomial",
            },
        };
        Ok(model.into())
    }
}

/// Those of one number, a list, a list of rows, or a mapping with `data`.
fn numbers_in(value: &Yaml) -> Result<Vec<f64>, String> {
    match value {
        Yaml::Value(value) => value.items().iter().map(number).collect(),
        Yaml::Nested(rows) => Ok(rows.iter().map(numbers_in).collect::<Result<Vec<_>, _>>()?.concat()),
        Yaml::Map(entries) => numbers_in(Fields(entries).find(&["data"])?.ok_or("has no `data`")?),
        Yaml::Empty => Err("lacks a number".into()),
    }
}

fn number(value: &Value) -> Result<f64, String> {
    value.number().ok_or_else(|| format!("has {}, which is not a number", shortened(&value.to_string())))
}
