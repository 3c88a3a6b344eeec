//! The range that `input_percentiles` takes from a frame.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::{FrameFormat, Plane, SampleType};

/// So many counts stay in a near cache.
const BIN_BITS: u32 = 14;
/// The first guess looks at one in so many rows, and one in so many of their samples.
const GUESS_STEPS: [usize; 2] = [8, 17];

impl FrameFormat {
    /// The samples at these percentiles, as NumPy's `percentile` gives them with `method="lower"`. Alpha is left out,
    /// and so are NaN and the infinities. The format must be of packed pixels or their planes, and the plane on the host.
    ///
    /// Nearly all samples lie well between the two. So that middle is guessed, and its samples are only counted.
    pub(crate) fn percentiles(&self, plane: Plane, percentiles: [f64; 2]) -> [f32; 2] {
        let search = |middle| dispatch!(Level::new(), _ => self.search_outside(middle, plane, percentiles));
        let keys = search(self.guess_middle(plane, percentiles)).or_else(|| search(0..0));
        let sample = |key: u32| if self.encoding.sample_type == SampleType::F32 { float_of(key) } else { key as f32 };
        keys.map_or([0.0; 2], |keys| keys.map(sample))
    }

    /// Keys that are most likely above the low percentile and below the high one.
    fn guess_middle(&self, plane: Plane, [low, high]: [f64; 2]) -> Range<u32> {
        // These few samples may have too many of a tail, such as a whole row of metadata.
        let with_margin = |tail: f64| 1.25 * tail + 0.75;
        let inner = [with_margin(low), 100.0 - with_margin(100.0 - high)];
        let (mut row, mut picked) = (Vec::new(), Vec::new());
        for line in self.lines().skip(GUESS_STEPS[0] / 2).step_by(GUESS_STEPS[0]) {
            dispatch!(Level::new(), _ => self.read_keys(plane, line, &mut row));
            picked.extend(row.iter().skip(line % GUESS_STEPS[1]).step_by(GUESS_STEPS[1]));
        }
        if picked.is_empty() || inner[0] >= inner[1] {
            return 0..0;
        }
        let [below, above] = keys_at(&picked, ranks(picked.len(), inner));
        (below + 1).min(above)..above
    }

    /// The keys at the percentiles, unless one of them is in the `middle`, or there are none.
    #[inline(always)]
    fn search_outside(&self, middle: Range<u32>, plane: Plane, percentiles: [f64; 2]) -> Option<[u32; 2]> {
        let is_outside = |key: u32| key.wrapping_sub(middle.start) >= middle.end - middle.start;
        let (mut row, mut outside, mut count) = (Vec::new(), Vec::new(), 0);
        for line in self.lines() {
            self.read_keys(plane, line, &mut row);
            count += row.len();
            if middle.is_empty() {
                outside.extend_from_slice(&row);
                continue;
            }
            let (chunks, rest) = row.as_chunks::<16>();
            for chunk in chunks.iter().filter(|chunk| chunk.iter().fold(false, |any, &key| any | is_outside(key))) {
                // Without a branch for each key, which noise would make unpredictable.
                let (mut kept, mut length) = ([0; 16], 0);
                for &key in chunk {
                    kept[length % 16] = key;
                    length += usize::from(is_outside(key));
                }
                outside.extend_from_slice(&kept);
                outside.truncate(outside.len() - 16 + length);
            }
            outside.extend(rest.iter().filter(|&&key| is_outside(key)));
        }
        let [low, high] = ranks(count, percentiles);
        let high = high.checked_sub(count - outside.len()).filter(|_| low < outside.len())?;
        let keys = keys_at(&outside, [low, high]);
        (count == outside.len() || (keys[0] < middle.start && keys[1] >= middle.end)).then_some(keys)
    }

    /// The numbers of the lines that have samples.
    fn lines(&self) -> impl Iterator<Item = usize> {
        let (height, plane_rows) = (self.height as usize, self.plane_rows as usize);
        (0..if plane_rows > 0 { 3 } else { 1 }).flat_map(move |plane| plane * plane_rows..plane * plane_rows + height)
    }

    /// Fills `keys` with a whole number for each sample of a line, in the order of their values.
    #[inline(always)]
    fn read_keys(&self, plane: Plane, line: usize, keys: &mut Vec<u32>) {
        let row = &plane.data[line * plane.step..][..self.row_bytes() as usize];
        let (shorts, words) = (row.as_chunks().0.iter().copied(), row.as_chunks().0.iter().copied());
        keys.clear();
        match (self.encoding.sample_type, self.big_endian) {
            (SampleType::U8, _) => keys.extend(row.iter().map(|&byte| u32::from(byte))),
            (SampleType::U16, false) => keys.extend(shorts.map(|bytes| u32::from(u16::from_le_bytes(bytes)))),
            (SampleType::U16, true) => keys.extend(shorts.map(|bytes| u32::from(u16::from_be_bytes(bytes)))),
            (SampleType::F32, false) => keys.extend(words.map(|bytes| key_of(u32::from_le_bytes(bytes)))),
            (SampleType::F32, true) => keys.extend(words.map(|bytes| key_of(u32::from_be_bytes(bytes)))),
        }
        if self.pixel_bytes() == 4 * self.encoding.sample_bytes() {
            *keys = keys.as_chunks().0.iter().flat_map(|&[a, b, c, _alpha]| [a, b, c]).collect();
        }
        let is_finite = |key: &u32| float_of(*key).is_finite();
        if self.encoding.sample_type == SampleType::F32 && !keys.iter().fold(true, |all, key| all & is_finite(key)) {
            keys.retain(is_finite);
        }
    }
}

/// The places of these percentiles among so many sorted samples.
fn ranks(count: usize, percentiles: [f64; 2]) -> [usize; 2] {
    percentiles.map(|percent| (count.saturating_sub(1) as f64 * (percent / 100.0)) as usize)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::Encoding;

    #[test]
    fn percentiles_are_those_of_the_sorted_samples_even_where_the_guess_is_misled() {
        let (mut random, [width, height]) = (fastrand::Rng::with_seed(0), [211, 97]);
        let format = FrameFormat::new(width as u32, height as u32, Encoding::named("mono16").unwrap()).unwrap();
        for (levels, other_levels) in [(1, 1), (3, 3), (2000, 2000), (65_535, 65_535), (60_000, 9), (9, 60_000)] {
            let is_looked_at = |index: usize| index / width % GUESS_STEPS[0] == GUESS_STEPS[0] / 2;
            let spread = |index| if is_looked_at(index) { levels } else { other_levels };
            let mut draw = |spread: u16| 32_768 - spread.div_ceil(2) + random.u16(..spread);
            let mut samples: Vec<u16> = (0..width * height).map(spread).map(&mut draw).collect();
            let bytes: Vec<u8> = samples.iter().flat_map(|sample| sample.to_le_bytes()).collect();
            samples.sort();
            for percentiles in [[0.0, 100.0], [1.0, 99.0], [0.1, 60.0], [20.0, 80.0], [49.0, 51.0], [95.0, 99.5]] {
                let expected = ranks(samples.len(), percentiles).map(|rank| f32::from(samples[rank]));
                assert_eq!(format.percentiles(Plane::new(&bytes, 2 * width), percentiles), expected);
            }
        }
    }
}
