//! Calibration files, in YAML and INI.

#![no_main]

use image_to_tensor::Calibration;
use image_to_tensor_fuzz::Scratch;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = Scratch::with("calibration", data);
    if let Ok(calibration) = Calibration::read(&file.path.to_string_lossy()) {
        calibration.box_to_raw([0.0, 0.0, 9.0, 9.0]);
    }
});
