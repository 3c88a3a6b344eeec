//! Rectifies the planes of floats that an earlier pass has left.

use fearless_simd::{Level, Simd, dispatch, f32x8, i32x8, prelude::*, u32x8};

use crate::backend::Lines;
use crate::backend::cpu::row::{Row, room};
use crate::backend::cpu::vectors::load_neighbours;
use crate::backend::cpu::{RowFilter, Scratch};
use crate::backend::prefetch::prefetch;
use crate::plan::{Decoding, MapPoint, Pass, REMAP_BITS, Remapping, Samples};

const LANES: usize = 8;
/// The raw rows that later outputs will read are prefetched from this far below.
const ROWS_AHEAD: usize = 3;

pub(in crate::backend::cpu) struct FloatRemap {
    remapping: Remapping,
    /// Those of the map, made up to whole vectors.
    columns: Vec<u32>,
    /// They hold the white balance.
    samples: Samples,
}

impl FloatRemap {
    pub fn new(pass: &Pass, remapping: &Remapping) -> Self {
        let Decoding::Deep { samples } = pass.source.decoding else { unreachable!("an earlier pass has left floats") };
        let mut columns: Vec<u32> = pass.columns.indices().collect();
        columns.resize(columns.len().next_multiple_of(LANES), columns[0]);
        Self { remapping: remapping.clone(), columns, samples }
    }

    #[inline(always)]
    fn weigh<S: Simd>(
        &self,
        simd: S,
        [points, upcoming]: [&[MapPoint]; 2],
        planes: &[&[f32]],
        width: u32,
        mut out: [&mut [f32]; 3],
    ) {
        let [left_column, top_row] = self.remapping.origin;
        let shortest = planes.iter().map(|plane| plane.len()).min().unwrap_or(0);
        let last_start =
            shortest.checked_sub(width as usize + 2).expect("a map reads two by two pixels at least") as u32;
        let is_balanced = self.samples != Samples::FLOAT;
        for (group, columns) in self.columns.as_chunks::<LANES>().0.iter().enumerate() {
            prefetch(bytemuck::cast_slice(upcoming), columns[0] as usize * size_of::<MapPoint>());
            let (mut places, mut weights) = ([0; LANES], [0; LANES]);
            for (lane, &column) in columns.iter().enumerate() {
                [places[lane], weights[lane]] = bytemuck::cast(points[column as usize]);
            }
            let (places, weights) = (u32x8::simd_from(simd, places), u32x8::simd_from(simd, weights));
            // A black point may lie before the origin. Whatever it reads has no weight.
            let starts = (((places >> 16) - top_row) * width + (places & 0xffff) - left_column).min(last_start);
            let [left, right, above, below] =
                [float(weights), float(weights >> 8), float(weights >> 16), float(weights >> 24)];
            for (channel, (plane, out)) in planes.iter().zip(&mut out).enumerate() {
                prefetch(
                    bytemuck::cast_slice(plane),
                    (starts[0] as usize + ROWS_AHEAD * width as usize) * size_of::<f32>(),
                );
                let mut rows = [left; 2];
                for (row, plane) in rows.iter_mut().zip([plane, &plane[width as usize..]]) {
                    // SAFETY: from `last_start` on, the shorter of the two slices still has two floats.
                    let mut pair = unsafe { load_neighbours(simd, plane, &starts.into()) };
                    if is_balanced {
                        for level in &mut pair {
                            *level = (*level * self.samples.gain[channel])
                                .max(self.samples.range[0])
                                .min(self.samples.range[1]);
                        }
                    }
                    *row = pair[0] * left + pair[1] * right;
                }
                let level = (rows[0] * above + rows[1] * below) * (1.0 / (1 << REMAP_BITS) as f32);
                level.store_slice(&mut out[group * LANES..][..LANES]);
            }
        }
    }
}

/// The low byte of each word.
#[inline(always)]
fn float<S: Simd>(words: u32x8<S>) -> f32x8<S> {
    (words & 0xff).bitcast::<i32x8<S>>().to_float()
}

impl RowFilter for FloatRemap {
    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        let (source, channels) = (&pass.source, pass.distinct_channels());
        let plane_floats = source.width as usize * source.height as usize;
        let planes =
            source.channels.lines.map(|line| &bytemuck::cast_slice::<u8, f32>(lines.starting_at(line))[..plane_floats]);
        let map = &self.remapping.map;
        let points = [map.row(pass.rows.all()[output].index), map.row(pass.rows.upcoming(0, output))];
        let out = scratch.result.sized(room(pass.columns.outputs()));
        dispatch!(level, simd => self.weigh(simd, points, &planes[..channels], source.width, out));
        Row::Floats(scratch.result.get(channels))
    }
}
