//! OpenCV's bilinear filter.

use fearless_simd::{Level, Simd, dispatch, i16x32, prelude::*, u32x16};

use super::decode::{RowDecoder, VECTOR};
use super::{RowFilter, Scratch};
use crate::backend::Lines;
use crate::plan::{Pass, Taps};

pub(super) struct Bilinear {
    /// Yields every output's left tap, then every output's right one.
    decoder: RowDecoder,
    column_weights: Vec<u32>,
}

/// An output's two weights, in the halves of a word.
pub(super) fn weight_pair(taps: &Taps, output: usize) -> u32 {
    (taps.nth(0)[output].weight | taps.nth(1)[output].weight << 16) as u32
}

impl Bilinear {
    pub fn new(pass: &Pass) -> Self {
        let outputs = pass.columns.outputs();
        let padded = || (0..outputs.next_multiple_of(VECTOR)).map(|output| output.min(outputs - 1));
        let columns = (0..2).flat_map(|n| padded().map(move |output| pass.columns.nth(n)[output].index));
        Self {
            decoder: RowDecoder::new(pass, columns),
            column_weights: padded().map(|output| weight_pair(&pass.columns, output)).collect(),
        }
    }
}

impl RowFilter for Bilinear {
    type Pixel = u32;

    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines, output: usize, scratch: &'a mut Scratch) -> &'a [u32] {
        let Scratch { decoded, spare, words, .. } = scratch;
        let rows = [0, 1].map(|n| pass.rows.nth(n)[output].index);
        for y in rows {
            let upcoming = pass.rows.upcoming(usize::from(y == rows[1]), output);
            decoded.load(y, |words| self.decoder.decode(level, lines, [y, upcoming], words, spare));
        }
        let rows = rows.map(|y| decoded.get(y));
        let row_weights = weight_pair(&pass.rows, output);
        words.resize(self.column_weights.len(), 0);
        dispatch!(level, simd => blend(simd, rows, &self.column_weights, row_weights, pass.transposed, words));
        words
    }
}

#[inline(always)]
fn blend<S: Simd>(simd: S, rows: [&[u32]; 2], columns: &[u32], row_weights: u32, transposed: bool, out: &mut [u32]) {
    let (top_left, top_right) = rows[0].split_at(out.len());
    let (bottom_left, bottom_right) = rows[1].split_at(out.len());
    let row_weights = u32x16::splat(simd, row_weights);
    for (start, out) in (0..).step_by(VECTOR).zip(out.chunks_exact_mut(VECTOR)) {
        let range = start..start + VECTOR;
        let a = u32x16::from_slice(simd, &top_left[range.clone()]);
        let b = u32x16::from_slice(simd, &top_right[range.clone()]);
        let c = u32x16::from_slice(simd, &bottom_left[range.clone()]);
        let d = u32x16::from_slice(simd, &bottom_right[range.clone()]);
        let column_weights = u32x16::from_slice(simd, &columns[range]);
        let pixels = match transposed {
            false => blend_pixels([a, b], [c, d], column_weights, row_weights),
            true => blend_pixels([a, c], [b, d], row_weights, column_weights),
        };
        pixels.store_slice(out);
    }
}

/// Blends within the pairs `near` and `far` by the `first` weights, then between them by the `second`.
#[inline(always)]
fn blend_pixels<S: Simd>(near: [u32x16<S>; 2], far: [u32x16<S>; 2], first: u32x16<S>, second: u32x16<S>) -> u32x16<S> {
    let (near, far) = (first_pass(near, first), first_pass(far, first));
    let weights = [second & 0xffff, second >> 16];
    second_pass(near[0], far[0], weights)
        | second_pass(near[1], far[1], weights) << 8
        | second_pass(near[2], far[2], weights) << 16
}

#[inline(always)]
fn first_pass<S: Simd>([a, b]: [u32x16<S>; 2], weights: u32x16<S>) -> [u32x16<S>; 3] {
    let (low, high) = (a & 0xffff | b << 16, a >> 16 | b & 0xffff_0000);
    const CHANNELS: u32 = 0x00ff_00ff;
    [dot(low & CHANNELS, weights) >> 4, dot(low >> 8 & CHANNELS, weights) >> 4, dot(high & CHANNELS, weights) >> 4]
}

#[inline(always)]
fn second_pass<S: Simd>(near: u32x16<S>, far: u32x16<S>, weights: [u32x16<S>; 2]) -> u32x16<S> {
    ((dot(near, weights[0]) >> 16) + (dot(far, weights[1]) >> 16) + 2) >> 2
}

/// Multiplies the 16-bit halves of each word, and adds the two products.
#[inline(always)]
pub(super) fn dot<S: Simd>(a: u32x16<S>, b: u32x16<S>) -> u32x16<S> {
    a.bitcast::<i16x32<S>>().pairwise_dot_product(b.bitcast::<i16x32<S>>()).bitcast()
}
