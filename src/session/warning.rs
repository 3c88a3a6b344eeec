//! What is valid in a frame, but probably gives a tensor that nobody meant.

use std::fmt;

use crate::frame::{Basis, Frame, Orientation, Plane};
use crate::recipe::{Calibration, CameraSettings, Flip, Rotation};

/// Where the principal point lies across the image. Many cameras are cropped at the top or bottom, and few at a side.
const USUAL_CENTER: std::ops::RangeInclusive<f64> = 0.38..=0.65;

/// Why a tensor may not be what was meant. Its text names the cause and the fix.
#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// Whether it is the first of its kind for its camera.
    pub is_new: bool,
    text: String,
}

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum WarningKind {
    /// The frame has other colours than were asked for.
    Colors,
    /// Its data is not as long as its fields say.
    Layout,
    /// Its samples do not fit the range that is read.
    Levels,
    /// Its file should be shown turned or mirrored.
    Orientation,
    /// Its calibration is not applied in full.
    Calibration,
    /// Some of its boxes are invalid.
    Boxes,
}

impl Warning {
    pub(super) fn new(kind: WarningKind, text: String) -> Self {
        Self { kind, is_new: true, text }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The warnings that need no look at the pixels.
pub(super) fn of_frame(frame: &Frame, camera: &CameraSettings) -> impl Iterator<Item = Warning> + use<> {
    let found = [
        (WarningKind::Colors, other_colors(frame, camera)),
        (WarningKind::Layout, loose_layout(frame)),
        (WarningKind::Orientation, ignored_orientation(frame, camera)),
    ];
    found.into_iter().filter_map(|(kind, text)| Some(Warning::new(kind, text?)))
}

pub(super) fn of_calibration(calibration: &Calibration) -> Option<Warning> {
    let info = calibration.info();
    let (center, width) = (info.k[2], info.width);
    let text = if !info.has_distortion() && info.asks_for_more_than_distortion() {
        "the calibration's D is all zero, so as in image_proc the frame is left as it is, whatever its model, R and P \
         say. To apply those, make a number of D tiny, such as 1e-12"
            .into()
    } else if info.has_distortion() && !USUAL_CENTER.contains(&(center / f64::from(width))) {
        format!(
            "the calibration's K has its centre {center:.1} pixels across an image of {width}. Unless the frames are \
             cropped on one side, it is for another resolution: scale it, or calibrate at this one"
        )
    } else {
        return None;
    };
    Some(Warning::new(WarningKind::Calibration, text))
}

fn other_colors(frame: &Frame, camera: &CameraSettings) -> Option<String> {
    if let Basis::MadeGray { original } = frame.basis {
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
