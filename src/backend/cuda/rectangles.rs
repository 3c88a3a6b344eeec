//! What the copy engine takes from a page-locked frame: of each plane, the rectangle that is read. The copy has the
//! frame's own layout. Nothing here calls CUDA.

use std::ops::Range;

use super::program::FrameAddresses;
use super::staging::Staging;
use crate::backend::Lines;
use crate::frame::{Location, Plane};

/// Rows that lie `step` bytes apart, in the frame and in its copy.
pub(crate) struct Rectangle<'a> {
    /// From the first row's start to the last one's end.
    pub from: &'a [u8],
    pub to: u64,
    pub step: usize,
    pub row_bytes: usize,
}

impl Rectangle<'_> {
    pub fn rows(&self) -> usize {
        self.from.len().div_ceil(self.step)
    }
}

/// The device memory for a frame's copy.
pub(crate) fn room_for(frame: &Lines) -> usize {
    frame.planes().map(|plane| room_for_plane(&plane)).sum()
}

/// Kernels read whole words.
fn room_for_plane(plane: &Plane) -> usize {
    plane.data.len().next_multiple_of(4)
}

/// What to copy of frames that are laid out alike, and where they then lie.
pub(crate) fn rectangles<'a>(
    staging: &Staging,
    frames: impl IntoIterator<Item = Lines<'a>>,
    mut room: u64,
) -> (Vec<Rectangle<'a>>, FrameAddresses) {
    let (mut rectangles, mut copies) = (Vec::new(), Vec::new());
    for frame in frames {
        let mut copy = |plane: Plane<'a>, lines: Range<u32>| {
            rectangles.extend(rectangle(staging, plane, lines, room));
            let copy = Plane { data: &[], step: plane.step, location: Location::Device(room) };
            room += room_for_plane(&plane) as u64;
            copy
        };
        let first = copy(frame.first, 0..frame.chroma.map_or(u32::MAX, |(start, _)| start));
        let chroma = frame.chroma.map(|(start, plane)| (start, copy(plane, start..u32::MAX)));
        copies.push(Lines { first, chroma });
    }
    (rectangles, FrameAddresses::on_device(&copies[0], copies.get(1)))
}

/// Nothing, if none of the plane's `lines` is read.
fn rectangle<'a>(staging: &Staging, plane: Plane<'a>, lines: Range<u32>, copy: u64) -> Option<Rectangle<'a>> {
    let [first, end] = [lines.start, lines.end].map(|bound| staging.lines().partition_point(|(it, _)| *it < bound));
    let read = &staging.lines()[first..end];
    let ((top, bytes), (bottom, _)) = read.first().zip(read.last())?;
    let offset = |line: u32| (line - lines.start) as usize * plane.step;
    let (start, end) = (offset(*top) + bytes.start, offset(*bottom) + bytes.end);
    Some(Rectangle { from: &plane.data[start..end], to: copy + start as u64, step: plane.step, row_bytes: bytes.len() })
}
