//! Rectifying, as image_geometry has OpenCV do it.

use super::Picture;
use crate::CameraInfo;

/// Solves `matrix * x = vector` by Cramer's rule.
fn solve(matrix: [[f64; 3]; 3], vector: [f64; 3]) -> [f64; 3] {
    let determinant = |[[a, b, c], [d, e, f], [g, h, i]]: [[f64; 3]; 3]| {
        a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
    };
    [0, 1, 2].map(|column| {
        let mut replaced = matrix;
        (0..3).for_each(|row| replaced[row][column] = vector[row]);
        determinant(replaced) / determinant(matrix)
    })
}

/// Where a rectified pixel of the sensor lies on the sensor.
fn distorted(info: &CameraInfo, [u, v]: [f64; 2]) -> [f64; 2] {
    let product = |row: usize, column: usize| (0..3).map(|n| info.p[row * 4 + n] * info.r[n * 3 + column]).sum();
    let [x, y, z] = solve([0, 1, 2].map(|row| [0, 1, 2].map(|column| product(row, column))), [u, v, 1.0]);
    let (x, y, d) = (x / z, y / z, |n: usize| info.d.get(n).copied().unwrap_or(0.0));
    let r = x.hypot(y);
    let series =
        |of: f64, terms: &[usize]| 1.0 + (1..).zip(terms).map(|(n, &term)| d(term) * of.powi(2 * n)).sum::<f64>();
    let [x, y] = match info.distortion_model.as_str() {
        "equidistant" if z <= 0.0 => [f64::INFINITY; 2],
        "equidistant" if r == 0.0 => [x, y],
        "equidistant" => [x, y].map(|it| it / r * r.atan() * series(r.atan(), &[0, 1, 2, 3])),
        _ => {
            let radial = series(r, &[0, 1, 4]) / series(r, &[5, 6, 7]);
            [
                x * radial + 2.0 * d(2) * x * y + d(3) * (r * r + 2.0 * x * x) + series(r, &[8, 9]) - 1.0,
                y * radial + 2.0 * d(3) * x * y + d(2) * (r * r + 2.0 * y * y) + series(r, &[10, 11]) - 1.0,
            ]
        }
    };
    [info.k[0] * x + info.k[2], info.k[4] * y + info.k[5]]
}

pub fn rectify(raw: &Picture, info: &CameraInfo, is_rounded: bool, is_nearest: bool) -> Picture {
    let steps = if is_nearest { 1.0 } else { 32.0 };
    if info.d.iter().all(|&coefficient| coefficient == 0.0) {
        return raw.clone();
    }
    let bins = info.binning.map(|factor| factor.max(1));
    let origin = [0, 1].map(|axis| f64::from(info.roi[axis] / bins[axis]));
    Picture::new(raw.width, raw.height, |x, y| {
        let sensor = distorted(info, [0, 1].map(|axis| ([x, y][axis] as f64 + origin[axis]) * f64::from(bins[axis])));
        let [x, y] =
            [0, 1].map(|axis| (sensor[axis] / f64::from(bins[axis]) * steps).round_ties_even() / steps - origin[axis]);
        let mut sum = [0.0; 3];
        for (column, row) in
            [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0)].map(|(a, b)| (x.floor() + a, y.floor() + b))
        {
            if (0.0..raw.width as f64).contains(&column) && (0.0..raw.height as f64).contains(&row) {
                let weight = (1.0 - (column - x).abs()) * (1.0 - (row - y).abs());
                (0..3).for_each(|lane| sum[lane] += raw.at(column as usize, row as usize)[lane] * weight);
            }
        }
        sum.map(|level| if is_rounded { (level + 0.5).floor() } else { level })
    })
}
