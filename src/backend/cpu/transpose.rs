//! Under a quarter turn, a filter's rows are the target's columns. They are kept as words, and turned into rows here.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u32x8};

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

/// Three perfect shuffles turn columns into rows.
#[inline(always)]
pub(super) fn transpose<S: Simd>(vectors: &mut [u32x8<S>; LANES]) {
    for _ in 0..LANES.ilog2() {
        let before = *vectors;
        for n in 0..LANES / 2 {
            (vectors[2 * n], vectors[2 * n + 1]) = before[n].interleave(before[n + LANES / 2]);
        }
    }
}
