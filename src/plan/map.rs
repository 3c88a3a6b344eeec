//! Rectifying, as OpenCV's `initUndistortRectifyMap` and linear `remap` with a black border do it.

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::recipe::Calibration;

/// Positions are rounded to this many fraction bits.
const FRACTION_BITS: u32 = 5;
const WHOLE: i32 = 1 << FRACTION_BITS;
/// The fraction bits of a column's weight times a row's.
pub(crate) const REMAP_BITS: u32 = 2 * FRACTION_BITS;

/// Where a rectified pixel lies among two by two raw ones. All four lie within the frame.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(8))]
pub(crate) struct MapPoint {
    /// The top left pixel.
    pub x: u16,
    pub y: u16,
    /// Of the left and the right column, then of the upper and the lower row. The black border has none.
    pub weights: [u8; 4],
}

impl MapPoint {
    pub fn is_black(&self) -> bool {
        self.weights == [0; 4]
    }
}

/// A point for every pixel of the rectified image, row by row. The plans of one camera share it.
#[derive(Debug)]
pub(crate) struct Map {
    pub width: usize,
    pub points: Vec<MapPoint>,
    /// Whether each point has all its weight on one raw pixel.
    pub is_nearest: bool,
}

impl Map {
    pub fn new(calibration: &Calibration, is_nearest: bool) -> Result<Self> {
        let [width, height] = calibration.info().frame_size();
        let [left, top] = calibration.origin();
        let pixels = width as usize * height as usize;
        let bytes = pixels * size_of::<MapPoint>();
        let no_memory = |()| Error::allocation(bytes, std::io::ErrorKind::OutOfMemory);
        let mut points: Vec<MapPoint> = bytemuck::try_zeroed_vec(pixels).map_err(no_memory)?;
        for (row, y) in points.chunks_exact_mut(width as usize).zip(top..) {
            for (point, x) in row.iter_mut().zip(left..) {
                let raw = calibration.on_sensor([x.into(), y.into()]);
                let [raw_x, raw_y] = if is_nearest { raw.map(f64::round_ties_even) } else { raw };
                let Some((x, [before, after])) = neighbours(raw_x, left, width) else { continue };
                let Some((y, [above, below])) = neighbours(raw_y, top, height) else { continue };
                *point = MapPoint { x, y, weights: [before, after, above, below] };
            }
        }
        Ok(Self { width: width as usize, points, is_nearest })
    }

    /// The memory that this calibration's map takes.
    pub fn bytes_for(calibration: &Calibration) -> u64 {
        let [width, height] = calibration.info().frame_size().map(u64::from);
        width * height * size_of::<MapPoint>() as u64
    }

    pub fn row(&self, y: u32) -> &[MapPoint] {
        &self.points[y as usize * self.width..][..self.width]
    }
}

/// The first of two neighbours within `length` pixels from `origin`, and their weights. Nothing, in the black border.
fn neighbours(position: f64, origin: u32, length: u32) -> Option<(u16, [u8; 2])> {
    let fixed = (position * f64::from(WHOLE)).round_ties_even() - f64::from(origin) * f64::from(WHOLE);
    let last = length as i32 - 1;
    if !(f64::from(1 - WHOLE)..f64::from((last + 1) * WHOLE)).contains(&fixed) {
        return None;
    }
    let (before, fraction) = (fixed as i32 >> FRACTION_BITS, (fixed as i32 & (WHOLE - 1)) as u8);
    let rest = WHOLE as u8 - fraction;
    Some(match before {
        -1 => (0, [fraction, 0]),
        _ if before == last => (last as u16 - 1, [0, rest]),
        _ => (before as u16, [rest, fraction]),
    })
}

/// The part of a map that one pass uses.
#[derive(Clone, Debug)]
pub(crate) struct Remapping {
    pub map: Arc<Map>,
    /// The raw pixels that are read.
    pub columns: Range<u32>,
    pub rows: Range<u32>,
    /// The raw pixel that the pass's source starts with.
    pub origin: [u32; 2],
}

impl Remapping {
    /// For these columns and rows of the rectified image.
    pub(super) fn new(map: &Arc<Map>, columns: &[u32], rows: &[u32]) -> Self {
        let (mut low, mut high) = ([u16::MAX; 2], [0; 2]);
        for row in rows.iter().map(|&y| map.row(y)) {
            for MapPoint { x, y, .. } in columns.iter().map(|&x| row[x as usize]).filter(|point| !point.is_black()) {
                (low, high) = ([low[0].min(x), low[1].min(y)], [high[0].max(x), high[1].max(y)]);
            }
        }
        let [columns, rows] = [0, 1].map(|axis| u32::from(low[axis].min(high[axis]))..u32::from(high[axis]) + 2);
        Self { map: map.clone(), columns, rows, origin: [0, 0] }
    }
}
