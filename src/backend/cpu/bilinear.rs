//! OpenCV's bilinear filter, a plane at a time. A row is filtered along its length once, however many outputs read it.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64, u16x32, u32x16};

use super::decode::{ByteDecoder, Columns};
use super::interleave::byte_planes;
use super::row::{Row, STEP, padded, room};
use super::vectors::{dot, high_product, load_blocks, to_bytes};
use super::{RowFilter, Scratch};
use crate::backend::Lines;
use crate::plan::{Pass, Taps};

/// The taps of sixteen outputs. Those of each four lie within sixteen bytes of a plane.
#[derive(Clone)]
#[repr(align(32))]
struct VectorTaps {
    /// Puts an output's left and right level into the low bytes of its word's halves.
    pattern: [u32; 16],
    weights: [u32; 16],
    starts: [u32; 4],
}

pub(super) struct Bilinear {
    decoder: ByteDecoder,
    vectors: Vec<VectorTaps>,
}

/// An output's two weights, in the halves of a word.
pub(super) fn weight_pair(taps: &Taps, output: usize) -> u32 {
    (taps.nth(0)[output].weight | taps.nth(1)[output].weight << 16) as u32
}

impl Bilinear {
    pub fn new(pass: &Pass) -> Self {
        let (columns, outputs) = (Columns::of_taps(&pass.columns), pass.columns.outputs());
        let (lefts, rights) = (pass.columns.nth(0), pass.columns.nth(1));
        let mut vectors = vec![VectorTaps { pattern: [0; 16], weights: [0; 16], starts: [0; 4] }; padded(outputs) / 16];
        for (block, (lefts, rights)) in lefts.chunks(4).zip(rights.chunks(4)).enumerate() {
            let position = |n: usize| columns.position(4 * block + n, lefts[n].index);
            let (taps, start) = (&mut vectors[block / 4], position(0).min(position(lefts.len() - 1)));
            taps.starts[block % 4] = start;
            for (n, (left, right)) in lefts.iter().zip(rights).enumerate() {
                let place = position(n) - start;
                taps.pattern[block % 4 * 4 + n] = place | (place + right.index - left.index) << 16;
                taps.weights[block % 4 * 4 + n] = (left.weight | right.weight << 16) as u32;
            }
        }
        Self { vectors, decoder: ByteDecoder::new(pass, &columns) }
    }

    #[inline(always)]
    fn along_row<S: Simd>(&self, simd: S, plane: &[u8], out: &mut [u16]) {
        for ([first, second], out) in self.vectors.as_chunks().0.iter().zip(out.chunks_exact_mut(STEP)) {
            let first = dot(first.load_pairs(simd, plane), first.weights.simd_into(simd)) >> 4;
            let second = dot(second.load_pairs(simd, plane), second.weights.simd_into(simd)) >> 4;
            first.relaxed_narrow(second).store_slice(out);
        }
    }

    #[inline(always)]
    fn keep_pairs<S: Simd>(&self, simd: S, plane: &[u8], out: &mut [u32]) {
        for (taps, out) in self.vectors.iter().zip(out.chunks_exact_mut(16)) {
            taps.load_pairs(simd, plane).store_slice(out);
        }
    }

    /// Under a quarter turn, the tensor's x axis runs across the source's rows, so those are blended first.
    #[inline(always)]
    fn across_then_along<S: Simd>(&self, simd: S, [upper, lower]: [&[u32]; 2], weights: u32, out: &mut [u8]) {
        let row_weights = u32x16::splat(simd, weights);
        let pairs = upper.chunks_exact(STEP).zip(lower.chunks_exact(STEP));
        for ((vectors, (upper, lower)), out) in self.vectors.chunks_exact(2).zip(pairs).zip(out.chunks_exact_mut(STEP))
        {
            let mut levels = [row_weights; 2];
            for (half, levels) in levels.iter_mut().enumerate() {
                let upper = u32x16::from_slice(simd, &upper[16 * half..][..16]);
                let lower = u32x16::from_slice(simd, &lower[16 * half..][..16]);
                let left = dot(upper & 0xffff | lower << 16, row_weights) >> 4;
                let right = dot(upper >> 16 | lower & 0xffff_0000, row_weights) >> 4;
                let column_weights = bytemuck::cast_ref(&vectors[half].weights);
                let terms = high_product((left | right << 16).bitcast(), column_weights).bitcast::<u32x16<S>>();
                *levels = ((terms & 0xffff) + (terms >> 16) + 2) >> 2;
            }
            to_bytes(levels[0].relaxed_narrow(levels[1])).store_slice(out);
        }
    }
}

impl VectorTaps {
    #[inline(always)]
    fn load_pairs<S: Simd>(&self, simd: S, plane: &[u8]) -> u32x16<S> {
        let [a, b, c, d] = self.starts;
        let blocks: u8x64<S> = load_blocks(simd, plane, [a as usize, b as usize, c as usize, d as usize]);
        blocks.swizzle_dyn_within_blocks(bytemuck::cast::<_, [u8; 64]>(self.pattern)).bitcast::<u32x16<S>>()
            & 0x00ff_00ff
    }
}

/// OpenCV's second step, for sums that have been filtered along their rows. Each row's weight is in every lane.
#[inline(always)]
pub(super) fn across_rows<S: Simd>(upper: u16x32<S>, lower: u16x32<S>, weights: &[[u16; 32]; 2]) -> u16x32<S> {
    (high_product(upper, &weights[0]) + high_product(lower, &weights[1]) + 2) >> 2
}

#[inline(always)]
fn blend_rows<S: Simd>(simd: S, [upper, lower]: [&[u16]; 2], weights: u32, out: &mut [u8]) {
    let weights = [[weights as u16; 32], [(weights >> 16) as u16; 32]];
    for ((upper, lower), out) in upper.chunks_exact(STEP).zip(lower.chunks_exact(STEP)).zip(out.chunks_exact_mut(STEP))
    {
        to_bytes(across_rows(u16x32::from_slice(simd, upper), u16x32::from_slice(simd, lower), &weights))
            .store_slice(out);
    }
}

impl RowFilter for Bilinear {
    fn rows_held(&self) -> usize {
        2
    }

    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        let Scratch { decoding, decoded, filtered, result, .. } = scratch;
        let (channels, width) = (pass.distinct_channels(), pass.columns.outputs());
        let rows = [pass.rows.nth(0)[output].index, pass.rows.nth(1)[output].index];
        for (n, &y) in rows.iter().enumerate() {
            filtered.load(y, |out| {
                let row = self.decoder.decode(level, lines, [y, pass.rows.upcoming(n, output)], decoding);
                let planes = byte_planes(level, row, self.decoder.pixels, channels, decoded);
                for (plane, out) in planes.into_iter().zip(&mut out.0).take(channels) {
                    match pass.transposed {
                        false => dispatch!(level, simd => self.along_row(simd, plane, out.sized(padded(width)))),
                        true => dispatch!(level, simd => self.keep_pairs(simd, plane, out.sized(padded(width)))),
                    }
                }
            });
        }
        let (upper, lower) = (&filtered.get(rows[0]).0, &filtered.get(rows[1]).0);
        let weights = weight_pair(&pass.rows, output);
        for ((upper, lower), out) in upper.iter().zip(lower).zip(&mut result.0).take(channels) {
            let out = &mut out.sized(room(width))[..padded(width)];
            match pass.transposed {
                false => dispatch!(level, simd => blend_rows(simd, [upper.get(), lower.get()], weights, out)),
                true => {
                    dispatch!(level, simd => self.across_then_along(simd, [upper.get(), lower.get()], weights, out))
                }
            }
        }
        Row::Planes(result.get(channels))
    }
}
