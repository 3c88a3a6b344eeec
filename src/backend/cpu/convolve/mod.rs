//! The antialiased filters, one axis at a time. Both axes weigh two taps of eight pixels at a step.

mod across_rows;
mod along_rows;
mod both_axes;

use fearless_simd::{Level, Simd, i16x16, i32x8, prelude::*, u32x8};

use self::across_rows::{AcrossRows, reads_words};
use self::along_rows::AlongRows;
pub(super) use self::along_rows::RowBlocks;
use self::both_axes::BothAxes;
use super::RowFilter;
use super::decode::{ByteDecoder, DecodeMemory};
use super::interleave::pack;
use super::row::{RowBuffer, padded};
use crate::backend::Lines;
use crate::plan::{CONVOLVE_BITS, Filter, Pass};

/// The pixels in a vector, and the rows that are filtered side by side.
pub(super) const BLOCK: usize = 8;
/// The most rows that are added up in one round.
const ROWS_AT_ONCE: usize = 12;
/// Pillow's weights are too wide for 16-bit multiplies, so they are split at this bit.
const SPLIT_BIT: u32 = 11;

pub(super) fn filter_for(pass: &Pass) -> Box<dyn RowFilter> {
    let (narrow, wide) = precisions(pass);
    match (pass.convolves_along_rows(), narrow) {
        (true, Some(narrow)) => Box::new(AlongRows::new(pass, narrow)),
        (true, None) => Box::new(AlongRows::new(pass, wide)),
        (false, Some(narrow)) => Box::new(AcrossRows::new(pass, narrow)),
        (false, None) => Box::new(AcrossRows::new(pass, wide)),
    }
}

/// One filter for these two passes, if the first runs along the rows and the second across them.
pub(super) fn filter_for_both(passes @ [first, second]: [&Pass; 2]) -> Option<Box<dyn RowFilter>> {
    let is_across_rows = matches!(second.filter, Filter::Convolve) && !second.convolves_along_rows();
    if !first.convolves_along_rows() || !is_across_rows || !reads_words(second) {
        return None;
    }
    Some(match passes.map(precisions) {
        [(Some(first), _), (Some(second), _)] => Box::new(BothAxes::new(passes, [first, second])),
        [(_, first), (_, second)] => Box::new(BothAxes::new(passes, [first, second])),
    })
}

/// One multiplication for each weight if that is enough, as it is for PyTorch's, and two, which always are.
fn precisions(pass: &Pass) -> (Option<Precision<1>>, Precision<2>) {
    let taps = if pass.convolves_along_rows() { &pass.columns } else { &pass.rows };
    let weights = || taps.all().iter().map(|tap| tap.weight);
    let zeroes = weights().fold(0, |all, weight| all | weight).trailing_zeros().min(CONVOLVE_BITS - 1);
    let are_narrow = weights().all(|weight| i16::try_from(weight >> zeroes).is_ok());
    // The weights are rounded, so they can add up to a little more than 1.
    let brightest = |output| taps.of(output).map(|tap| 255 * i64::from(tap.weight)).sum::<i64>();
    let may_overshoot = weights().any(|weight| weight < 0)
        || (0..taps.outputs()).any(|output| brightest(output) >= 511 << (CONVOLVE_BITS - 1));
    (
        are_narrow.then_some(Precision { split_bit: zeroes, may_overshoot }),
        Precision { split_bit: SPLIT_BIT, may_overshoot },
    )
}

/// How a pass's weights are split into parts of 16 bits, and how its sums are rounded.
#[derive(Clone, Copy)]
struct Precision<const PARTS: usize> {
    /// The bit at which a weight's high part starts. With one part, all below it is 0.
    split_bit: u32,
    /// Whether a sum can lie outside 0..255.
    may_overshoot: bool,
}

impl<const PARTS: usize> Precision<PARTS> {
    /// Those of a total of [`Sums`].
    fn fraction_bits(self) -> u32 {
        if PARTS == 1 { CONVOLVE_BITS - self.split_bit } else { CONVOLVE_BITS }
    }
}

/// The high parts of two weights, and then their low parts, each in its half of a word.
#[derive(Clone, Copy)]
struct WeightPair<const PARTS: usize>([u32; PARTS]);

impl<const PARTS: usize> WeightPair<PARTS> {
    const ZERO: Self = Self([0; PARTS]);

    /// Each half takes one weight. Setting it to 0 changes nothing, so spare taps do no harm.
    fn set(&mut self, half: usize, weight: i32, Precision { split_bit: bit, .. }: Precision<PARTS>) {
        for (word, part) in self.0.iter_mut().zip([weight >> bit, weight & ((1 << bit) - 1)]) {
            *word |= u32::from(part as u16) << (half * 16);
        }
    }
}

/// For each channel of eight pixels, the sums for each part of the weights.
#[derive(Clone, Copy)]
struct Sums<S: Simd, const PARTS: usize>([[i32x8<S>; PARTS]; 3]);

impl<S: Simd, const PARTS: usize> Sums<S, PARTS> {
    /// They start at half a level, which rounds them.
    #[inline(always)]
    fn new(simd: S, precision: Precision<PARTS>) -> Self {
        let mut parts = [i32x8::splat(simd, 0); PARTS];
        parts[PARTS - 1] = i32x8::splat(simd, 1 << (precision.fraction_bits() - 1));
        Self([parts; 3])
    }

    /// Each word of a channel holds the two taps' levels, in its halves.
    #[inline(always)]
    fn add(&mut self, simd: S, channels: [i16x16<S>; 3], WeightPair(parts): &WeightPair<PARTS>) {
        for (sums, levels) in self.0.iter_mut().zip(&channels) {
            for (sum, &part) in sums.iter_mut().zip(parts) {
                *sum += levels.pairwise_dot_product(u32x8::splat(simd, part).bitcast::<i16x16<S>>());
            }
        }
    }

    #[inline(always)]
    fn totals(&self) -> [i32x8<S>; 3] {
        let mut totals = [self.0[0][0], self.0[1][0], self.0[2][0]];
        for (total, parts) in totals.iter_mut().zip(&self.0) {
            if let [high, low] = parts[..] {
                *total = (high << SPLIT_BIT) + low;
            }
        }
        totals
    }

    /// Sums that go on from these totals.
    #[inline(always)]
    fn resume(simd: S, totals: &[[i32; BLOCK]; 3]) -> Self {
        let mut sums = [[i32x8::splat(simd, 0); PARTS]; 3];
        for (parts, total) in sums.iter_mut().zip(totals) {
            parts[PARTS - 1] = i32x8::from_slice(simd, total);
        }
        Self(sums)
    }

    /// Eight pixels, each a word.
    #[inline(always)]
    fn pixels(&self, precision: Precision<PARTS>) -> u32x8<S> {
        let mut levels = self.totals();
        for level in &mut levels {
            *level >>= precision.fraction_bits();
        }
        if precision.may_overshoot {
            for level in &mut levels {
                *level = level.max(0).min(255);
            }
        }
        (levels[0] | levels[1] << 8 | levels[2] << 16).bitcast()
    }
}

/// Memory for the source rows that cannot be read where they are.
#[derive(Default)]
pub(super) struct SourceRows {
    decoded: [RowBuffer; ROWS_AT_ONCE],
    lengthened: [Vec<u8>; ROWS_AT_ONCE],
    decoding: DecodeMemory,
}

impl SourceRows {
    /// Up to `N` rows, each given with the one to prefetch. Those that need no decoder get at least so many bytes.
    fn read<'a, const N: usize>(
        &'a mut self,
        level: Level,
        lines: Lines<'a>,
        decoder: Option<&ByteDecoder>,
        wanted: impl Iterator<Item = [u32; 2]>,
        bytes: usize,
    ) -> [&'a [u8]; N] {
        let mut rows = [&[][..]; N];
        let places = rows.iter_mut().zip(&mut self.decoded).zip(&mut self.lengthened);
        for (((row, words), copy), numbers) in places.zip(wanted) {
            *row = match decoder {
                Some(decoder) => {
                    let words = words.sized(4 * padded(decoder.pixels));
                    pack(level, decoder.decode(level, lines, numbers, &mut self.decoding), [0, 1, 2], 4, words);
                    words
                }
                None => lines.at_least(numbers[0], bytes, copy),
            };
        }
        rows
    }
}
