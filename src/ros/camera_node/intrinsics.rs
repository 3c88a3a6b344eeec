//! The camera model of what the network sees.

use crate::plan::Letterbox;
use crate::ros::messages::sensor::CameraInfo;

/// `info` for a tensor of this size. K and P follow the geometry; D and R belong to the lens and stay.
pub(super) fn follow(
    info: &CameraInfo,
    letterbox: &Letterbox,
    [width, height]: [u32; 2],
) -> Result<CameraInfo, String> {
    // The matrices count the sensor's pixels, of which the frame may be a binned region.
    let binning = [info.binning_x.max(1), info.binning_y.max(1)];
    let region = if info.roi.width > 0 { [info.roi.width, info.roi.height] } else { [info.width, info.height] };
    let (described, sent) =
        ([0, 1].map(|axis| region[axis] / binning[axis]), [letterbox.source_width, letterbox.source_height]);
    if described != sent {
        return Err(format!(
            "it describes {}x{} frames, but these are {}x{}",
            described[0], described[1], sent[0], sent[1]
        ));
    }
    // As image_geometry has it.
    let [x_scale, y_scale] = binning.map(|factor| f64::from(factor).recip());
    let to_frame =
        [x_scale, 0.0, -f64::from(info.roi.x_offset) * x_scale, 0.0, y_scale, -f64::from(info.roi.y_offset) * y_scale];

    let mut result = CameraInfo { width, height, binning_x: 0, binning_y: 0, roi: Default::default(), ..info.clone() };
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
