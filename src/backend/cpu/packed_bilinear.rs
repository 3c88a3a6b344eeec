//! OpenCV's bilinear filter straight from packed rows, the commonest case. One eight-byte load holds
//! both of a row's taps, so nothing needs decoding first.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64, u16x32, u32x16, u64x8};

use super::bilinear::{across_rows, weight_pair};
use super::row::{Row, room};
use super::vectors::dot;
use super::{RowFilter, Scratch};
use crate::backend::Lines;
use crate::backend::prefetch::prefetch;
use crate::plan::Pass;

/// The words in a vector.
pub(super) const VECTOR: usize = 16;
/// Holds two neighbouring pixels.
pub(super) const LOAD: usize = 8;

/// Below this, filtering each row only once is quicker, although it takes a plane at a time.
const LEAST_SHRINKING: f64 = 1.7;

/// The taps of sixteen outputs. Each 128-bit block of a vector works on four of them, with a word for each channel.
#[repr(align(64))]
struct VectorTaps {
    offsets: [u32; VECTOR],
    /// For the first to fourth output of each block: its two weights, in every word of the block.
    weights: [[u32; 16]; 4],
}

pub(super) struct PackedBilinear {
    vectors: Vec<VectorTaps>,
    /// How many bytes of a row the loads touch, which can be more than they use.
    bytes_loaded: usize,
    by_channel: [u8; 64],
}

impl PackedBilinear {
    /// It filters two rows for each output, so it suits only outputs that hardly share any.
    pub fn suits(pass: &Pass) -> bool {
        let shrinks = pass.rows.span().len() as f64 >= LEAST_SHRINKING * pass.rows.outputs() as f64;
        pass.needs_no_decoding() && pass.source.pixel_bytes > 1 && !pass.transposed && shrinks
    }

    pub fn new(pass: &Pass) -> Self {
        let (left, pixel_bytes) = (pass.columns.nth(0), pass.source.pixel_bytes);
        let taps = |first: usize| {
            let output = |n: usize| (first + n).min(left.len() - 1);
            // A right tap that is not the left one's neighbour has no weight.
            let weights = |n| weight_pair(&pass.columns, output(n));
            VectorTaps {
                offsets: std::array::from_fn(|n| left[output(n)].index * pixel_bytes),
                weights: std::array::from_fn(|place| std::array::from_fn(|word| weights(word / 4 * 4 + place))),
            }
        };
        let vectors: Vec<_> = (0..left.len()).step_by(VECTOR).map(taps).collect();
        let bytes_loaded = vectors.iter().flat_map(|taps| taps.offsets).max().unwrap_or(0) as usize + LOAD;
        Self { vectors, bytes_loaded, by_channel: shuffle_by_channel(pixel_bytes) }
    }

    #[inline(always)]
    fn blend<S: Simd>(&self, simd: S, rows: [&[u8]; 2], weights: [u16; 2], upcoming: [&[u8]; 2], out: &mut [u32]) {
        let (upper, lower) = (&rows[0][..self.bytes_loaded], &rows[1][..self.bytes_loaded]);
        let by_pixel = u8x64::from_fn(simd, |byte| (byte % 4 * 4 + byte / 4 % 4) as u8);
        let weights = &[[weights[0]; 32], [weights[1]; 32]];
        for (taps, out) in self.vectors.iter().zip(out.chunks_exact_mut(VECTOR)) {
            for offset in [0, 4, 8, 12].map(|n| taps.offsets[n] as usize) {
                prefetch(upcoming[0], offset);
                prefetch(upcoming[1], offset);
            }
            let even = across_rows(self.along_row(simd, upper, taps, 0), self.along_row(simd, lower, taps, 0), weights);
            let odd = across_rows(self.along_row(simd, upper, taps, 1), self.along_row(simd, lower, taps, 1), weights);
            (even | odd << 8).swizzle_dyn_within_blocks(by_pixel).bitcast::<u32x16<S>>().store_slice(out);
        }
    }

    /// The first pass for outputs `place` and `place + 2` of each block, in the halves of each word.
    #[inline(always)]
    fn along_row<S: Simd>(&self, simd: S, row: &[u8], taps: &VectorTaps, place: usize) -> u16x32<S> {
        assert!(row.len() >= self.bytes_loaded);
        let mut loads = [0; 8];
        for (n, load) in loads.iter_mut().enumerate() {
            // SAFETY: no offset is within eight bytes of `bytes_loaded`, and the row is that long.
            *load = unsafe { row.as_ptr().add(taps.offsets[n * 2 + place] as usize).cast::<u64>().read_unaligned() };
        }
        let levels = u64x8::simd_from(simd, loads).swizzle_dyn_within_blocks(self.by_channel).bitcast::<u16x32<S>>();
        let first = dot((levels & 0xff).bitcast(), taps.weights[place].simd_into(simd));
        let second = dot((levels >> 8).bitcast(), taps.weights[place + 2].simd_into(simd));
        (first >> 4 | second << 12 & 0xffff_0000).bitcast()
    }
}

/// For a 128-bit block of two loads, the shuffle that gathers each channel into a word. Its taps are then in the order:
/// first left, second left, first right, second right.
pub(super) fn shuffle_by_channel(pixel_bytes: u32) -> [u8; 64] {
    std::array::from_fn(|byte| {
        let (channel, is_second_load, is_right_tap) = (byte / 4 % 4, byte % 2, byte / 2 % 2);
        (is_second_load * LOAD + is_right_tap * pixel_bytes as usize + channel) as u8
    })
}

impl RowFilter for PackedBilinear {
    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        let Scratch { words, last_rows: [first, second], .. } = scratch;
        let (upper, lower) = (pass.rows.nth(0)[output], pass.rows.nth(1)[output]);
        let bytes = self.bytes_loaded;
        let rows = [lines.at_least(upper.index, bytes, first), lines.at_least(lower.index, bytes, second)];
        let upcoming =
            [lines.starting_at(pass.rows.upcoming(0, output)), lines.starting_at(pass.rows.upcoming(1, output))];
        let words = words.sized(room(pass.columns.outputs()));
        dispatch!(level, simd => self.blend(simd, rows, [upper.weight as u16, lower.weight as u16], upcoming, words));
        Row::words(words)
    }
}
