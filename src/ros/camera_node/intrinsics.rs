//! The camera model of what the network sees.

use crate::pipeline::Calibrated;
use crate::plan::Letterbox;
use crate::recipe::{CameraInfo, CameraSettings};

/// The frame's `camera_info` for an entry of this size. K and P follow the geometry. D and R belong to the lens, and stay
/// unless the frame was rectified.
pub(super) fn of_entry<T>(
    frame: &Calibrated<T>,
    settings: &CameraSettings,
    letterbox: &Letterbox,
    [width, height]: [u32; 2],
) -> anyhow::Result<CameraInfo> {
    // A box outside the frame gets the message of an uncalibrated camera, so that message `n` is box `n`'s.
    if letterbox.source_width == 0 {
        return Ok(CameraInfo::default());
    }
    let info = match &settings.calibration {
        Some(from_file) => from_file.info(),
        None => &frame.camera_info().map_err(Clone::clone)?.info,
    };
    info.check_frame_size([letterbox.source_width, letterbox.source_height])?;
    let mut result = CameraInfo { width, height, binning: [0; 2], roi: [0; 4], ..info.clone() };
    if settings.rectify && info.has_distortion() {
        result.k = std::array::from_fn(|n| info.p[n / 3 * 4 + n % 3]);
        result.r = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0];
        result.distortion_model = "plumb_bob".into();
        result.d = vec![0.0; 5];
    }
    // The matrices count the sensor's pixels, of which the frame may be a binned region. This is as image_geometry has it.
    let [x_scale, y_scale] = info.binning.map(|factor| f64::from(factor.max(1)).recip());
    let to_frame = [x_scale, 0.0, -f64::from(info.roi[0]) * x_scale, 0.0, y_scale, -f64::from(info.roi[1]) * y_scale];
    for affine in [to_frame, letterbox.source_pixels_to_tensor()] {
        transform(&mut result.k, affine);
        transform(&mut result.p, affine);
    }
    Ok(result)
}

/// Multiplies a row-major matrix of three rows by a 2x3 affine map, from the left.
fn transform(matrix: &mut [f64], [a, b, c, d, e, f]: [f64; 6]) {
    let columns = matrix.len() / 3;
    for column in 0..columns {
        let [x, y, w] = [0, 1, 2].map(|row| matrix[row * columns + column]);
        (matrix[column], matrix[columns + column]) = (a * x + b * y + c * w, d * x + e * y + f * w);
    }
}
