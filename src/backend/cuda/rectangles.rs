//! What the copy engine takes from a page-locked frame: of each plane, the rectangle that is read. The copy has the
//! frame's own layout. Nothing here calls CUDA.

use std::ops::Range;

use super::program::FrameAddresses;
use super::staging::Staging;
use crate::backend::{Lines, Task};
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
pub(crate) fn copy_bytes(frame: &Lines) -> usize {
    frame.planes().map(|plane| plane_copy_bytes(&plane)).sum()
}

/// Kernels read whole words.
fn plane_copy_bytes(plane: &Plane) -> usize {
    plane.data.len().next_multiple_of(4)
}

/// What to copy of frames that are laid out alike, and where they lie once they are copied to `address` and onwards.
pub(crate) fn rectangles<'a>(
    staging: &Staging,
    frames: &[Task<'a>],
    mut address: u64,
) -> (Vec<Rectangle<'a>>, FrameAddresses) {
    let (mut rectangles, mut copies) = (Vec::new(), Vec::new());
    for &Task { lines: mut frame, .. } in frames {
        let chroma_start = frame.chroma.map_or(u32::MAX, |(start, _)| start);
        for (plane, lines) in frame.planes_mut().zip([0..chroma_start, chroma_start..u32::MAX]) {
            rectangles.extend(rectangle(staging, *plane, lines, address));
            plane.location = Location::Device(address);
            address += plane_copy_bytes(plane) as u64;
        }
        copies.push(frame);
    }
    (rectangles, FrameAddresses::on_device(&copies[0], copies.get(1)))
}

/// The part of a plane that is read, if any is. The plane has these `lines`, and its copy lies at `copy`.
fn rectangle<'a>(staging: &Staging, plane: Plane<'a>, lines: Range<u32>, copy: u64) -> Option<Rectangle<'a>> {
    let [first, end] = [lines.start, lines.end].map(|bound| staging.lines.partition_point(|(it, _)| *it < bound));
    let (top, bytes) = staging.lines[first..end].first()?;
    let (bottom, _) = staging.lines[end - 1];
    let offset = |line: u32| (line - lines.start) as usize * plane.step;
    let (start, end) = (offset(*top) + bytes.start, offset(bottom) + bytes.end);
    Some(Rectangle { from: &plane.data[start..end], to: copy + start as u64, step: plane.step, row_bytes: bytes.len() })
}
