//! A camera's calibration, for rectifying and for the way back to the raw frame.

use std::ffi::c_char;

use super::{Failure, attempt, slice, text};
use crate::recipe;

/// A checked calibration. It never changes, so threads may share it.
pub struct Calibration(pub(super) recipe::Calibration);

/// The fields of a `CameraInfo` message.
#[repr(C)]
pub struct CameraInfo {
    width: u32,
    height: u32,
    distortion_model: *const c_char,
    d: *const f64,
    d_count: usize,
    k: [f64; 9],
    r: [f64; 9],
    p: [f64; 12],
    /// Along x and y.
    binning: [u32; 2],
    /// x, y, width, height.
    roi: [u32; 4],
}

fn hand_over(
    made: Result<recipe::Calibration, recipe::CalibrationError>,
    to: &mut *mut Calibration,
) -> Result<(), String> {
    let made = made.map_err(|cause| format!("the calibration cannot be used: {cause}"))?;
    *to = Box::into_raw(Box::new(Calibration(made)));
    Ok(())
}

/// Checks a message's fields.
///
/// # Safety
/// The model must be a C string, and `d` must have `d_count` numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn itt_calibration_new(
    info: &CameraInfo,
    calibration: &mut *mut Calibration,
) -> Option<Box<Failure>> {
    let &CameraInfo { width, height, k, r, p, binning, roi, .. } = info;
    // SAFETY: these are the two conditions of this function.
    let (distortion_model, d) = unsafe { (text(info.distortion_model), slice(info.d, info.d_count).to_vec()) };
    let info = recipe::CameraInfo { width, height, distortion_model, d, k, r, p, binning, roi };
    attempt(|| hand_over(recipe::Calibration::new(info), calibration))
}

/// Reads a camera_calibration YAML file, from a path or a `file://` URL.
///
/// # Safety
/// `url` must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn itt_calibration_read(
    url: *const c_char,
    calibration: &mut *mut Calibration,
) -> Option<Box<Failure>> {
    // SAFETY: the caller vouches that `url` is a C string.
    attempt(|| hand_over(recipe::Calibration::read(&unsafe { text(url) }), calibration))
}

/// Frees a calibration.
#[unsafe(no_mangle)]
pub extern "C" fn itt_calibration_free(calibration: Option<Box<Calibration>>) {
    drop(calibration);
}

/// Maps a point from the rectified image's pixels to the raw frame's.
#[unsafe(no_mangle)]
pub extern "C" fn itt_point_to_raw(calibration: &Calibration, point: &mut [f64; 2]) {
    *point = calibration.0.point_to_raw(*point);
}

/// Makes x1, y1, x2, y2 in the rectified image the smallest box around it in the raw frame.
#[unsafe(no_mangle)]
pub extern "C" fn itt_box_to_raw(calibration: &Calibration, corners: &mut [f64; 4]) {
    *corners = calibration.0.box_to_raw(*corners);
}
