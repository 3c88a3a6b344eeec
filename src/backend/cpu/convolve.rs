//! Pillow's wide filters, one axis at a time.

use fearless_simd::{Level, Simd, dispatch, i32x16, prelude::*, u8x64, u32x4, u32x16};

use super::bilinear::dot;
use super::decode::Decoder;
use super::{RowFilter, Scratch};
use crate::backend::Lines;
use crate::plan::{CONVOLVE_BITS, Pass};

const HALF: i32 = 1 << (CONVOLVE_BITS - 1);

/// Filters down the rows.
pub(super) struct AcrossRows(Decoder);

impl AcrossRows {
    pub fn new(pass: &Pass) -> Self {
        Self(Decoder::new(pass, pass.columns.all.iter().map(|tap| tap.index)))
    }
}

impl RowFilter for AcrossRows {
    type Pixel = u32;

    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines, output: usize, scratch: &'a mut Scratch) -> &'a [u32] {
        let Scratch { spare, words, sums, .. } = scratch;
        sums.clear();
        for tap in pass.rows.of(output).filter(|tap| tap.weight != 0) {
            self.0.decode(level, lines, tap.index, words, spare);
            sums.resize(words.len() * 4, HALF);
            dispatch!(level, _ => accumulate(sums, bytemuck::cast_slice(words), tap.weight));
        }
        dispatch!(level, _ => round(sums, bytemuck::cast_slice_mut(words)));
        words
    }
}

#[inline(always)]
fn accumulate(sums: &mut [i32], levels: &[u8], weight: i32) {
    for (sum, &level) in sums.iter_mut().zip(levels) {
        *sum += i32::from(level) * weight;
    }
}

#[inline(always)]
fn round(sums: &[i32], levels: &mut [u8]) {
    for (level, &sum) in levels.iter_mut().zip(sums) {
        *level = (sum >> CONVOLVE_BITS).clamp(0, 255) as u8;
    }
}

/// Outputs in a vector, and taps in a step.
const FOUR: usize = 4;
/// The weights are too wide for 16-bit multiplies, so they are split at this bit.
const SPLIT: u32 = 11;

/// Filters along each row, four taps of four outputs at a step.
pub(super) struct AlongRows {
    decoder: Decoder,
    /// Where each output's taps start among the decoded columns.
    starts: Vec<u32>,
    steps: usize,
    /// For each step of each four outputs: the high parts for taps (0, 1) and (2, 3), then the low parts.
    weights: Vec<[[u32; 16]; 4]>,
}

impl AlongRows {
    pub fn new(pass: &Pass) -> Self {
        let (taps, span) = (&pass.columns, pass.columns.span());
        let outputs: Vec<usize> =
            (0..taps.outputs().next_multiple_of(FOUR)).map(|n| n.min(taps.outputs() - 1)).collect();
        let start = |output: usize| taps.nth(0)[output].index;
        let window = |output: usize| (taps.nth(taps.per_output - 1)[output].index - start(output)) as usize + 1;
        let steps = outputs.iter().map(|&output| window(output)).max().unwrap_or(0).div_ceil(FOUR);

        let mut weights = vec![[[0_u32; 16]; 4]; outputs.len() / FOUR * steps];
        for (position, &output) in outputs.iter().enumerate() {
            for tap in taps.of(output) {
                let n = (tap.index - start(output)) as usize;
                let step: &mut [[u32; 16]; 4] = &mut weights[position / FOUR * steps + n / FOUR];
                for (part, value) in [(0, tap.weight >> SPLIT), (2, tap.weight & ((1 << SPLIT) - 1))] {
                    for word in &mut step[part + n % FOUR / 2][position % FOUR * 4..][..4] {
                        *word |= u32::from(value as u16) << (n % 2 * 16);
                    }
                }
            }
        }
        // The last step may run past the span, with no weight.
        let columns = (span.start..span.end + (steps * FOUR) as u32).map(|x| x.min(span.end - 1));
        let starts = outputs.iter().map(|&output| start(output) - span.start).collect();
        Self { decoder: Decoder::new(pass, columns), starts, steps, weights }
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, pixels: &[u32], sums: &mut [i32]) {
        // Each lane's four taps side by side, in the order 0, 2, 1, 3.
        let by_lane = u8x64::from_fn(simd, |byte| ([0, 2, 1, 3][byte % 4] * 4 + byte / 4 % 4) as u8);
        let groups = self.starts.as_chunks::<FOUR>().0.iter().zip(self.weights.chunks_exact(self.steps));
        for ((starts, weights), sums) in groups.zip(sums.chunks_exact_mut(16)) {
            let window = |n: usize| &pixels[starts[n] as usize..].as_chunks::<FOUR>().0[..weights.len()];
            let windows = [window(0), window(1), window(2), window(3)];
            let (mut high, mut low) = (u32x16::splat(simd, 0), u32x16::splat(simd, HALF as u32));
            for (step, weights) in weights.iter().enumerate() {
                let first =
                    u32x4::from_slice(simd, &windows[0][step]).combine(u32x4::from_slice(simd, &windows[1][step]));
                let second =
                    u32x4::from_slice(simd, &windows[2][step]).combine(u32x4::from_slice(simd, &windows[3][step]));
                let taps = first.combine(second).swizzle_dyn_within_blocks(by_lane);
                let (early, late) = (taps & 0x00ff_00ff, taps >> 8 & 0x00ff_00ff);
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
        let Scratch { decoded, spare, words, sums, .. } = scratch;
        let y = pass.rows.all[output].index;
        let [pixels, _] = decoded.get([y, y], |y, words| self.decoder.decode(level, lines, y, words, spare));
        sums.resize(self.starts.len() * 4, 0);
        words.resize(self.starts.len(), 0);
        dispatch!(level, simd => self.sum(simd, pixels, sums));
        dispatch!(level, _ => round(sums, bytemuck::cast_slice_mut(words)));
        words
    }
}
