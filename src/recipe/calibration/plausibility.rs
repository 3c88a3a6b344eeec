//! Refuses numbers that no camera has. OpenCV would rectify by them, and give a mostly black picture.

use super::info::CameraInfo;
use super::lens::Lens;
use crate::params::shortened;

/// The principal point lies near the middle. With both of its coordinates, as fractions of the image's size, under the
/// first of these or over the second, the matrix is for another resolution.
const FAR_FROM_MIDDLE: [f64; 2] = [0.36, 0.70];
/// One focal length may be this many times another. Binning and anamorphic lenses give 2.
const MOST_ASPECT: f64 = 5.0;
/// Likewise between P's and K's. The whole view of a fisheye takes about 5.
const MOST_ZOOM: f64 = 20.0;
/// The cosine of 10 degrees. An R that turns the view by more is meant to look away from the middle.
const TURNED_VIEW: f64 = 0.985;
/// The rectified image is tried on a grid of this many points a side, of which at least a tenth must show the frame.
const GRID: u32 = 15;

pub(super) fn check_matrices(info: &CameraInfo) -> Result<(), String> {
    check_k(info)?;
    check_r(&info.r)?;
    check_p(info)
}

fn is_near(found: [f64; 3], expected: [f64; 3]) -> bool {
    found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-6)
}

fn is_within_factor(a: f64, b: f64, factor: f64) -> bool {
    (factor.recip()..=factor).contains(&(a / b))
}

fn check_k(info: &CameraInfo) -> Result<(), String> {
    let [fx, _, cx, _, fy, cy, a, b, c] = info.k;
    if cx == 0.0 && cy == 0.0 && a > 0.0 && b > 0.0 {
        return Err(format!(
            "its K has the centre ({a}, {b}) in its last row, so it is transposed: write it row by row"
        ));
    }
    let shape = "write it as [fx, 0, cx, 0, fy, cy, 0, 0, 1]";
    if fx <= 0.0 || !is_within_factor(fx, fy, MOST_ASPECT) {
        return Err(format!("its K has fx {fx} and fy {fy}, which no camera has: {shape}"));
    }
    // Some drivers fill in only the four numbers that are used.
    if !is_near([a, b, c], [0.0, 0.0, 1.0]) && [a, b, c] != [0.0; 3] {
        return Err(format!("its K has the last row [{a}, {b}, {c}]: {shape}"));
    }
    check_center("K has the centre", [cx, cy], info)
}

fn check_r(r: &[f64; 9]) -> Result<(), String> {
    let product = |a: usize, b: usize| (0..3).map(|n| r[a * 3 + n] * r[b * 3 + n]).sum::<f64>();
    let is_orthonormal = (0..3).all(|a| (0..3).all(|b| (product(a, b) - f64::from(u8::from(a == b))).abs() < 0.02));
    if !is_orthonormal {
        return Err(format!("its R is {r:?}, which is no rotation: for a single camera, set it to the identity"));
    }
    Ok(())
}

fn check_p(info: &CameraInfo) -> Result<(), String> {
    let CameraInfo { k, r, p, .. } = info;
    let fix = "for a single camera, set it to K with a fourth column of zeroes";
    if !is_within_factor(p[0], k[0], MOST_ZOOM) || !is_within_factor(p[5], k[4], MOST_ZOOM) {
        return Err(format!("its P has fx {} and fy {}, where K has {} and {}: {fix}", p[0], p[5], k[0], k[4]));
    }
    if !is_near([p[8], p[9], p[10]], [0.0, 0.0, 1.0]) {
        return Err(format!("its P has the last row {:?}: {fix}", &p[8..]));
    }
    if r[8] < 0.1 {
        return Err(format!(
            "its R is {r:?}, which looks away from the frame: if that is a pose, set R to the identity"
        ));
    }
    if r[8] < TURNED_VIEW {
        return Ok(());
    }
    // The P of a verged stereo camera has its centre far off, and R then brings the optical axis back.
    let [x, y, depth] = [0, 1, 2].map(|row| p[row * 4] * r[2] + p[row * 4 + 1] * r[5] + p[row * 4 + 2] * r[8]);
    check_center("P puts the centre at", [x / depth, y / depth], info)
}

fn check_center(subject: &str, [x, y]: [f64; 2], info: &CameraInfo) -> Result<(), String> {
    let &CameraInfo { width, height, .. } = info;
    let fractions = [x / f64::from(width), y / f64::from(height)];
    let is_inside = fractions.iter().all(|fraction| (0.0..=1.0).contains(fraction));
    let is_for_smaller = fractions.iter().all(|&fraction| fraction < FAR_FROM_MIDDLE[0]);
    let is_for_larger = fractions.iter().all(|&fraction| fraction > FAR_FROM_MIDDLE[1]);
    if is_inside && !is_for_smaller && !is_for_larger {
        return Ok(());
    }
    let fix = if is_for_smaller && info.bins() != [1, 1] {
        "the matrices must count the sensor's pixels before binning"
    } else {
        "it seems to be for another resolution, so scale it or calibrate at this one"
    };
    Err(format!("its {subject} ({x:.1}, {y:.1}), which is far from the middle of its {width}x{height} image: {fix}"))
}

/// Whatever the numbers are, the rectified image must show the frame.
pub(super) fn check_view(info: &CameraInfo, lens: &Lens) -> Result<(), String> {
    let [width, height] = [info.width, info.height].map(f64::from);
    let [across, down] = info.bins().map(f64::from);
    let along = |step: u32, side: f64| (f64::from(step) + 0.5) / f64::from(GRID) * side;
    let shows_sensor = |&point: &u32| {
        let [x, y] = lens.distort([along(point % GRID, width / across), along(point / GRID, height / down)]);
        (-1.0..=width).contains(&(x * across)) && (-1.0..=height).contains(&(y * down))
    };
    if (0..GRID * GRID).filter(shows_sensor).count() < (GRID * GRID / 10) as usize {
        let CameraInfo { d, p, .. } = info;
        let d = shortened(&format!("{d:?}"));
        return Err(format!(
            "with D {d} and a P whose fx is {}, the rectified image is nearly all black: calibrate the camera again",
            p[0]
        ));
    }
    Ok(())
}
