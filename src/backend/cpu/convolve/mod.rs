//! The antialiased filters, one axis at a time. Both axes weigh two taps of eight pixels at a step.

mod across_rows;
mod along_rows;

use fearless_simd::{Level, Simd, i16x16, i32x8, prelude::*, u32x8};

use self::across_rows::AcrossRows;
use self::along_rows::AlongRows;
pub(super) use self::along_rows::RowBlock;
use super::RowFilter;
use super::decode::{ByteDecoder, DecodeMemory};
use super::interleave::pack;
use super::row::{RowBuffer, padded};
use crate::backend::Lines;
use crate::plan::{CONVOLVE_BITS, Pass};

/// The pixels in a vector, and the rows that are read side by side.
pub(super) const BLOCK: usize = 8;
/// Pillow's weights are too wide for 16-bit multiplies, so they are split at this bit.
const SPLIT_BIT: u32 = 11;

/// A filter for this pass, with one multiplication for each weight if that is enough, as it is for PyTorch's.
pub(super) fn filter_for(pass: &Pass) -> Box<dyn RowFilter> {
    let is_along_rows = pass.convolves_along_rows();
    let weights = || if is_along_rows { &pass.columns } else { &pass.rows }.all().iter().map(|tap| tap.weight);
    let zeroes = weights().fold(0, |all, weight| all | weight).trailing_zeros().min(CONVOLVE_BITS);
    let are_narrow = weights().all(|weight| i16::try_from(weight >> zeroes).is_ok());
    match (is_along_rows, are_narrow) {
        (true, true) => Box::new(AlongRows::new(pass, Split::<1>(zeroes))),
        (true, false) => Box::new(AlongRows::new(pass, Split::<2>(SPLIT_BIT))),
        (false, true) => Box::new(AcrossRows::new(pass, Split::<1>(zeroes))),
        (false, false) => Box::new(AcrossRows::new(pass, Split::<2>(SPLIT_BIT))),
    }
}

/// The bit at which a weight's high part starts. With one part, all below it is 0.
#[derive(Clone, Copy)]
struct Split<const PARTS: usize>(u32);

/// The high parts of two weights, and then their low parts, each in its half of a word.
#[derive(Clone, Copy)]
struct WeightPair<const PARTS: usize>([u32; PARTS]);

impl<const PARTS: usize> WeightPair<PARTS> {
    const ZERO: Self = Self([0; PARTS]);

    /// Each half takes one weight. Setting it to 0 changes nothing, so spare taps do no harm.
    fn set(&mut self, half: usize, weight: i32, Split(bit): Split<PARTS>) {
        for (word, part) in self.0.iter_mut().zip([weight >> bit, weight & ((1 << bit) - 1)]) {
            *word |= u32::from(part as u16) << (half * 16);
        }
    }
}

/// For each channel of eight pixels, the sums for each part of the weights.
struct Sums<S: Simd, const PARTS: usize>([[i32x8<S>; PARTS]; 3]);

impl<S: Simd, const PARTS: usize> Sums<S, PARTS> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self([[i32x8::splat(simd, 0); PARTS]; 3])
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
    fn total(&self, channel: usize, Split(bit): Split<PARTS>) -> i32x8<S> {
        match self.0[channel][..] {
            [high, low] => (high << SPLIT_BIT) + low,
            _ => self.0[channel][0] << bit,
        }
    }
}

/// Eight pixels, each a word.
#[inline(always)]
fn round<S: Simd>(simd: S, totals: [i32x8<S>; 3]) -> u32x8<S> {
    let mut pixels = i32x8::splat(simd, 0);
    for (channel, &total) in (0..).zip(&totals) {
        pixels |= ((total + (1 << (CONVOLVE_BITS - 1))) >> CONVOLVE_BITS).max(0).min(255) << (channel * 8);
    }
    pixels.bitcast()
}

/// Memory for the source rows that cannot be read where they are.
#[derive(Default)]
pub(super) struct SourceRows {
    decoded: [RowBuffer; BLOCK],
    lengthened: [Vec<u8>; BLOCK],
    decoding: DecodeMemory,
}

impl SourceRows {
    /// Up to eight rows, each given with the one to prefetch. Those that need no decoder get at least so many bytes.
    fn read<'a>(
        &'a mut self,
        level: Level,
        lines: Lines<'a>,
        decoder: Option<&ByteDecoder>,
        wanted: impl Iterator<Item = [u32; 2]>,
        bytes: usize,
    ) -> [&'a [u8]; BLOCK] {
        let mut rows = [&[][..]; BLOCK];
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
