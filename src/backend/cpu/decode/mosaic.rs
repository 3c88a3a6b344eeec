//! OpenCV's bilinear demosaicing of a span of a row. "Own" is the colour, red or blue, that the row has samples of.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, f32x16, mask32x16, prelude::*, u8x32, u16x16};

use crate::backend::cpu::row::{Planes, STEP, padded, room, steps_of};
use crate::plan::Source;

/// A type of sample that can be demosaiced.
pub(super) trait Sample: bytemuck::Pod {
    /// The lines above, at and below start one column before the planes of own, green and the other colour.
    fn demosaic(level: Level, lines: [&[Self]; 3], starts_on_green: bool, planes: [&mut [Self]; 3]);
}

pub(super) struct Mosaic {
    red: [u32; 2],
    span: Range<u32>,
    /// The span without the frame's border, which copies its neighbour.
    inner: Range<u32>,
}

impl Mosaic {
    pub fn new(source: &Source, red: [u32; 2], span: Range<u32>) -> Self {
        Self { red, inner: source.column(span.start)..source.column(span.end - 1) + 1, span }
    }

    /// The columns of the lines that are read.
    pub fn columns_read(&self) -> Range<u32> {
        self.inner.start - 1..self.inner.end + 3
    }

    /// Makes row `y` from the three lines around it. The planes have one more column than the span, and their `room`.
    pub fn decode<T: Sample>(&self, level: Level, lines: [&[T]; 3], y: u32, out: &mut Planes) {
        let Self { red: [red_x, red_y], span, inner } = self;
        let is_red_row = y % 2 == *red_y;
        let starts_on_green = (inner.start % 2 == *red_x) != is_red_row;
        let border = usize::from(span.start < inner.start);
        let [red, green, blue] = out.sized_with_room::<T>(border + padded(inner.len() + 2), room(span.len() + 2));
        let (own, other) = if is_red_row { (red, blue) } else { (blue, red) };
        T::demosaic(level, lines, starts_on_green, [&mut own[border..], &mut green[border..], &mut other[border..]]);
        for plane in [own, green, other] {
            plane[0] = plane[border];
            plane[border + inner.len()] = plane[border + inner.len() - 1];
        }
    }
}

impl Sample for u8 {
    fn demosaic(level: Level, lines: [&[u8]; 3], starts_on_green: bool, planes: [&mut [u8]; 3]) {
        dispatch!(level, simd => demosaic_bytes(simd, lines, starts_on_green, planes));
    }
}

/// Each lane works on two pixels, of which one is green.
#[inline(always)]
fn demosaic_bytes<S: Simd>(simd: S, [above, middle, below]: [&[u8]; 3], starts_on_green: bool, planes: [&mut [u8]; 3]) {
    for (x, [own, green, other]) in steps_of::<_, STEP>(planes) {
        let (above, row, below) = (columns(simd, above, x), columns(simd, middle, x), columns(simd, below, x));
        let vertical = [above[0] + below[0], above[1] + below[1], above[2] + below[2], above[3] + below[3]];
        let (first, second) = match starts_on_green {
            true => (on_green(row, vertical, 1), on_own(row, vertical, 2)),
            false => (on_own(row, vertical, 1), on_green(row, vertical, 2)),
        };
        for (channel, out) in [own, green, other].into_iter().enumerate() {
            (first[channel] | second[channel] << 8).bitcast::<u8x32<S>>().store_slice(out);
        }
    }
}

/// For each two pixels, the samples to their left, their own two, and the one to their right.
#[inline(always)]
fn columns<S: Simd>(simd: S, line: &[u8], x: usize) -> [u16x16<S>; 4] {
    let line = &line[x..x + STEP + 2];
    let left = u8x32::from_slice(simd, &line[..STEP]).bitcast::<u16x16<S>>();
    let right = u8x32::from_slice(simd, &line[2..]).bitcast::<u16x16<S>>();
    [left & 0xff, left >> 8, right & 0xff, right >> 8]
}

#[inline(always)]
fn on_green<S: Simd>(row: [u16x16<S>; 4], vertical: [u16x16<S>; 4], x: usize) -> [u16x16<S>; 3] {
    [(row[x - 1] + row[x + 1] + 1) >> 1, row[x], (vertical[x] + 1) >> 1]
}

#[inline(always)]
fn on_own<S: Simd>(row: [u16x16<S>; 4], vertical: [u16x16<S>; 4], x: usize) -> [u16x16<S>; 3] {
    [row[x], (row[x - 1] + row[x + 1] + vertical[x] + 2) >> 2, (vertical[x - 1] + vertical[x + 1] + 2) >> 2]
}

impl Sample for f32 {
    fn demosaic(level: Level, lines: [&[f32]; 3], starts_on_green: bool, planes: [&mut [f32]; 3]) {
        dispatch!(level, simd => demosaic_floats(simd, lines, starts_on_green, planes));
    }
}

#[inline(always)]
fn demosaic_floats<S: Simd>(
    simd: S,
    [above, middle, below]: [&[f32]; 3],
    starts_on_green: bool,
    planes: [&mut [f32]; 3],
) {
    let is_green = mask32x16::from_bitmask(simd, if starts_on_green { 0x5555 } else { 0xaaaa });
    for (x, [own, green, other]) in steps_of::<_, 16>(planes) {
        let (top, top_sides) = center_and_sides(simd, above, x);
        let (center, horizontal) = center_and_sides(simd, middle, x);
        let (bottom, bottom_sides) = center_and_sides(simd, below, x);
        let vertical = top + bottom;
        is_green.select(horizontal * 0.5, center).store_slice(own);
        is_green.select(center, (horizontal + vertical) * 0.25).store_slice(green);
        is_green.select(vertical * 0.5, (top_sides + bottom_sides) * 0.25).store_slice(other);
    }
}

#[inline(always)]
fn center_and_sides<S: Simd>(simd: S, line: &[f32], x: usize) -> (f32x16<S>, f32x16<S>) {
    let line = &line[x..x + 18];
    (
        f32x16::from_slice(simd, &line[1..17]),
        f32x16::from_slice(simd, &line[..16]) + f32x16::from_slice(simd, &line[2..]),
    )
}
