//! Under a quarter turn, a filter's rows are the target's columns. They are kept as words, and turned into rows here.

use fearless_simd::{Level, Simd, dispatch, mask32x8, prelude::*, u8x32, u32x8};

use super::interleave::pack;
use super::row::{Planes, Row, room};
use crate::plan::{Filter, Pass};

const LANES: usize = 8;
/// So many rows are made at a time, which takes a whole cache line from each column.
pub(super) const STRIP: usize = 2 * LANES;

/// How the columns are kept: one after another, each with a plane of words for bytes, or one for each channel's floats.
#[derive(Clone, Copy)]
pub(super) struct ColumnLayout {
    are_floats: bool,
    planes: usize,
    /// The words of one column in one plane.
    stride: usize,
    width: usize,
    height: usize,
}

impl ColumnLayout {
    pub fn new(pass: &Pass) -> Self {
        let are_floats = matches!(pass.filter, Filter::Float { .. });
        let (width, height) = (pass.rows.outputs(), pass.columns.outputs());
        // An odd number of cache lines spreads the columns over all of the cache's sets.
        let stride = ((height.div_ceil(STRIP) + 1) | 1) * STRIP;
        Self { are_floats, planes: if are_floats { pass.distinct_channels() } else { 1 }, stride, width, height }
    }

    pub fn column_words(&self) -> usize {
        self.planes * self.stride
    }

    /// The columns are made up to whole vectors.
    pub fn bytes(&self) -> usize {
        self.width.next_multiple_of(LANES) * self.column_words() * size_of::<u32>()
    }

    pub fn keep(&self, level: Level, row: Row, column: &mut [u32]) {
        let Row::Floats(planes) = row else {
            return pack(level, row, [0, 1, 2], 4, bytemuck::cast_slice_mut(&mut column[..self.height]));
        };
        for (plane, out) in planes.into_iter().zip(column.chunks_exact_mut(self.stride)) {
            out[..self.height].copy_from_slice(bytemuck::cast_slice(&plane[..self.height]));
        }
    }

    /// The rows from `first` on. Those past the last are arbitrary.
    pub fn rows<'a>(&self, level: Level, columns: &[u32], first: usize, memory: &'a mut Planes) -> [Row<'a>; STRIP] {
        let row_words = room(self.width);
        for (plane, out) in memory.0.iter_mut().enumerate().take(self.planes) {
            let (columns, out) = (&columns[plane * self.stride + first..], out.sized(STRIP * row_words));
            dispatch!(level, simd => self.transpose_strip(simd, columns, row_words, out));
        }
        std::array::from_fn(|y| match self.are_floats {
            true => Row::Floats(memory.get(self.planes).map(|plane| &plane[y * row_words..])),
            false => Row::words(&memory.0[0].get()[y * row_words..]),
        })
    }

    #[inline(always)]
    fn transpose_strip<S: Simd>(&self, simd: S, columns: &[u32], row_words: usize, out: &mut [u32]) {
        for x in (0..self.width).step_by(LANES) {
            for y in [0, LANES] {
                let mut vectors = [u32x8::splat(simd, 0); LANES];
                for (n, vector) in vectors.iter_mut().enumerate() {
                    *vector = u32x8::from_slice(simd, &columns[(x + n) * self.column_words() + y..][..LANES]);
                }
                transpose(&mut vectors);
                for (n, vector) in vectors.iter().enumerate() {
                    vector.store_slice(&mut out[(y + n) * row_words + x..][..LANES]);
                }
            }
        }
    }
}

/// Turns columns into rows. Only the last step crosses the vectors' halves, which is slow.
#[inline(always)]
pub(super) fn transpose<S: Simd>(vectors: &mut [u32x8<S>; LANES]) {
    for (a, b) in [(0, 2), (1, 3), (4, 6), (5, 7), (0, 1), (2, 3), (4, 5), (6, 7)] {
        (vectors[a], vectors[b]) = (zip_in_halves(vectors[a], vectors[b], 0), zip_in_halves(vectors[a], vectors[b], 2));
    }
    for n in 0..LANES / 2 {
        let ((a, b), (c, d)) = (vectors[n].split(), vectors[n + LANES / 2].split());
        (vectors[n], vectors[n + LANES / 2]) = (a.combine(c), b.combine(d));
    }
}

/// In each half, the word `first` of `a` and of `b`, and then the next word of each. It compiles to one instruction.
#[inline(always)]
fn zip_in_halves<S: Simd>(a: u32x8<S>, b: u32x8<S>, first: usize) -> u32x8<S> {
    let each_twice: [u8; 32] = std::array::from_fn(|byte| ((first + byte % 16 / 8) * 4 + byte % 4) as u8);
    let a = a.bitcast::<u8x32<S>>().swizzle_dyn_within_blocks(each_twice).bitcast::<u32x8<S>>();
    let b = b.bitcast::<u8x32<S>>().swizzle_dyn_within_blocks(each_twice).bitcast::<u32x8<S>>();
    mask32x8::from_bitmask(a.token(), 0b1010_1010).select(b, a)
}
