//! Pillow's wide filters, one axis at a time.

use fearless_simd::{Level, Simd, dispatch, i32x16, prelude::*, u8x16, u16x32, u32x16};

use super::bilinear::dot;
use super::decode::Decoder;
use super::{RowFilter, Scratch};
use crate::backend::Lines;
use crate::backend::prefetch::prefetch;
use crate::plan::{CONVOLVE_BITS, Pass};

const HALF: i32 = 1 << (CONVOLVE_BITS - 1);

/// Filters down the rows.
pub(super) struct AcrossRows {
    /// Not needed for rows that are words already, as between two passes.
    decoder: Option<Decoder>,
}

impl AcrossRows {
    pub fn new(pass: &Pass) -> Self {
        let columns = || pass.columns.all.iter().map(|tap| tap.index);
        let are_words = pass.is_ready_to_filter() && pass.source.pixel_bytes == 4 && columns().eq(0..pass.source.width);
        Self { decoder: (!are_words).then(|| Decoder::new(pass, columns())) }
    }
}

impl RowFilter for AcrossRows {
    type Pixel = u32;

    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines, output: usize, scratch: &'a mut Scratch) -> &'a [u32] {
        let Scratch { spare, words, sums, .. } = scratch;
        sums.clear();
        sums.resize(pass.columns.outputs() * 4, HALF);
        for (n, tap) in pass.rows.of(output).enumerate().filter(|(_, tap)| tap.weight != 0) {
            let levels = self.decoder.as_ref().map_or(lines.starting_at(tap.index), |decoder| {
                decoder.decode(level, lines, [tap.index, pass.rows.upcoming(n, output)], words, spare);
                bytemuck::cast_slice(words)
            });
            dispatch!(level, _ => accumulate(sums, levels, tap.weight));
        }
        round(level, sums, words)
    }
}

#[inline(always)]
fn accumulate(sums: &mut [i32], levels: &[u8], weight: i32) {
    for (sum, &level) in sums.iter_mut().zip(levels) {
        *sum += i32::from(level) * weight;
    }
}

fn round<'a>(level: Level, sums: &[i32], words: &'a mut Vec<u32>) -> &'a [u32] {
    words.resize(sums.len() / 4, 0);
    dispatch!(level, _ => for (byte, &sum) in bytemuck::cast_slice_mut::<u32, u8>(words).iter_mut().zip(sums) {
        *byte = (sum >> CONVOLVE_BITS).clamp(0, 255) as u8;
    });
    words
}

/// A vector works on a group of this many outputs, one in each 128-bit block.
const GROUP: usize = 4;
/// Each step takes this many of an output's taps.
const STEP_TAPS: usize = 4;
/// The weights are too wide for 16-bit multiplies, so they are split at this bit.
const SPLIT: u32 = 11;

/// The high parts for taps (0, 1) and (2, 3), then the low parts. Aligned, so that no load spans two cache lines.
#[derive(Clone)]
#[repr(align(64))]
struct Weights([[u32; 16]; 4]);

/// Filters along each row, four taps of four outputs at a step.
pub(super) struct AlongRows {
    /// Not needed for packed rows, which are read where they are.
    decoder: Option<Decoder>,
    pixel_bytes: usize,
    /// The byte at which each output's taps start.
    starts: Vec<u32>,
    /// The bytes of a row that the loads reach.
    reach: usize,
    steps: usize,
    /// For each step of each four outputs.
    weights: Vec<Weights>,
    /// From a load, each lane's taps in the order 0, 2, 1, 3.
    by_lane: [u8; 64],
}

impl AlongRows {
    pub fn new(pass: &Pass) -> Self {
        let (taps, span) = (&pass.columns, pass.columns.span());
        let outputs: Vec<usize> =
            (0..taps.outputs().next_multiple_of(GROUP)).map(|n| n.min(taps.outputs() - 1)).collect();
        let start = |output: usize| taps.nth(0)[output].index;
        let window = |output: usize| (taps.nth(taps.per_output - 1)[output].index - start(output)) as usize + 1;
        let steps = outputs.iter().map(|&output| window(output)).max().unwrap_or(0).div_ceil(STEP_TAPS);

        let mut weights = vec![Weights([[0; 16]; 4]); outputs.len() / GROUP * steps];
        for (position, &output) in outputs.iter().enumerate() {
            for tap in taps.of(output) {
                let n = (tap.index - start(output)) as usize;
                let Weights(step) = &mut weights[position / GROUP * steps + n / STEP_TAPS];
                for (part, value) in [(0, tap.weight >> SPLIT), (2, tap.weight & ((1 << SPLIT) - 1))] {
                    for word in &mut step[part + n % STEP_TAPS / 2][position % GROUP * 4..][..4] {
                        *word |= u32::from(value as u16) << (n % 2 * 16);
                    }
                }
            }
        }
        // The last step may run past the span, with no weight.
        let columns = (span.start..span.end + (steps * STEP_TAPS) as u32).map(|x| x.min(span.end - 1));
        let decoder = (!pass.is_ready_to_filter()).then(|| Decoder::new(pass, columns));
        let (origin, pixel_bytes) =
            if decoder.is_some() { (span.start, 4) } else { (0, pass.source.pixel_bytes as usize) };
        let starts: Vec<_> = outputs.iter().map(|&output| (start(output) - origin) * pixel_bytes as u32).collect();
        let reach = starts.iter().copied().max().unwrap_or(0) as usize + (steps - 1) * STEP_TAPS * pixel_bytes + 16;
        let by_lane = std::array::from_fn(|byte| ([0, 2, 1, 3][byte % 4] * pixel_bytes + byte / 4 % 4) as u8);
        Self { decoder, pixel_bytes, starts, reach, steps, weights, by_lane }
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, [row, upcoming]: [&[u8]; 2], sums: &mut [i32]) {
        let row = &row[..self.reach];
        let groups = self.starts.as_chunks::<GROUP>().0.iter().zip(self.weights.chunks_exact(self.steps));
        for ((starts, weights), sums) in groups.zip(sums.chunks_exact_mut(16)) {
            prefetch(upcoming, starts[0] as usize);
            let (mut high, mut low) = (u32x16::splat(simd, 0), u32x16::splat(simd, HALF as u32));
            for (step, Weights(weights)) in weights.iter().enumerate() {
                let mut loads = [u8x16::splat(simd, 0); GROUP];
                for (load, &start) in loads.iter_mut().zip(starts) {
                    let offset = start as usize + step * STEP_TAPS * self.pixel_bytes;
                    // SAFETY: `reach` is the end of the furthest of these loads, and the row is that long.
                    *load = u8x16::from_slice(simd, unsafe { row.get_unchecked(offset..offset + 16) });
                }
                let taps = loads[0].combine(loads[1]).combine(loads[2].combine(loads[3]));
                let taps = taps.swizzle_dyn_within_blocks(self.by_lane).bitcast::<u16x32<S>>();
                let (early, late) = ((taps & 0xff).bitcast(), (taps >> 8).bitcast());
                high += dot(early, weights[0].simd_into(simd)) + dot(late, weights[1].simd_into(simd));
                low += dot(early, weights[2].simd_into(simd)) + dot(late, weights[3].simd_into(simd));
            }
            ((high << SPLIT) + low).bitcast::<i32x16<S>>().store_slice(sums);
        }
    }
}

impl RowFilter for AlongRows {
    type Pixel = u32;

    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines, output: usize, scratch: &'a mut Scratch) -> &'a [u32] {
        let Scratch { spare, words, sums, last_rows: [copy, _], .. } = scratch;
        let (y, upcoming) = (pass.rows.all[output].index, pass.rows.upcoming(0, output));
        let rows = match &self.decoder {
            Some(decoder) => {
                decoder.decode(level, lines, [y, upcoming], words, spare);
                [bytemuck::cast_slice(words); 2]
            }
            None => [lines.at_least(y, self.reach, copy), lines.starting_at(upcoming)],
        };
        sums.resize(self.starts.len() * 4, 0);
        dispatch!(level, simd => self.sum(simd, rows, sums));
        round(level, sums, words)
    }
}
