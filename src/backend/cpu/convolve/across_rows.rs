//! Filters down the columns.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x32, u16x16, u32x8};

use super::{BLOCK, Precision, ROWS_AT_ONCE, Sums, WeightPair};
use crate::backend::Lines;
use crate::backend::cpu::decode::{ByteDecoder, Columns};
use crate::backend::cpu::row::{Row, room};
use crate::backend::cpu::{RowFilter, Scratch};
use crate::plan::{Pass, Taps};

const VECTOR_BYTES: usize = 4 * BLOCK;

pub(super) struct AcrossRows<const PARTS: usize> {
    precision: Precision<PARTS>,
    /// Not needed for rows that are words already.
    decoder: Option<ByteDecoder>,
}

impl<const PARTS: usize> AcrossRows<PARTS> {
    pub fn new(pass: &Pass, precision: Precision<PARTS>) -> Self {
        Self {
            precision,
            decoder: if reads_words(pass) {
                None
            } else {
                Some(ByteDecoder::new(pass, &Columns::of_outputs(&pass.columns)))
            },
        }
    }
}

/// Whether the pass's source has its pixels as they are needed, as it does between two passes.
pub(super) fn reads_words(pass: &Pass) -> bool {
    pass.needs_no_decoding() && pass.source.pixel_bytes == 4 && pass.columns.indices().eq(0..pass.source.width)
}

impl<const PARTS: usize> RowFilter for AcrossRows<PARTS> {
    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        let Scratch { words, source_rows, totals, .. } = scratch;
        let (taps, width) = (&pass.rows, pass.columns.outputs().next_multiple_of(BLOCK));
        let words = words.sized::<u32>(room(width));
        totals.resize(width / BLOCK, Default::default());
        for round in Round::all(taps, output, self.precision) {
            let wanted = round.taps().map(|n| [taps.nth(n)[output].index, taps.upcoming(n, output)]);
            let rows = source_rows.read(level, lines, self.decoder.as_ref(), wanted, width * 4);
            dispatch!(level, simd => round.add(simd, &rows, totals, words));
        }
        Row::words(words)
    }
}

/// Some of an output's rows.
pub(super) struct Round<const PARTS: usize> {
    /// Which of the output's taps they are.
    numbers: Range<usize>,
    weights: [WeightPair<PARTS>; ROWS_AT_ONCE / 2],
    precision: Precision<PARTS>,
    is_last: bool,
}

impl<const PARTS: usize> Round<PARTS> {
    pub fn all(taps: &Taps, output: usize, precision: Precision<PARTS>) -> impl Iterator<Item = Self> {
        (0..taps.per_output).step_by(ROWS_AT_ONCE).map(move |first| {
            let numbers = first..taps.per_output.min(first + ROWS_AT_ONCE);
            let mut weights = [WeightPair::ZERO; ROWS_AT_ONCE / 2];
            for n in numbers.clone() {
                weights[(n - first) / 2].set(n % 2, taps.nth(n)[output].weight, precision);
            }
            Self { is_last: numbers.end == taps.per_output, numbers, weights, precision }
        })
    }

    /// The numbers of the taps whose rows it needs. An odd one at the end is its own partner, which has no weight.
    pub fn taps(&self) -> impl Iterator<Item = usize> {
        (self.numbers.start..self.numbers.end.next_multiple_of(2)).map(|n| n.min(self.numbers.end - 1))
    }

    /// The sums wait in `totals` between the rounds. The last leaves its pixels in `words`.
    #[inline(always)]
    pub fn add<S: Simd>(
        &self,
        simd: S,
        rows: &[&[u8]; ROWS_AT_ONCE],
        totals: &mut [[[i32; BLOCK]; 3]],
        words: &mut [u32],
    ) {
        let Self { precision, is_last, .. } = *self;
        let (weights, is_first) = (&self.weights[..self.numbers.len().div_ceil(2)], self.numbers.start == 0);
        assert!(rows[..2 * weights.len()].iter().all(|row| row.len() >= totals.len() * VECTOR_BYTES));
        for (index, (totals, words)) in totals.iter_mut().zip(words.as_chunks_mut::<BLOCK>().0).enumerate() {
            let mut sums = if is_first { Sums::new(simd, precision) } else { Sums::resume(simd, totals) };
            for (&[upper, lower], weights) in rows.as_chunks().0.iter().zip(weights) {
                let bytes = index * VECTOR_BYTES..(index + 1) * VECTOR_BYTES;
                // SAFETY: each row that has a weight has a vector for each of the totals.
                let (upper, lower) = unsafe { (upper.get_unchecked(bytes.clone()), lower.get_unchecked(bytes)) };
                let upper = u8x32::from_slice(simd, upper).bitcast::<u32x8<S>>();
                let lower = u8x32::from_slice(simd, lower).bitcast::<u32x8<S>>();
                let first_two = (upper & 0xffff | lower << 16).bitcast::<u16x16<S>>();
                let last_two = (upper >> 16 | lower & 0xffff_0000).bitcast::<u16x16<S>>();
                let channels = [(first_two & 0xff).bitcast(), (first_two >> 8).bitcast(), (last_two & 0xff).bitcast()];
                sums.add(simd, channels, weights);
            }
            if is_last {
                sums.pixels(precision).store_slice(words);
                continue;
            }
            for (total, kept) in sums.totals().iter().zip(totals) {
                total.store_slice(kept);
            }
        }
    }
}
