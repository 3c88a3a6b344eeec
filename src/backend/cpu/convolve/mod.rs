//! Pillow's wide filters, one axis at a time. Both axes weigh two taps of eight pixels at a step.

mod across_rows;
mod along_rows;

use fearless_simd::{Level, Simd, i16x16, i32x8, prelude::*, u32x8};

pub(super) use self::across_rows::AcrossRows;
pub(super) use self::along_rows::{AlongRows, RowBlock};
use super::decode::{ByteDecoder, DecodeMemory};
use super::interleave::pack;
use super::row::{RowBuffer, padded};
use crate::backend::Lines;
use crate::plan::CONVOLVE_BITS;

/// The pixels in a vector, and the rows that are read side by side.
pub(super) const BLOCK: usize = 8;
/// The weights are too wide for 16-bit multiplies, so they are split at this bit.
const SPLIT_BIT: u32 = 11;

/// The high parts of two weights, and their low parts, each in its half of a word.
#[derive(Clone, Copy, Default)]
struct WeightPair([u32; 2]);

impl WeightPair {
    /// Each half takes one weight. Setting it to 0 changes nothing, so spare taps do no harm.
    fn set(&mut self, half: usize, weight: i32) {
        for (word, part) in self.0.iter_mut().zip([weight >> SPLIT_BIT, weight & ((1 << SPLIT_BIT) - 1)]) {
            *word |= u32::from(part as u16) << (half * 16);
        }
    }
}

/// For each channel of eight pixels, the sums for the weights' high and low parts.
struct Sums<S: Simd>([[i32x8<S>; 2]; 3]);

impl<S: Simd> Sums<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self([[i32x8::splat(simd, 0); 2]; 3])
    }

    /// Each word of a channel holds the two taps' levels, in its halves.
    #[inline(always)]
    fn add(&mut self, simd: S, channels: [i16x16<S>; 3], WeightPair(parts): &WeightPair) {
        for (sums, levels) in self.0.iter_mut().zip(&channels) {
            for (sum, &part) in sums.iter_mut().zip(parts) {
                *sum += levels.pairwise_dot_product(u32x8::splat(simd, part).bitcast::<i16x16<S>>());
            }
        }
    }

    #[inline(always)]
    fn total(&self, channel: usize) -> i32x8<S> {
        let [high, low] = self.0[channel];
        (high << SPLIT_BIT) + low
    }
}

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
