//! What `kernels/fetch.cu` is told, so that it copies the lines that a plan reads. Nothing here calls CUDA.

use bytemuck::{Pod, Zeroable};

use super::program::FrameAddresses;
use super::staging::Staging;
use crate::backend::Lines;
use crate::frame::{Location, Plane};

pub(crate) const THREADS_PER_BLOCK: u32 = 256;
const BYTES_PER_THREAD: u32 = 16;
const CACHE_LINE: u64 = 128;
const LINES_PER_LAUNCH: u32 = 64 * u32::BITS;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Fetch {
    from: u64,
    to: u64,
    bytes: u64,
    step: u32,
    first_line: u32,
    start: u32,
    end: u32,
    is_read: [u32; 64],
}

impl Fetch {
    /// Blocks along a line, and lines.
    pub fn grid(&self) -> (u32, u32, u32) {
        let reach = self.end - self.start + CACHE_LINE as u32;
        let word = self.is_read.iter().rposition(|&bits| bits != 0).unwrap_or(0);
        let lines = (word as u32 + 1) * u32::BITS - self.is_read[word].leading_zeros();
        (reach.div_ceil(THREADS_PER_BLOCK * BYTES_PER_THREAD), lines, 1)
    }
}

/// The device memory for a frame's copy. It has the frame's own layout, and only the lines that are read are filled.
pub(crate) fn room_for(frame: &Lines) -> usize {
    frame.planes().map(|plane| room_for_plane(&plane)).sum()
}

fn room_for_plane(plane: &Plane) -> usize {
    (plane.data.len() + CACHE_LINE as usize).next_multiple_of(CACHE_LINE as usize)
}

/// How far into its room a plane's copy starts, so that loads and stores are aligned alike.
pub(super) fn skew(plane: &Plane) -> u64 {
    plane.data.as_ptr().addr() as u64 % CACHE_LINE
}

/// The launches that copy frames, which are [mapped](Location::Mapped) and laid out alike, and where they then lie.
/// `room` is the start of a cache line.
pub(crate) fn fetches<'a>(
    staging: &Staging,
    frames: impl IntoIterator<Item = Lines<'a>>,
    mut room: u64,
) -> (Vec<Fetch>, FrameAddresses) {
    let (mut fetches, mut copies) = (Vec::new(), Vec::new());
    for frame in frames {
        let mut copy = |plane: Plane, lines: std::ops::Range<u32>| {
            let to = room + skew(&plane);
            room += room_for_plane(&plane) as u64;
            add_plane(&mut fetches, staging, &plane, lines, to);
            Plane { data: &[], step: plane.step, location: Location::Device(to) }
        };
        let first = copy(frame.first, 0..frame.chroma.map_or(u32::MAX, |(start, _)| start));
        let chroma = frame.chroma.map(|(start, plane)| (start, copy(plane, start..u32::MAX)));
        copies.push(Lines { first, chroma });
    }
    (fetches, FrameAddresses::on_device(&copies[0], copies.get(1)))
}

fn add_plane(fetches: &mut Vec<Fetch>, staging: &Staging, plane: &Plane, lines: std::ops::Range<u32>, to: u64) {
    let mut read = staging.lines().iter().filter(|(line, _)| lines.contains(line)).peekable();
    while let Some((first, bytes)) = read.peek().copied() {
        let mut fetch = Fetch {
            from: plane.address_on_gpu(),
            to,
            bytes: plane.data.len() as u64,
            step: plane.step as u32,
            first_line: first - lines.start,
            start: bytes.start as u32,
            end: bytes.end as u32,
            is_read: [0; _],
        };
        while let Some((line, _)) = read.next_if(|(line, _)| line - first < LINES_PER_LAUNCH) {
            fetch.is_read[((line - first) / u32::BITS) as usize] |= 1 << ((line - first) % u32::BITS);
        }
        fetches.push(fetch);
    }
}
