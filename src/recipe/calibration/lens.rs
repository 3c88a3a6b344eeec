//! OpenCV's lens models, from the rectified image to the raw one.

use super::info::{CameraInfo, Family};
use crate::params::shortened;

type Matrix = [[f64; 3]; 3];

#[derive(Debug)]
pub(super) struct Lens {
    /// From a rectified pixel to its ray in the camera's own axes: the inverse of P times R.
    to_ray: Matrix,
    model: Model,
    focal_length: [f64; 2],
    center: [f64; 2],
}

#[derive(Debug)]
enum Model {
    /// k1, k2, p1, p2, k3 to k6, and the thin prism's s1 to s4. A tilted sensor then has its own projection.
    Polynomial([f64; 12], Option<Matrix>),
    Equidistant([f64; 4]),
}

impl Lens {
    pub fn new(info: &CameraInfo) -> Result<Self, String> {
        let model = match Family::named(&info.distortion_model) {
            Some(Family::Polynomial) => {
                let [polynomial @ .., tilt_x, tilt_y] = coefficients::<14>(info)?;
                Model::Polynomial(polynomial, ([tilt_x, tilt_y] != [0.0; 2]).then(|| tilt_projection(tilt_x, tilt_y)))
            }
            Some(Family::Fisheye) => Model::Equidistant(coefficients(info)?),
            None => return Err(unknown_model(info)),
        };
        // Binning scales the focal lengths and the centres, as in image_geometry.
        let [across, down] = info.bins().map(|factor| f64::from(factor).recip());
        let CameraInfo { k, r, p, .. } = info;
        let projection = [[p[0] * across, p[1], p[2] * across], [p[4], p[5] * down, p[6] * down], [p[8], p[9], p[10]]];
        let rotated = projection.map(|[a, b, c]| [0, 1, 2].map(|n| a * r[n] + b * r[3 + n] + c * r[6 + n]));
        Ok(Self {
            to_ray: inverse(rotated).ok_or("its P times R has no inverse: calibrate the camera again")?,
            model,
            focal_length: [k[0] * across, k[4] * down],
            center: [k[2] * across, k[5] * down],
        })
    }

    #[inline]
    pub fn distort(&self, [column, row]: [f64; 2]) -> [f64; 2] {
        let [x, y, depth] = self.to_ray.map(|[a, b, c]| row * b + c + column * a);
        let [x, y] = match self.model {
            Model::Polynomial([k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4], tilt) => {
                let (x, y) = (x * depth.recip(), y * depth.recip());
                let (r2, xy2) = (x * x + y * y, 2.0 * x * y);
                let radial = (1.0 + ((k3 * r2 + k2) * r2 + k1) * r2) / (1.0 + ((k6 * r2 + k5) * r2 + k4) * r2);
                let distorted = [
                    x * radial + p1 * xy2 + p2 * (r2 + 2.0 * x * x) + s1 * r2 + s2 * r2 * r2,
                    y * radial + p1 * (r2 + 2.0 * y * y) + p2 * xy2 + s3 * r2 + s4 * r2 * r2,
                ];
                tilt.map_or(distorted, |tilt| project(tilt, distorted))
            }
            // The camera sees nothing behind itself.
            Model::Equidistant(_) if depth <= 0.0 => [f64::INFINITY; 2],
            Model::Equidistant([k1, k2, k3, k4]) => {
                let (x, y) = (x / depth, y / depth);
                let radius = (x * x + y * y).sqrt();
                let angle = radius.atan();
                let a2 = angle * angle;
                let bent = angle * (1.0 + (((k4 * a2 + k3) * a2 + k2) * a2 + k1) * a2);
                let scale = if radius == 0.0 { 1.0 } else { bent / radius };
                [x * scale, y * scale]
            }
        };
        [self.focal_length[0] * x + self.center[0], self.focal_length[1] * y + self.center[1]]
    }
}

fn unknown_model(CameraInfo { distortion_model, d, .. }: &CameraInfo) -> String {
    let fix = "set `distortion_model` to plumb_bob, rational_polynomial or equidistant, as it was calibrated";
    if distortion_model.is_empty() {
        return format!("its D has {} numbers and no model, so it may be a fisheye's or not: {fix}", d.len());
    }
    format!("its distortion model is {:?}, which is unknown: {fix}", shortened(distortion_model))
}

/// D, made up with zeroes. Some drivers send more numbers than their model has, all of them zero.
fn coefficients<const N: usize>(CameraInfo { d, distortion_model, .. }: &CameraInfo) -> Result<[f64; N], String> {
    if d.len() < 4 || d.iter().skip(N).any(|&coefficient| coefficient != 0.0) {
        let expected = if N == 4 { "4".into() } else { format!("4 to {N}") };
        return Err(format!("its D has {} numbers, and {distortion_model} takes {expected}: check the model", d.len()));
    }
    Ok(std::array::from_fn(|n| d.get(n).copied().unwrap_or(0.0)))
}

/// From the plane at right angles to the optical axis, to a sensor that is turned by these angles.
fn tilt_projection(tilt_x: f64, tilt_y: f64) -> Matrix {
    let (sin_x, cos_x) = tilt_x.sin_cos();
    let (sin_y, cos_y) = tilt_y.sin_cos();
    [[cos_x, 0.0, 0.0], [-sin_x * sin_y, cos_y, 0.0], [sin_y, -cos_y * sin_x, cos_y * cos_x]]
}

fn project(matrix: Matrix, [x, y]: [f64; 2]) -> [f64; 2] {
    let [x, y, depth] = matrix.map(|[a, b, c]| a * x + b * y + c);
    [x * depth.recip(), y * depth.recip()]
}

fn inverse(m: Matrix) -> Option<Matrix> {
    let cofactor = |row: usize, column: usize| {
        let at = |down: usize, across: usize| m[(row + down) % 3][(column + across) % 3];
        at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1)
    };
    let determinant: f64 = (0..3).map(|column| m[0][column] * cofactor(0, column)).sum();
    let inverse = [0, 1, 2].map(|row| [0, 1, 2].map(|column| cofactor(column, row) * determinant.recip()));
    determinant.is_normal().then_some(inverse)
}
