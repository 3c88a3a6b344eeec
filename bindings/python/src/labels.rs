//! Moves points, boxes and masks between a frame and its tensor. The Python half has checked them, and made the arrays.

use image_to_tensor::masks::{self, MaskAxis};
use pyo3::prelude::*;

use crate::array::{Array, is_contiguous};
use crate::numpy;

/// Row-major, from (x, y, 1) to (x, y).
type Matrix = (f64, f64, f64, f64, f64, f64);
/// Left, top, right and bottom.
type Bounds = (f64, f64, f64, f64);

/// Maps the first two columns in place.
#[pyfunction]
pub fn move_points<'py>(points: Bound<'py, PyAny>, matrix: Matrix) -> PyResult<Bound<'py, PyAny>> {
    for row in rows(&mut in_c_order(&points)?) {
        [row[0], row[1]] = moved(matrix, row[0], row[1]);
    }
    Ok(points)
}

/// Maps the first four columns in place.
#[pyfunction]
pub fn move_boxes<'py>(boxes: Bound<'py, PyAny>, matrix: Matrix, bounds: Bounds) -> PyResult<Bound<'py, PyAny>> {
    for row in rows(&mut in_c_order(&boxes)?) {
        move_box(row, matrix, bounds);
    }
    Ok(boxes)
}

/// Maps boxes in place, each by its entry's matrix and into its width and height. The boxes are split evenly among the
/// entries, or among the `owners`, which are entries' numbers.
#[pyfunction]
pub fn move_boxes_of_entries(
    boxes: Bound<'_, PyAny>,
    frames: Vec<(Matrix, f64, f64)>,
    owners: Option<Bound<'_, PyAny>>,
) -> PyResult<()> {
    let (mut boxes, owners) = (in_c_order(&boxes)?, owners.as_ref().map(in_c_order).transpose()?);
    let in_turn: Vec<usize> = (0..frames.len()).collect();
    // SAFETY: NumPy's arrays are on the host, and this one is kept until the end.
    let owners = owners.as_ref().map_or(&in_turn[..], |owners| bytemuck::cast_slice(unsafe { owners.bytes() }));
    let mut rows = rows(&mut boxes);
    let boxes_of_each = rows.len() / owners.len();
    for &owner in owners {
        let (matrix, width, height) = frames[owner];
        for row in rows.by_ref().take(boxes_of_each) {
            move_box(row, matrix, (0.0, 0.0, width, height));
        }
    }
    Ok(())
}

/// Maps the first five columns in place.
///
/// Unequal scales make a parallelogram. The box that stands for it has the same centre, longer side and area.
#[pyfunction]
pub fn move_oriented_boxes<'py>(boxes: Bound<'py, PyAny>, matrix: Matrix) -> PyResult<Bound<'py, PyAny>> {
    let (a, b, _, d, e, _) = matrix;
    let determinant = a * e - b * d;
    // A tall box keeps the direction of its height, so its width lies along the normal of that.
    let for_tall = [e, -d, -b, a].map(|term| term * determinant.signum());
    for row in rows(&mut in_c_order(&boxes)?) {
        [row[0], row[1]] = moved(matrix, row[0], row[1]);
        if determinant == 0.0 {
            // An entry that is all padding maps everything to one point.
            row[2..4].fill(0.0);
            continue;
        }
        let is_wide = row[2] >= row[3];
        let terms = if is_wide { [a, b, d, e] } else { for_tall };
        let (sin, cos) = row[4].sin_cos();
        let (x, y) = (terms[0] * cos + terms[1] * sin, terms[2] * cos + terms[3] * sin);
        let long_scale = (x * x + y * y).sqrt();
        let short_scale = determinant.abs() / long_scale;
        row[2] *= if is_wide { long_scale } else { short_scale };
        row[3] *= if is_wide { short_scale } else { long_scale };
        row[4] = y.atan2(x);
    }
    Ok(boxes)
}

fn moved((a, b, c, d, e, f): Matrix, x: f64, y: f64) -> [f64; 2] {
    [a * x + b * y + c, d * x + e * y + f]
}

/// Sorts the corners again, and clips them. As in any sort, a NaN comes last.
fn move_box(row: &mut [f64], matrix: Matrix, (left, top, right, bottom): Bounds) {
    let sorted = |first: f64, second: f64, low: f64, high: f64| {
        let at_least = |value: f64| if value < low { low } else { value };
        let [first, second] = [first, second].map(at_least).map(|value| if value > high { high } else { value });
        if second < first || first.is_nan() { [second, first] } else { [first, second] }
    };
    let ([x1, y1], [x2, y2]) = (moved(matrix, row[0], row[1]), moved(matrix, row[2], row[3]));
    [row[0], row[2]] = sorted(x1, x2, left, right);
    [row[1], row[3]] = sorted(y1, y2, top, bottom);
}

/// The fields of a [`MaskAxis`], in their order.
type AxisFields = (usize, f64, f64, f64, f64, f64, usize);

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Resampler(masks::Resampler);

#[pymethods]
impl Resampler {
    #[new]
    fn new(columns: AxisFields, rows: AxisFields, is_linear: bool, element_bytes: usize) -> Self {
        let axis = |(outputs, slope, offset, start, end, length, mask_length): AxisFields| MaskAxis {
            outputs,
            slope,
            offset,
            seen: start..end,
            length,
            mask_length,
        };
        Self(masks::Resampler::new(&axis(columns), &axis(rows), is_linear, element_bytes))
    }

    fn run(&self, py: Python<'_>, masks: Bound<'_, PyAny>, fill: &[u8], result: Bound<'_, PyAny>) -> PyResult<()> {
        let (masks, mut result) = (in_c_order(&masks)?, in_c_order(&result)?);
        // SAFETY: NumPy's arrays are on the host, and this one is kept until the end.
        let (masks, result) = (unsafe { masks.bytes() }, bytes_of_new(&mut result));
        py.detach(|| self.0.run(masks, fill, result));
        Ok(())
    }
}

fn in_c_order(array: &Bound<'_, PyAny>) -> PyResult<Array> {
    let array = numpy::describe(array)?;
    assert!(array.span().is_empty() || is_contiguous(&array.axes, array.element.bytes));
    Ok(array)
}

fn rows(floats: &mut Array) -> std::slice::ChunksExactMut<'_, f64> {
    let columns = floats.axes[floats.axes.len() - 1].length;
    bytemuck::cast_slice_mut(bytes_of_new(floats)).chunks_exact_mut(columns)
}

fn bytes_of_new(array: &mut Array) -> &mut [u8] {
    assert!(array.is_writable);
    // SAFETY: the Python half has just made this NumPy array, so nothing else uses its memory. Even an empty one has an
    // address.
    unsafe { std::slice::from_raw_parts_mut(array.address as *mut u8, array.span().len()) }
}
