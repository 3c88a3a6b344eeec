//! OpenCV's bilinear filter straight from packed rows, the commonest case. One eight-byte load holds
//! both of a row's taps, so nothing needs decoding first.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64, u16x32, u32x16, u64x8};

use super::bilinear::dot;
use super::decode::VECTOR;
use super::{RowFilter, Scratch};
use crate::backend::Lines;
use crate::backend::prefetch::prefetch;
use crate::plan::Pass;

const LOAD: usize = 8;

/// Sixteen outputs. Each 128-bit block of a vector works on four of them, a lane of colour to a word.
#[repr(align(64))]
struct Step {
    offsets: [u32; VECTOR],
    /// For the first to fourth output of each block: its two weights, in every word of the block.
    weights: [[u32; 16]; 4],
}

pub(super) struct PackedBilinear {
    steps: Vec<Step>,
    /// The bytes of a row that the loads reach.
    reach: usize,
    /// From two loads, each lane's taps in the order: first left, second left, first right, second right.
    by_lane: [u8; 64],
}

impl PackedBilinear {
    pub fn suits(pass: &Pass) -> bool {
        pass.is_ready_to_filter() && !pass.transposed
    }

    pub fn new(pass: &Pass) -> Self {
        let (left, right, pixel_bytes) = (pass.columns.nth(0), pass.columns.nth(1), pass.source.pixel_bytes);
        let step = |first: usize| {
            let output = |n: usize| (first + n).min(left.len() - 1);
            // A right tap that is not the left one's neighbour has no weight.
            let weights = |n| (left[output(n)].weight | right[output(n)].weight << 16) as u32;
            Step {
                offsets: std::array::from_fn(|n| left[output(n)].index * pixel_bytes),
                weights: std::array::from_fn(|place| std::array::from_fn(|word| weights(word / 4 * 4 + place))),
            }
        };
        let steps: Vec<_> = (0..left.len()).step_by(VECTOR).map(step).collect();
        let reach = steps.iter().flat_map(|step| step.offsets).max().unwrap_or(0) as usize + LOAD;
        // A block holds two loads, and each word of the result gathers one lane from them.
        let by_lane = std::array::from_fn(|byte| {
            let (lane, is_second_load, is_right_tap) = (byte / 4 % 4, byte % 2, byte / 2 % 2);
            (is_second_load * LOAD + is_right_tap * pixel_bytes as usize + lane) as u8
        });
        Self { steps, reach, by_lane }
    }

    #[inline(always)]
    fn blend<S: Simd>(&self, simd: S, rows: [&[u8]; 2], weights: [u16; 2], upcoming: [&[u8]; 2], out: &mut [u32]) {
        let (upper, lower) = (&rows[0][..self.reach], &rows[1][..self.reach]);
        let by_pixel = u8x64::from_fn(simd, |byte| (byte % 4 * 4 + byte / 4 % 4) as u8);
        for (step, out) in self.steps.iter().zip(out.chunks_exact_mut(VECTOR)) {
            for offset in [0, 4, 8, 12].map(|n| step.offsets[n] as usize) {
                prefetch(upcoming[0], offset);
                prefetch(upcoming[1], offset);
            }
            let even = across_rows(self.along_row(simd, upper, step, 0), self.along_row(simd, lower, step, 0), weights);
            let odd = across_rows(self.along_row(simd, upper, step, 1), self.along_row(simd, lower, step, 1), weights);
            (even | odd << 8).swizzle_dyn_within_blocks(by_pixel).bitcast::<u32x16<S>>().store_slice(out);
        }
    }

    /// The first pass for outputs `place` and `place + 2` of each block, in the halves of each word.
    #[inline(always)]
    fn along_row<S: Simd>(&self, simd: S, row: &[u8], step: &Step, place: usize) -> u16x32<S> {
        assert!(row.len() >= self.reach);
        let mut loads = [0; 8];
        for (n, load) in loads.iter_mut().enumerate() {
            // SAFETY: no offset is within eight bytes of `reach`, and the row is that long.
            *load = unsafe { row.as_ptr().add(step.offsets[n * 2 + place] as usize).cast::<u64>().read_unaligned() };
        }
        let taps = u64x8::simd_from(simd, loads).swizzle_dyn_within_blocks(self.by_lane).bitcast::<u16x32<S>>();
        let first = dot((taps & 0xff).bitcast(), step.weights[place].simd_into(simd));
        let second = dot((taps >> 8).bitcast(), step.weights[place + 2].simd_into(simd));
        (first >> 4 | second << 12 & 0xffff_0000).bitcast()
    }
}

#[inline(always)]
fn across_rows<S: Simd>(upper: u16x32<S>, lower: u16x32<S>, weights: [u16; 2]) -> u16x32<S> {
    (high_product(upper, weights[0]) + high_product(lower, weights[1]) + 2) >> 2
}

/// The compiler makes one instruction of this loop.
#[inline(always)]
fn high_product<S: Simd>(mut values: u16x32<S>, factor: u16) -> u16x32<S> {
    for value in values.as_mut_slice() {
        *value = ((u32::from(*value) * u32::from(factor)) >> 16) as u16;
    }
    values
}

impl RowFilter for PackedBilinear {
    type Pixel = u32;

    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines, output: usize, scratch: &'a mut Scratch) -> &'a [u32] {
        let Scratch { words, last_rows: [first, second], .. } = scratch;
        let (upper, lower) = (pass.rows.nth(0)[output], pass.rows.nth(1)[output]);
        let rows = [lines.at_least(upper.index, self.reach, first), lines.at_least(lower.index, self.reach, second)];
        let upcoming = [0, 1].map(|n| lines.starting_at(pass.rows.upcoming(n, output)));
        words.resize(self.steps.len() * VECTOR, 0);
        dispatch!(level, simd => self.blend(simd, rows, [upper.weight as u16, lower.weight as u16], upcoming, words));
        words
    }
}
