//! The range that `input_percentiles` takes from a frame.

use fearless_simd::{Level, dispatch};

use super::{Depth, FrameFormat, Plane};

/// So many counts stay in a near cache.
const BIN_BITS: u32 = 14;

impl FrameFormat {
    /// The samples at these percentiles, as NumPy's `percentile` gives them with `method="lower"`. Alpha is left out,
    /// and so are NaN and the infinities. The format must be of packed pixels or their planes, and the plane on the host.
    pub(crate) fn percentiles(&self, plane: Plane, percentiles: [f64; 2]) -> [f32; 2] {
        let keys = dispatch!(Level::new(), _ => self.keys(plane));
        if keys.is_empty() {
            return [0.0; 2];
        }
        let ranks = percentiles.map(|percent| ((keys.len() - 1) as f64 * (percent / 100.0)) as usize);
        let sample = |key: u32| if self.encoding.depth == Depth::F32 { float_of(key) } else { key as f32 };
        keys_at(&keys, ranks).map(sample)
    }

    /// A whole number for each sample, in the order of their values.
    #[inline(always)]
    fn keys(&self, plane: Plane) -> Vec<u32> {
        let (height, planes) = (self.height as usize, if self.plane_rows > 0 { 3 } else { 1 });
        let row_bytes = self.row_bytes() as usize;
        let mut keys = Vec::with_capacity(planes * height * row_bytes / self.encoding.sample_bytes() as usize);
        for line in (0..planes).flat_map(|number| (0..height).map(move |y| number * self.plane_rows as usize + y)) {
            let row = &plane.data[line * plane.step..][..row_bytes];
            let (shorts, words) = (row.as_chunks().0.iter().copied(), row.as_chunks().0.iter().copied());
            match (self.encoding.depth, self.big_endian) {
                (Depth::U8, _) => keys.extend(row.iter().map(|&byte| u32::from(byte))),
                (Depth::U16, false) => keys.extend(shorts.map(|bytes| u32::from(u16::from_le_bytes(bytes)))),
                (Depth::U16, true) => keys.extend(shorts.map(|bytes| u32::from(u16::from_be_bytes(bytes)))),
                (Depth::F32, false) => keys.extend(words.map(|bytes| key_of(u32::from_le_bytes(bytes)))),
                (Depth::F32, true) => keys.extend(words.map(|bytes| key_of(u32::from_be_bytes(bytes)))),
            }
        }
        if self.pixel_bytes() == 4 * self.encoding.sample_bytes() {
            keys = keys.as_chunks().0.iter().flat_map(|&[a, b, c, _alpha]| [a, b, c]).collect();
        }
        let is_finite = |key: &u32| float_of(*key).is_finite();
        if self.encoding.depth == Depth::F32 && !keys.iter().fold(true, |all, key| all & is_finite(key)) {
            keys.retain(is_finite);
        }
        keys
    }
}

const SIGN: u32 = 1 << 31;

fn key_of(float_bits: u32) -> u32 {
    if float_bits & SIGN == 0 { float_bits | SIGN } else { !float_bits }
}

fn float_of(key: u32) -> f32 {
    f32::from_bits(if key & SIGN == 0 { !key } else { key & !SIGN })
}

/// The keys that would be at these places if all were sorted. A histogram finds the bin of each, which is then searched.
fn keys_at(keys: &[u32], ranks: [usize; 2]) -> [u32; 2] {
    let extend = |(least, most): (u32, u32), &key: &u32| (least.min(key), most.max(key));
    let (least, most) = dispatch!(Level::new(), _ => keys.iter().fold((u32::MAX, 0), extend));
    let shift = (u32::BITS - (most - least).leading_zeros()).saturating_sub(BIN_BITS);
    let bin_of = |key: u32| ((key - least) >> shift) as usize;
    let mut counts = vec![0_u32; bin_of(most) + 1];
    keys.iter().for_each(|&key| counts[bin_of(key)] += 1);

    ranks.map(|mut rank| {
        let mut bin = 0;
        while rank >= counts[bin] as usize {
            rank -= counts[bin] as usize;
            bin += 1;
        }
        if shift == 0 {
            return least + bin as u32;
        }
        let mut in_bin: Vec<u32> = keys.iter().copied().filter(|&key| bin_of(key) == bin).collect();
        *in_bin.select_nth_unstable(rank).1
    })
}
