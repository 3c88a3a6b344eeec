//! The range of a 16-bit or float frame's samples, judged from a few of its pixels.

use crate::frame::{Depth, Frame, Pixels};

/// So many pixels are looked at.
const PROBES: usize = 512;
/// Of every so many samples, the lowest and the highest may be dead or hot pixels.
const ONE_OUTLIER_IN: usize = 100;
/// Steps of this fraction of the width spread the probes evenly, and never along one column.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// The range of the finite samples, without the outliers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spread {
    pub low: f32,
    pub high: f32,
}

/// `data` is the frame's first plane. There is nothing if no sample is finite.
pub(super) fn spread(frame: &Frame, data: &[u8]) -> Option<Spread> {
    let (format, step) = (frame.format, frame.first.step);
    let (width, height) = (format.width as usize, format.height as usize);
    let colors = if let Pixels::Packed { order, .. } = format.encoding.pixels { order.channels() } else { 1 };
    let level = |bytes: &[u8]| match (bytes, format.big_endian) {
        (&[high, low], true) | (&[low, high], false) => u16::from_le_bytes([low, high]).into(),
        (&[d, c, b, a], true) | (&[a, b, c, d], false) => f32::from_le_bytes([a, b, c, d]),
        _ => 0.0,
    };

    let mut samples = Vec::with_capacity(PROBES * colors);
    for probe in 0..PROBES.min(width * height) {
        let (x, y) = if width * height <= PROBES {
            (probe % width, probe / width)
        } else {
            ((((probe as f64 + 0.5) * GOLDEN_RATIO).fract() * width as f64) as usize, probe * height / PROBES)
        };
        let pixel = &data[y * step + x * format.encoding.pixel_bytes() as usize..];
        let levels = pixel.chunks(format.encoding.depth as usize).take(colors).map(level);
        samples.extend(levels.filter(|level: &f32| level.is_finite()));
    }

    // This value also marks rows of metadata and pixels without a distance, so it shows nothing of the range.
    let is_marker = |&sample: &f32| format.encoding.depth == Depth::U16 && sample == f32::from(u16::MAX);
    if !samples.iter().all(is_marker) {
        samples.retain(|sample| !is_marker(sample));
    }
    let last = samples.len().checked_sub(1)?;
    // Even a small frame may have one hot pixel.
    let outliers = (samples.len() / ONE_OUTLIER_IN).max(if samples.len() >= 16 * colors { colors } else { 0 });
    let low = *samples.select_nth_unstable_by(outliers, f32::total_cmp).1;
    let high = *samples.select_nth_unstable_by(last - outliers, f32::total_cmp).1;
    Some(Spread { low, high })
}
