//! Rectifies. The raw pixels of a row are fetched for one point of the map at a time, and are then weighed in vectors.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64, u16x32, u32x16, u64x8};

use super::packed_bilinear::{LOAD, VECTOR, shuffle_by_channel};
use super::row::{Row, room};
use super::vectors::dot;
use super::{RowFilter, Scratch};
use crate::backend::Lines;
use crate::backend::prefetch::prefetch;
use crate::frame::{Plane, last_bytes};
use crate::plan::{MapPoint, Pass, REMAP_BITS, Remapping};

/// The raw rows that later outputs will read are prefetched from this far below.
const ROWS_AHEAD: [usize; 2] = [4, 5];

pub(super) struct Remap {
    remapping: Remapping,
    /// Those of the map, made up to whole vectors.
    columns: Vec<u32>,
    by_channel: [u8; 64],
}

impl Remap {
    pub fn new(pass: &Pass, remapping: &Remapping) -> Self {
        let mut columns: Vec<u32> = pass.columns.indices().collect();
        columns.resize(columns.len().next_multiple_of(VECTOR), columns[0]);
        Self { remapping: remapping.clone(), columns, by_channel: shuffle_by_channel(pass.source.pixel_bytes) }
    }

    /// Copies this output's points out of the map, and prefetches the next output's.
    fn pick_points(&self, pass: &Pass, output: usize, points: &mut [u64]) {
        let row = |y: u32| bytemuck::cast_slice::<MapPoint, u64>(self.remapping.map.row(y));
        let (row, upcoming) = (row(pass.rows.all()[output].index), row(pass.rows.upcoming(0, output)));
        for (points, taps) in points.chunks_exact_mut(4).zip(self.columns.as_chunks::<4>().0) {
            prefetch(bytemuck::cast_slice(upcoming), taps[0] as usize * size_of::<MapPoint>());
            points.copy_from_slice(&taps.map(|x| row[x as usize]));
        }
    }

    #[inline(always)]
    fn weigh<S: Simd>(&self, simd: S, fetched: &[Vec<u64>; 3], out: &mut [u32]) {
        for (start, out) in (0..).step_by(VECTOR).zip(out.chunks_exact_mut(VECTOR)) {
            let (first, second) = (self.weigh_eight(simd, fetched, start), self.weigh_eight(simd, fetched, start + 8));
            simd.relaxed_narrow_u16x32(first, second).bitcast::<u32x16<S>>().store_slice(out);
        }
    }

    /// Four channels for each of eight outputs. Each 128-bit block works on two outputs, with a word for each channel.
    #[inline(always)]
    fn weigh_eight<S: Simd>(&self, simd: S, [uppers, lowers, points]: &[Vec<u64>; 3], start: usize) -> u16x32<S> {
        let (upper, lower) = (load_eight(simd, uppers, start), load_eight(simd, lowers, start));
        let upper = upper.swizzle_dyn_within_blocks(self.by_channel).bitcast::<u16x32<S>>();
        let lower = lower.swizzle_dyn_within_blocks(self.by_channel).bitcast::<u16x32<S>>();
        let points = load_eight(simd, points, start);
        let columns = points.swizzle_dyn_within_blocks(const { spread([0, 1]) }).bitcast::<u16x32<S>>();
        let above = points.swizzle_dyn_within_blocks(const { spread([2, 2]) }).bitcast::<u16x32<S>>();
        let below = points.swizzle_dyn_within_blocks(const { spread([3, 3]) }).bitcast::<u16x32<S>>();

        // Nothing is rounded before the end, so the rows can be weighed first, which fits 16 bits.
        let first = (upper & 0xff) * (above & 0xff) + (lower & 0xff) * (below & 0xff);
        let second = (upper >> 8) * (above >> 8) + (lower >> 8) * (below >> 8);
        let first = (dot(first.bitcast(), (columns & 0xff).bitcast()) + (1 << (REMAP_BITS - 1))) >> REMAP_BITS;
        let second = (dot(second.bitcast(), (columns >> 8).bitcast()) + (1 << (REMAP_BITS - 1))) >> REMAP_BITS;
        (first | second << 16).bitcast::<u8x64<S>>().swizzle_dyn_within_blocks(BY_OUTPUT).bitcast()
    }
}

#[inline(always)]
fn load_eight<S: Simd>(simd: S, loads: &[u64], start: usize) -> u8x64<S> {
    u64x8::from_slice(simd, &loads[start..start + 8]).bitcast()
}

/// Puts these two of a point's weights where `by_channel` puts its left and its right tap.
const fn spread(weights: [usize; 2]) -> [u8; 64] {
    let (mut pattern, mut byte) = ([0; 64], 0);
    while byte < 64 {
        let (is_second_point, is_right_tap) = (byte % 2, byte / 2 % 2);
        let weights_start = is_second_point * size_of::<MapPoint>() + std::mem::offset_of!(MapPoint, weights);
        pattern[byte] = (weights_start + weights[is_right_tap]) as u8;
        byte += 1;
    }
    pattern
}

/// From a word for each channel, with the two outputs in its halves, to the four channels of each output in turn.
const BY_OUTPUT: [u8; 64] = {
    let (mut pattern, mut byte) = ([0; 64], 0);
    while byte < 64 {
        let (output, channel) = (byte / 8 % 2, byte / 2 % 4);
        pattern[byte] = (channel * 4 + output * 2 + byte % 2) as u8;
        byte += 1;
    }
    pattern
};

/// Loads the upper and the lower two pixels of each point. It is not inlined, so that its loop has the registers.
#[inline(never)]
fn fetch(plane: Plane, pixel_bytes: usize, origin: usize, points: &[u64], uppers: &mut [u64], lowers: &mut [u64]) {
    let (upper_rows, lower_rows) = (plane.data, &plane.data[plane.step..]);
    // One comparison then shows that both loads are within the data.
    let safe_offsets = (lower_rows.len() + 1).saturating_sub(LOAD);
    let groups = uppers.as_chunks_mut::<8>().0.iter_mut().zip(lowers.as_chunks_mut::<8>().0);
    for ((uppers, lowers), points) in groups.zip(bytemuck::cast_slice::<u64, MapPoint>(points).as_chunks::<8>().0) {
        // A black point may lie before the origin. Whatever it reads has no weight.
        let offset_of = |point: MapPoint| {
            (usize::from(point.y) * plane.step + usize::from(point.x) * pixel_bytes).wrapping_sub(origin)
        };
        for rows in ROWS_AHEAD {
            prefetch(plane.data, offset_of(points[0]).wrapping_add(rows * plane.step));
        }
        for ((upper, lower), &point) in uppers.iter_mut().zip(lowers).zip(points) {
            let offset = offset_of(point);
            (*upper, *lower) = if offset < safe_offsets {
                // SAFETY: the shorter slice has eight bytes from this offset on.
                let load = |rows: &[u8]| unsafe { rows.as_ptr().add(offset).cast::<u64>().read_unaligned() };
                (load(upper_rows), load(lower_rows))
            } else {
                (u64::from_le_bytes(last_bytes(upper_rows, offset)), u64::from_le_bytes(last_bytes(lower_rows, offset)))
            };
        }
    }
}

impl RowFilter for Remap {
    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        let Scratch { remap: fetched, words, .. } = scratch;
        let words = words.sized(room(pass.columns.outputs()));
        fetched.iter_mut().for_each(|part| part.resize(self.columns.len(), 0));
        let [uppers, lowers, picked] = fetched;
        self.pick_points(pass, output, picked);
        let [left, top] = self.remapping.origin;
        let pixel_bytes = pass.source.pixel_bytes as usize;
        let origin = top as usize * lines.first.step + left as usize * pixel_bytes;
        fetch(lines.first, pixel_bytes, origin, picked, uppers, lowers);
        dispatch!(level, simd => self.weigh(simd, fetched, &mut words[..self.columns.len()]));
        Row::words(words)
    }
}
