//! Boxes that are not what `[x1, y1, x2, y2]` in the frame's pixels should be.

use super::warning::{Warning, WarningKind};
use crate::error::{Error, Result};
use crate::frame::FrameFormat;

/// Corners on 0..1 lie within this, even where a detector has not clipped them.
const NORMALIZED: std::ops::RangeInclusive<f64> = -0.5..=1.5;

/// Whether the box is inside out or holds a NaN.
pub(crate) fn is_invalid(&[x1, y1, x2, y2]: &[f64; 4]) -> bool {
    !(x1 <= x2 && y1 <= y2)
}

pub(super) fn judge(boxes: &[[f64; 4]], FrameFormat { width, height, .. }: FrameFormat) -> Result<Option<Warning>> {
    let with_area = || boxes.iter().filter(|[x1, y1, x2, y2]| x1 < x2 && y1 < y2);
    let are_normalized =
        with_area().next().is_some() && with_area().flatten().all(|corner| NORMALIZED.contains(corner));
    if are_normalized && width.max(height) > 2 {
        return Err(Error::NormalizedBoxes { width, height });
    }
    let Some(first) = boxes.iter().find(|corners| is_invalid(corners)) else { return Ok(None) };
    let text = format!(
        "the box {first:?} is inside out or not a number, so its entry is all padding: give [x1, y1, x2, y2], and not \
         a width and a height"
    );
    Ok(Some(Warning::new(WarningKind::Boxes, text)))
}
