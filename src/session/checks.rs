//! The warnings that need no look at a frame's pixels.

use super::warning::{Warning, WarningKind};
use crate::engine::CheckedEntry;
use crate::frame::{EncodingOrigin, Frame, Orientation, Plane};
use crate::recipe::{Calibration, CameraSettings, ChannelKind, Flip, Recipe, Rotation};

/// Where the principal point lies across the image. Many cameras are cropped at the top or bottom, and few at a side.
const USUAL_CENTER: std::ops::RangeInclusive<f64> = 0.38..=0.65;

pub(super) fn warnings(recipe: &Recipe, input: &CheckedEntry) -> Vec<Warning> {
    let found = [
        (WarningKind::Colors, other_colors(&input.frame, input.settings)),
        (WarningKind::BlendedDepth, blended_depth(recipe, input)),
        (WarningKind::Layout, loose_layout(&input.frame)),
        (WarningKind::Orientation, ignored_orientation(&input.frame, input.settings)),
        (WarningKind::Calibration, input.entry.rectified_by(input.settings).and_then(doubtful_calibration)),
        (WarningKind::UnusedCalibration, unused_calibration(recipe, input)),
    ];
    found.into_iter().filter_map(|(kind, text)| Some(Warning::new(kind, text?))).collect()
}

/// A filter outside the camera's group may have been copied from a recipe for colours.
fn blended_depth(recipe: &Recipe, input: &CheckedEntry) -> Option<String> {
    let own = &input.settings.channels;
    let is_blended = input.kind != ChannelKind::Color && !input.kind.picks_depths(recipe.options(), own);
    (is_blended && own.interpolation.is_none()).then(|| {
        format!(
            "`interpolation: {}` blends depths across edges and holes: remove it for the nearest pixel. If that is \
             wanted, set it in the camera's group, such as `camera0`",
            recipe.options().interpolation
        )
    })
}

fn unused_calibration(recipe: &Recipe, CheckedEntry { entry, settings, .. }: &CheckedEntry) -> Option<String> {
    let given = entry.calibration?;
    let text = match entry.rectified_by(settings) {
        Some(used) if used == given => return None,
        Some(_) => "is ignored, since `camera_info_url` is set: remove one of them",
        // A rig's caller may give every camera its calibration, although only some are rectified.
        None if recipe.all_cameras().iter().any(|camera| camera.rectify) => return None,
        None => "has no effect unless the recipe sets `rectify`",
    };
    Some(format!("the calibration that is given {text}"))
}

fn doubtful_calibration(calibration: &Calibration) -> Option<String> {
    let info = calibration.info();
    if !info.has_distortion() && info.asks_for_more_than_distortion() {
        let text = "the calibration's D is all zero, so as in image_proc the frame is left as it is, whatever its model, R \
            and P say. To apply those, make a number of D tiny, such as 1e-12";
        return Some(text.into());
    }
    let (center, width) = (info.k[2], info.width);
    if info.has_distortion() && !USUAL_CENTER.contains(&(center / f64::from(width))) {
        return Some(format!(
            "the calibration's K has its centre {center:.1} pixels across an image of {width}. Unless the frames are \
             cropped on one side, it is for another resolution: scale it, or calibrate at this one"
        ));
    }
    None
}

fn other_colors(frame: &Frame, camera: &CameraSettings) -> Option<String> {
    if let EncodingOrigin::MadeGray { original } = frame.encoding_origin {
        return Some(format!(
            "the sender dropped the colour when it compressed these {original} frames, so the tensor is grey: \
             read the raw topic, or convert the frames to colour before they are compressed"
        ));
    }
    let found = frame.format.encoding;
    let wanted = camera.input_encoding.filter(|wanted| wanted.pixels != found.pixels)?;
    Some(format!("`input_encoding: {wanted}` has no effect on a file that decodes to {found}"))
}

fn loose_layout(frame: &Frame) -> Option<String> {
    let Frame { format, first: Plane { data, step, .. }, chroma, stated_step, .. } = *frame;
    let stated_step = stated_step?;
    let (expected, found) = (step * format.encoding.lines(format.height) as usize, data.len());
    let chroma_row = chroma.map(|chroma| (found - chroma.data.len()) / step);
    let surplus = || format!("{format} with step {step} takes {expected} bytes, but there are {found}");
    if step != stated_step as usize {
        Some(format!("the step is {stated_step}, but the data is exactly {format}, so it is read as packed"))
    } else if let Some(row) = chroma_row.filter(|&row| row > format.height as usize) {
        Some(format!("{}, as when hardware aligns the planes, so the chroma is read from row {row}", surplus()))
    } else {
        (found > expected).then(|| format!("{}. The rest is ignored", surplus()))
    }
}

/// Whoever has set `rotate` or `flip` has decided how the picture stands.
fn ignored_orientation(frame: &Frame, camera: &CameraSettings) -> Option<String> {
    let Orientation(value) = frame.orientation;
    let settings = match value {
        _ if camera.rotate != Rotation::None || camera.flip != Flip::None => return None,
        2 => "`flip: horizontal`",
        3 => "`rotate: 180`",
        4 => "`flip: vertical`",
        5 => "`rotate: 90` and `flip: horizontal`",
        6 => "`rotate: 90`",
        7 => "`rotate: 270` and `flip: horizontal`",
        8 => "`rotate: 270`",
        _ => return None,
    };
    Some(format!(
        "the file's EXIF orientation {value} is ignored. For the picture that viewers and cv2.imread show, set {settings}"
    ))
}
