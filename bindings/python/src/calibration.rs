//! A camera's calibration.

use image_to_tensor::CameraInfo;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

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

    fn points_to_raw<'py>(&self, py: Python<'py>, points: &[u8]) -> PyResult<Bound<'py, PyByteArray>> {
        map_rows(py, points, |point| self.0.point_to_raw(point))
    }

    fn boxes_to_raw<'py>(&self, py: Python<'py>, boxes: &[u8]) -> PyResult<Bound<'py, PyByteArray>> {
        map_rows(py, boxes, |corners| self.0.box_to_raw(corners))
    }
}

/// Maps the rows of a float64 array. It comes and goes as bytes, since a list would cost more than the mapping.
fn map_rows<'py, const N: usize>(
    py: Python<'py>,
    rows: &[u8],
    map: impl Fn([f64; N]) -> [f64; N],
) -> PyResult<Bound<'py, PyByteArray>> {
    PyByteArray::new_with(py, rows.len(), |results| {
        let rows = rows.as_chunks().0.as_chunks().0;
        let results = results.as_chunks_mut().0.as_chunks_mut().0;
        for (row, result) in rows.iter().zip(results) {
            *result = map(row.map(f64::from_ne_bytes)).map(f64::to_ne_bytes);
        }
        Ok(())
    })
}
