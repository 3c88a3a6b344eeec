//! Rectifies a plane of depths that an earlier pass has left. Each output is one raw pixel, or a hole.

use fearless_simd::Level;

use crate::backend::Lines;
use crate::backend::cpu::row::{Row, room};
use crate::backend::cpu::{RowFilter, Scratch};
use crate::plan::{MapPoint, Pass, Remapping};

pub(in crate::backend::cpu) struct NearestRemap {
    /// For each output, its place in the plane. That of a hole is past the plane's end.
    indices: Vec<u32>,
}

impl NearestRemap {
    pub fn new(pass: &Pass, Remapping { map, origin: [left, top], .. }: &Remapping) -> Self {
        let index_of = |point: MapPoint| {
            let MapPoint { x, y, weights: [_, right, _, below] } = point;
            if point.is_black() {
                return u32::MAX;
            }
            let (x, y) = (u32::from(x) + u32::from(right > 0), u32::from(y) + u32::from(below > 0));
            (y - top) * pass.source.width + x - left
        };
        let mut indices = Vec::with_capacity(pass.rows.outputs() * pass.columns.outputs());
        for points in pass.rows.indices().map(|y| map.row(y)) {
            indices.extend(pass.columns.indices().map(|x| index_of(points[x as usize])));
        }
        Self { indices }
    }
}

impl RowFilter for NearestRemap {
    fn row<'a>(&self, _: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        let (plane, width): (&[f32], _) = (bytemuck::cast_slice(lines.starting_at(0)), pass.columns.outputs());
        let depths = scratch.result.0[0].sized::<f32>(room(width));
        for (depth, &index) in depths.iter_mut().zip(&self.indices[output * width..][..width]) {
            *depth = plane.get(index as usize).copied().unwrap_or(0.0);
        }
        Row::Floats(scratch.result.get(1))
    }
}
