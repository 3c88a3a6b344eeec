//! Filters down the columns.

use fearless_simd::{Level, Simd, dispatch, i32x8, prelude::*, u8x32, u16x16, u32x8};

use super::{BLOCK, Split, Sums, WeightPair, round};
use crate::backend::Lines;
use crate::backend::cpu::decode::{ByteDecoder, Columns};
use crate::backend::cpu::row::{Row, room};
use crate::backend::cpu::{RowFilter, Scratch};
use crate::plan::Pass;

pub(super) struct AcrossRows<const PARTS: usize> {
    split: Split<PARTS>,
    /// Not needed for rows that are words already, as between two passes.
    decoder: Option<ByteDecoder>,
}

impl<const PARTS: usize> AcrossRows<PARTS> {
    pub fn new(pass: &Pass, split: Split<PARTS>) -> Self {
        let takes_every_column = pass.columns.indices().eq(0..pass.source.width);
        let are_words = pass.needs_no_decoding() && pass.source.pixel_bytes == 4 && takes_every_column;
        Self {
            split,
            decoder: if are_words { None } else { Some(ByteDecoder::new(pass, &Columns::of_outputs(&pass.columns))) },
        }
    }
}

impl<const PARTS: usize> RowFilter for AcrossRows<PARTS> {
    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        let Scratch { words, source_rows, totals, .. } = scratch;
        let (taps, width) = (&pass.rows, pass.columns.outputs().next_multiple_of(BLOCK));
        totals.clear();
        totals.resize(width / BLOCK, Default::default());
        for first in (0..taps.per_output).step_by(BLOCK) {
            let numbers = first..taps.per_output.min(first + BLOCK);
            let mut weights = [WeightPair::ZERO; BLOCK / 2];
            numbers.clone().for_each(|n| weights[n % BLOCK / 2].set(n % 2, taps.nth(n)[output].weight, self.split));
            // An odd tap at the end is its own partner, which has no weight.
            let paired = (first..numbers.end.next_multiple_of(2)).map(|n| n.min(numbers.end - 1));
            let wanted = paired.map(|n| [taps.nth(n)[output].index, taps.upcoming(n, output)]);
            let rows = source_rows.read(level, lines, self.decoder.as_ref(), wanted, width * 4);
            dispatch!(level, simd => accumulate(simd, &rows, &weights[..numbers.len().div_ceil(2)], self.split, totals));
        }
        let words = words.sized::<u32>(room(width));
        dispatch!(level, simd => for (words, [a, b, c]) in words.chunks_exact_mut(BLOCK).zip(&*totals) {
            let totals = [i32x8::from_slice(simd, a), i32x8::from_slice(simd, b), i32x8::from_slice(simd, c)];
            round(simd, totals).store_slice(words);
        });
        Row::words(words)
    }
}

#[inline(always)]
fn accumulate<S: Simd, const PARTS: usize>(
    simd: S,
    rows: &[&[u8]],
    weights: &[WeightPair<PARTS>],
    split: Split<PARTS>,
    totals: &mut [[[i32; BLOCK]; 3]],
) {
    for (offset, totals) in (0..).step_by(BLOCK * 4).zip(totals) {
        let mut sums = Sums::new(simd);
        for ([upper, lower], weights) in rows.as_chunks().0.iter().zip(weights) {
            let upper = u8x32::from_slice(simd, &upper[offset..offset + BLOCK * 4]).bitcast::<u32x8<S>>();
            let lower = u8x32::from_slice(simd, &lower[offset..offset + BLOCK * 4]).bitcast::<u32x8<S>>();
            let first_two = (upper & 0xffff | lower << 16).bitcast::<u16x16<S>>();
            let last_two = (upper >> 16 | lower & 0xffff_0000).bitcast::<u16x16<S>>();
            let channels = [(first_two & 0xff).bitcast(), (first_two >> 8).bitcast(), (last_two & 0xff).bitcast()];
            sums.add(simd, channels, weights);
        }
        for (channel, total) in totals.iter_mut().enumerate() {
            (i32x8::from_slice(simd, total) + sums.total(channel, split)).store_slice(total);
        }
    }
}
