//! Holds the reference to OpenCV and Pillow themselves.

use std::fs;
use std::process::Command;

use super::generate::{Shot, cases, for_all, large_cases};
use super::reference;
use crate::*;

fn describe(
    CameraInfo { width, height, distortion_model, d, k, r, p, binning, roi }: &CameraInfo,
) -> serde_json::Value {
    serde_json::json!({
        "width": width, "height": height, "distortion_model": distortion_model, "d": d, "k": k, "r": r, "p": p,
        "binning_x": binning[0], "binning_y": binning[1],
        "roi": {"x_offset": roi[0], "y_offset": roi[1], "width": roi[2], "height": roi[3]},
    })
}

#[test]
#[ignore = "needs Python with OpenCV and Pillow"]
fn the_reference_equals_opencv_and_pillow() {
    let folder = tempfile::tempdir().unwrap();
    let mut descriptions = Vec::new();
    let mut write = |(shot, options): (Shot, RecipeOptions)| {
        let options = RecipeOptions { yuv_matrix: YuvMatrix::Bt601, ..options };
        // test/upstream holds PyTorch's filters to their originals.
        let is_pytorchs = ["nearest_", "torch"].iter().any(|start| options.interpolation.name().starts_with(start));
        let has_no_original = shot.encoding == "nv24" || is_pytorchs;
        if has_no_original || !reference::is_exact(&shot, &options) {
            return;
        }
        let picture = reference::resized(&shot, &options);
        let levels: Vec<u8> = picture.pixels.as_flattened().iter().map(|&level| level as u8).collect();
        fs::write(folder.path().join(format!("{}.frame", descriptions.len())), &shot.data).unwrap();
        fs::write(folder.path().join(format!("{}.resized", descriptions.len())), levels).unwrap();
        descriptions.push(serde_json::json!({
            "width": shot.width, "height": shot.height, "step": shot.step, "encoding": shot.encoding,
            "crop": options.crop, "rotate": options.rotate as u32, "flip": options.flip.name(),
            "gray": options.color_order == ColorOrder::Gray, "interpolation": options.interpolation.name(),
            "input_range": options.input_range, "white_balance": options.white_balance,
            "camera_info": shot.calibration.as_ref().filter(|_| options.rectify).map(|it| describe(it.info())),
            "size": [picture.width, picture.height],
        }));
    };
    for_all(9000, cases(), &mut write);
    large_cases().for_each(write);
    assert!(descriptions.len() > 1500);
    fs::write(folder.path().join("cases.json"), serde_json::to_string(&descriptions).unwrap()).unwrap();

    let mut check = Command::new("python");
    check.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/test"));
    assert!(check.args(["-m", "support.check_reference"]).arg(folder.path()).status().unwrap().success());
}
