//! What is valid in a frame, but probably gives a tensor that nobody meant.

use std::fmt;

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
    /// Its depths are blended.
    BlendedDepth,
    /// Its file should be shown turned or mirrored.
    Orientation,
    /// Its calibration is not applied in full.
    Calibration,
    /// The calibration that it came with is not the one that is used.
    UnusedCalibration,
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
