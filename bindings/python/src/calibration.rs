//! A camera's calibration.

use image_to_tensor::CameraInfo;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Calibration(pub image_to_tensor::Calibration);

/// The fields of `CameraInfo`, as a dictionary.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct Fields {
    width: u32,
    height: u32,
    distortion_model: String,
    d: Vec<f64>,
    k: [f64; 9],
    r: [f64; 9],
    p: [f64; 12],
    binning: [u32; 2],
    roi: [u32; 4],
}

fn unusable(cause: image_to_tensor::CalibrationError) -> PyErr {
    PyValueError::new_err(format!("the calibration cannot be used: {cause}"))
}

#[pymethods]
impl Calibration {
    #[new]
    fn new(fields: Fields) -> PyResult<Self> {
        let Fields { width, height, distortion_model, d, k, r, p, binning, roi } = fields;
        let info = CameraInfo { width, height, distortion_model, d, k, r, p, binning, roi };
        image_to_tensor::Calibration::new(info).map(Self).map_err(unusable)
    }

    #[staticmethod]
    fn read(url: &str) -> PyResult<Self> {
        image_to_tensor::Calibration::read(url).map(Self).map_err(unusable)
    }

    fn fields(&self) -> Fields {
        let CameraInfo { width, height, distortion_model, d, k, r, p, binning, roi } = self.0.info().clone();
        Fields { width, height, distortion_model, d, k, r, p, binning, roi }
    }

    fn points_to_raw(&self, points: Vec<[f64; 2]>) -> Vec<[f64; 2]> {
        points.into_iter().map(|point| self.0.point_to_raw(point)).collect()
    }

    fn boxes_to_raw(&self, boxes: Vec<[f64; 4]>) -> Vec<[f64; 4]> {
        boxes.into_iter().map(|corners| self.0.box_to_raw(corners)).collect()
    }
}
