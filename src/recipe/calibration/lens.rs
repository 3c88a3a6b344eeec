//! OpenCV's lens models, from the rectified image to the raw one.

use super::CameraInfo;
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
    /// `plumb_bob` and `rational_polynomial`: k1, k2, p1, p2, k3 to k6, and the thin prism's s1 to s4.
    Polynomial([f64; 12]),
    Equidistant([f64; 4]),
}

impl Lens {
    /// Nothing, for a lens without distortion.
    pub fn new(info: &CameraInfo) -> Result<Option<Self>, String> {
        let model = match info.distortion_model.as_str() {
            "plumb_bob" | "rational_polynomial" | "equidistant" | "" if !info.has_distortion() => return Ok(None),
            "plumb_bob" | "rational_polynomial" => Model::Polynomial(coefficients(info)?),
            "equidistant" => Model::Equidistant(coefficients(info)?),
            other => {
                let name = shortened(other);
                return Err(format!(
                    "its distortion model is {name:?}: calibrate with plumb_bob, rational_polynomial or equidistant"
                ));
            }
        };
        // Binning scales the focal lengths and the centres, as in image_geometry.
        let [across, down] = info.bins().map(|factor| f64::from(factor).recip());
        let (k, r, p) = (info.k, info.r, info.p);
        let projection = [[p[0] * across, p[1], p[2] * across], [p[4], p[5] * down, p[6] * down], [p[8], p[9], p[10]]];
        let rotated = projection.map(|[a, b, c]| [0, 1, 2].map(|n| a * r[n] + b * r[3 + n] + c * r[6 + n]));
        Ok(Some(Self {
            to_ray: inverse(rotated).ok_or("its P or R is not filled in: calibrate the camera again")?,
            model,
            focal_length: [k[0] * across, k[4] * down],
            center: [k[2] * across, k[5] * down],
        }))
    }

    #[inline]
    pub fn distort(&self, [column, row]: [f64; 2]) -> [f64; 2] {
        let [x, y, depth] = self.to_ray.map(|[a, b, c]| row * b + c + column * a);
        let [x, y] = match self.model {
            Model::Polynomial([k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4]) => {
                let (x, y) = (x * depth.recip(), y * depth.recip());
                let (r2, xy2) = (x * x + y * y, 2.0 * x * y);
                let radial = (1.0 + ((k3 * r2 + k2) * r2 + k1) * r2) / (1.0 + ((k6 * r2 + k5) * r2 + k4) * r2);
                [
                    x * radial + p1 * xy2 + p2 * (r2 + 2.0 * x * x) + s1 * r2 + s2 * r2 * r2,
                    y * radial + p1 * (r2 + 2.0 * y * y) + p2 * xy2 + s3 * r2 + s4 * r2 * r2,
                ]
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

/// D, made up with zeroes. Some drivers send more numbers than their model has, all of them zero.
fn coefficients<const N: usize>(CameraInfo { d, distortion_model, .. }: &CameraInfo) -> Result<[f64; N], String> {
    if d.len() < 4 || d.iter().skip(N).any(|&coefficient| coefficient != 0.0) {
        let expected = if N == 4 { "4".into() } else { format!("4 to {N}") };
        return Err(format!("its D has {} numbers, and {distortion_model} takes {expected}: check the model", d.len()));
    }
    Ok(std::array::from_fn(|n| d.get(n).copied().unwrap_or(0.0)))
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
