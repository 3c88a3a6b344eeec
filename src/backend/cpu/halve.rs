//! OpenCV's bilinear filter where it halves both sides of a frame, as from 720p to 640 wide.
//! Its arithmetic then comes to the rounded mean of each 2x2 square, which needs no tables.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x16, u8x32, u8x64, u16x32, u32x16};

use super::decode::{ByteDecoder, Columns};
use super::interleave::byte_planes;
use super::packed_bilinear::VECTOR;
use super::row::{Row, STEP, padded, room};
use super::vectors::to_bytes;
use super::{RowFilter, Scratch};
use crate::backend::Lines;
use crate::backend::prefetch::prefetch;
use crate::plan::{BILINEAR_ONE, Pass};

/// Holds two outputs' pixels of one row.
const LOAD: usize = 16;

pub(super) fn suits(pass: &Pass) -> bool {
    let all_weigh_half = pass.columns.all().iter().chain(pass.rows.all()).all(|tap| tap.weight == BILINEAR_ONE / 2);
    let first = pass.columns.all()[0].index;
    let are_every_other =
        |n: usize| pass.columns.nth(n).iter().zip((first + n as u32..).step_by(2)).all(|(tap, x)| tap.index == x);
    all_weigh_half && are_every_other(0) && are_every_other(1)
}

/// For the frames that `PackedBilinear` suits.
pub(super) struct HalvePacked {
    /// The bytes of a row before the first pixel that is read.
    start: usize,
    pixel_bytes: usize,
    /// From a load, the two samples of each channel of each output.
    in_pairs: [u8; 64],
}

impl HalvePacked {
    pub fn new(pass: &Pass) -> Self {
        let pixel_bytes = pass.source.pixel_bytes as usize;
        let in_pairs = std::array::from_fn(|byte| ((byte / 8 % 2 * 2 + byte % 2) * pixel_bytes + byte / 2 % 4) as u8);
        Self { start: pass.columns.all()[0].index as usize * pixel_bytes, pixel_bytes, in_pairs }
    }

    /// How many bytes the loads for so many outputs touch, from the first pixel on.
    fn bytes_loaded(&self, outputs: usize) -> usize {
        (outputs - 2) * 2 * self.pixel_bytes + LOAD
    }

    #[inline(always)]
    fn average<S: Simd>(&self, simd: S, rows: [&[u8]; 2], upcoming: [&[u8]; 2], out: &mut [u32]) {
        let (step, loaded) = (VECTOR * 2 * self.pixel_bytes, self.bytes_loaded(VECTOR));
        for (start, out) in (self.start..).step_by(step).zip(out.chunks_exact_mut(VECTOR)) {
            for row in upcoming {
                prefetch(row, start);
                prefetch(row, start + 64);
            }
            let (upper, lower) = (&rows[0][start..][..loaded], &rows[1][start..][..loaded]);
            let first = (self.pair_sums(simd, upper, 0) + self.pair_sums(simd, lower, 0) + 2) >> 2;
            let second = (self.pair_sums(simd, upper, 4) + self.pair_sums(simd, lower, 4) + 2) >> 2;
            simd.relaxed_narrow_u16x32(first, second).bitcast::<u32x16<S>>().store_slice(out);
        }
    }

    /// Four channels for each of eight outputs, from the load with this number on.
    #[inline(always)]
    fn pair_sums<S: Simd>(&self, simd: S, row: &[u8], first_load: usize) -> u16x32<S> {
        let mut loads = [u8x16::splat(simd, 0); 4];
        for (n, load) in (first_load..).zip(&mut loads) {
            *load = u8x16::from_slice(simd, &row[n * 4 * self.pixel_bytes..][..LOAD]);
        }
        let halves: [u8x32<S>; 2] = [loads[0].combine(loads[1]), loads[2].combine(loads[3])];
        let bytes: u8x64<S> = halves[0].combine(halves[1]);
        simd.pairwise_widening_add_u8x64(bytes.swizzle_dyn_within_blocks(self.in_pairs))
    }
}

impl RowFilter for HalvePacked {
    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        let Scratch { words, last_rows: [first, second], .. } = scratch;
        let words = words.sized(room(pass.columns.outputs()));
        let outputs = pass.columns.outputs().next_multiple_of(VECTOR);
        let [upper, lower] = [0, 1].map(|n| pass.rows.nth(n)[output].index);
        let end = self.start + self.bytes_loaded(outputs);
        let rows = [lines.at_least(upper, end, first), lines.at_least(lower, end, second)];
        let upcoming = [0, 1].map(|n| lines.starting_at(pass.rows.upcoming(n, output)));
        dispatch!(level, simd => self.average(simd, rows, upcoming, &mut words[..outputs]));
        Row::words(words)
    }
}

/// For any other 8-bit frame.
pub(super) struct HalvePlanes(ByteDecoder);

impl HalvePlanes {
    pub fn new(pass: &Pass) -> Self {
        Self(ByteDecoder::new(pass, &Columns::Span(pass.columns.span())))
    }
}

impl RowFilter for HalvePlanes {
    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        let Scratch { decoding, decoded, widened: upper_sums, result, .. } = scratch;
        let (channels, width) = (pass.distinct_channels(), pass.columns.outputs());
        for n in 0..2 {
            let rows = [pass.rows.nth(n)[output].index, pass.rows.upcoming(n, output)];
            let planes =
                byte_planes(level, self.0.decode(level, lines, rows, decoding), self.0.pixels, channels, decoded);
            for ((plane, sums), out) in planes.into_iter().zip(&mut upper_sums.0).zip(&mut result.0).take(channels) {
                let (sums, out) = (sums.sized(padded(width)), out.sized(room(width)));
                match n {
                    0 => dispatch!(level, simd => sum_pairs(simd, plane, sums)),
                    _ => dispatch!(level, simd => finish_means(simd, plane, sums, out)),
                }
            }
        }
        Row::Planes(result.get(channels))
    }
}

#[inline(always)]
fn sum_pairs<S: Simd>(simd: S, upper: &[u8], sums: &mut [u16]) {
    for (sums, upper) in sums.chunks_exact_mut(STEP).zip(upper.chunks_exact(2 * STEP)) {
        simd.pairwise_widening_add_u8x64(u8x64::from_slice(simd, upper)).store_slice(sums);
    }
}

#[inline(always)]
fn finish_means<S: Simd>(simd: S, lower: &[u8], upper_sums: &[u16], out: &mut [u8]) {
    let steps = upper_sums.chunks_exact(STEP).zip(lower.chunks_exact(2 * STEP));
    for (out, (upper, lower)) in out.chunks_exact_mut(STEP).zip(steps) {
        let sums = u16x32::from_slice(simd, upper) + simd.pairwise_widening_add_u8x64(u8x64::from_slice(simd, lower));
        to_bytes((sums + 2) >> 2).store_slice(out);
    }
}
