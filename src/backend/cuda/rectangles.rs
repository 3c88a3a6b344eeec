//! What the copy engine takes from a page-locked frame: the rectangles that are read. The copy has the frame's own
//! layout. Nothing here calls CUDA.

use std::ops::Range;

use super::program::FrameAddresses;
use super::staging::Staging;
use crate::backend::{Lines, Task};
use crate::frame::{Location, Plane};

/// One more copy costs less than this many bytes that are not read, as between the planes of a channels-first frame.
const LARGEST_GAP: usize = 256 << 10;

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
            rectangles.extend(of_plane(staging, *plane, lines, address));
            plane.location = Location::Device(address);
            address += plane_copy_bytes(plane) as u64;
        }
        copies.push(frame);
    }
    (rectangles, FrameAddresses::on_device(&copies[0], copies.get(1)))
}

/// The parts of a plane that are read. The plane has these `lines`, and its copy lies at `copy`.
fn of_plane<'a>(
    staging: &Staging,
    plane: Plane<'a>,
    lines: Range<u32>,
    copy: u64,
) -> impl Iterator<Item = Rectangle<'a>> {
    let [first, end] = [lines.start, lines.end].map(|bound| staging.lines.partition_point(|(it, _)| *it < bound));
    let runs = staging.lines[first..end]
        .chunk_by(|(above, bytes), (below, _)| (below - above - 1) as usize * bytes.len() <= LARGEST_GAP);
    runs.map(move |run| {
        let ((top, bytes), (bottom, _)) = (&run[0], &run[run.len() - 1]);
        let offset = |line: u32| (line - lines.start) as usize * plane.step;
        let (start, end) = (offset(*top) + bytes.start, offset(*bottom) + bytes.end);
        Rectangle { from: &plane.data[start..end], to: copy + start as u64, step: plane.step, row_bytes: bytes.len() }
    })
}
