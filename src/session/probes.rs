//! The range of a 16-bit or float frame's samples, judged from a few of its pixels.

use crate::frame::{Frame, Pixels, SampleType};

/// So many pixels are looked at.
const PROBES: usize = 512;
/// Of every so many samples, the lowest and the highest may be dead or hot pixels.
const ONE_OUTLIER_IN: usize = 100;
/// Steps of this fraction of the width spread the probes evenly, and never along one column. It has 32 bits.
const GOLDEN_RATIO: u32 = (0.618_033_988_749_895 * (1_u64 << 32) as f64) as u32;

/// The range of the finite samples, without the outliers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spread {
    pub low: f32,
    pub high: f32,
}

/// `fetched` are the bytes of the samples at the frame's [`offsets`]. There is nothing if no sample is finite.
pub(super) fn spread(frame: &Frame, fetched: &[u64]) -> Option<Spread> {
    let mut samples: Vec<f32> = match (frame.format.encoding.sample_type, frame.format.big_endian) {
        (SampleType::F32, false) => fetched.iter().map(|&bits| f32::from_bits(bits as u32)).collect(),
        (SampleType::F32, true) => fetched.iter().map(|&bits| f32::from_bits((bits as u32).swap_bytes())).collect(),
        (_, false) => fetched.iter().map(|&bits| (bits as u16).into()).collect(),
        (_, true) => fetched.iter().map(|&bits| (bits as u16).swap_bytes().into()).collect(),
    };
    // The highest 16-bit value also marks rows of metadata and pixels without a distance, so it shows nothing of the range.
    let limit = if frame.format.encoding.sample_type == SampleType::U16 { u16::MAX.into() } else { f32::INFINITY };
    let usable = samples.iter().filter(|sample| sample.abs() < limit).count();
    if usable == 0 {
        return limit.is_finite().then_some(Spread { low: limit, high: limit });
    }
    if usable < samples.len() {
        samples.retain(|sample| sample.abs() < limit);
    }
    // Even a small frame may have one hot pixel.
    let colors = colors(frame);
    let outliers = (usable / ONE_OUTLIER_IN).max(if usable >= 16 * colors { colors } else { 0 });
    Some(Spread { low: nth_lowest(&samples, 1.0, outliers), high: -nth_lowest(&samples, -1.0, outliers) })
}

fn colors(frame: &Frame) -> usize {
    if let Pixels::Packed { order, .. } = frame.format.encoding.pixels { order.channels() } else { 1 }
}

/// Where the samples that are looked at lie in the frame's first plane.
pub(super) fn offsets(frame: &Frame) -> Vec<u64> {
    let (format, step) = (frame.format, frame.first.step);
    let (width, height, pixel_bytes) = (format.width as usize, format.height as usize, format.pixel_bytes() as usize);
    let offset = |probe: usize| {
        if width * height <= PROBES {
            return probe / width * step + probe % width * pixel_bytes;
        }
        let across = (GOLDEN_RATIO / 2).wrapping_add((probe as u32).wrapping_mul(GOLDEN_RATIO));
        probe * height / PROBES * step + ((u64::from(across) * width as u64) >> 32) as usize * pixel_bytes
    };
    let mut offsets = Vec::with_capacity(PROBES * colors(frame));
    offsets.extend((0..PROBES.min(width * height)).map(|probe| offset(probe) as u64));
    let pixels = offsets.len();
    let channel_stride = match format.plane_rows {
        0 => format.encoding.sample_bytes().into(),
        rows => u64::from(rows) * step as u64,
    };
    for channel in 1..colors(frame) {
        offsets.extend_from_within(..pixels);
        offsets[channel * pixels..].iter_mut().for_each(|offset| *offset += channel as u64 * channel_stride);
    }
    offsets
}

/// Of the samples times `sign`, the one that has `n` before it when they are sorted.
fn nth_lowest(samples: &[f32], sign: f32, n: usize) -> f32 {
    // Each of more than `n` groups has a sample that is no higher than the bound, so only those need be sorted.
    const GROUPS: usize = 3 * PROBES / ONE_OUTLIER_IN + 1;
    let mut lowest = [f32::INFINITY; GROUPS];
    for chunk in samples.as_chunks::<GROUPS>().0 {
        for (lowest, &sample) in lowest.iter_mut().zip(chunk) {
            *lowest = if sample * sign < *lowest { sample * sign } else { *lowest };
        }
    }
    let bound = *lowest.select_nth_unstable_by(n, f32::total_cmp).1;
    let mut below: Vec<_> = samples.iter().map(|sample| sample * sign).filter(|&sample| sample < bound).collect();
    if below.len() > n { *below.select_nth_unstable_by(n, f32::total_cmp).1 } else { bound }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nth_lowest_is_that_of_the_sorted_samples() {
        let mut random = fastrand::Rng::with_seed(0);
        for length in (1..40).chain([511, 1536]) {
            for levels in [1, 3, 60_000] {
                let samples: Vec<f32> = (0..length).map(|_| random.u16(0..levels).into()).collect();
                let mut sorted = samples.clone();
                sorted.sort_by(f32::total_cmp);
                for n in 0..length.min(16) {
                    assert_eq!(nth_lowest(&samples, 1.0, n), sorted[n]);
                    assert_eq!(-nth_lowest(&samples, -1.0, n), sorted[length - 1 - n]);
                }
            }
        }
    }
}
