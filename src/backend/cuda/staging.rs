//! The part of a frame that a pass reads. Only that is uploaded, since copies cost far more than the kernel.

use std::ops::Range;

use crate::backend::Lines;
use crate::plan::{Decoding, Pass};

pub(crate) struct Staging {
    /// Even, so that chroma pairs and mosaic tiles keep their places.
    pub first_column: u32,
    pub pitch: usize,
    /// In ascending order, each with the bytes to take from it.
    lines: Vec<(u32, Range<usize>)>,
}

impl Staging {
    pub fn new(Pass { source, columns, rows, .. }: &Pass) -> Self {
        // Two columns cover a mosaic's border, which is decoded one further in, and that one's neighbour.
        let margin = if source.mosaic_red().is_some() { 2 } else { 0 };
        let span = columns.span();
        let (start, end) =
            (span.start.saturating_sub(margin) & !1, (span.end + margin).next_multiple_of(2).min(source.width));
        let bytes = |line: u32| {
            let pixel_bytes = match source.decoding {
                Decoding::Yuv { layout, .. } if line >= source.height => layout.chroma_stride >> layout.chroma_shift,
                _ => source.pixel_bytes,
            };
            (start * pixel_bytes) as usize..(end * pixel_bytes) as usize
        };
        let mut numbers: Vec<u32> = rows.all.iter().flat_map(|tap| source.lines(tap.index)).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let lines: Vec<_> = numbers.into_iter().map(|line| (line, bytes(line))).collect();
        let pitch = lines.iter().map(|(_, bytes)| bytes.len()).fold(1, usize::max).next_multiple_of(64);
        Self { first_column: start, pitch, lines }
    }

    pub fn bytes(&self) -> usize {
        self.lines.len() * self.pitch
    }

    /// Where one of the frame's lines comes among the staged ones.
    pub fn position(&self, line: u32) -> u32 {
        self.lines.partition_point(|(staged, _)| *staged < line) as u32
    }

    /// Fills `out` with lines, each given by its frame and its position among the staged ones.
    pub fn gather<'a>(&self, lines: impl Iterator<Item = (Lines<'a>, usize)>, out: &mut [u8]) {
        for (out, (frame, position)) in out.chunks_exact_mut(self.pitch).zip(lines) {
            let bytes_at = |(line, bytes): &(u32, Range<usize>)| &frame.starting_at(*line)[bytes.clone()];
            let (from, next) = (bytes_at(&self.lines[position]), self.lines.get(position + 1).map(bytes_at));
            copy_past_cache(from, &mut out[..from.len()], next.unwrap_or(from));
        }
        // SAFETY: every x86-64 processor has this. It ends the stores that bypass the cache before anything reads them.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_sfence()
        };
    }
}

/// Only the GPU reads these bytes, so they should not pass through a core's cache. A virtual machine may
/// ignore that the pinned buffer is write-combined, so the stores themselves bypass it. `next` is prefetched.
#[cfg(target_arch = "x86_64")]
fn copy_past_cache(from: &[u8], to: &mut [u8], next: &[u8]) {
    use std::arch::x86_64::{__m128i, _mm_stream_si128};

    let (head, vectors, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(to);
    let (from_head, from) = from.split_at(head.len());
    let (from_vectors, from_tail) = from.split_at(size_of_val(vectors));
    head.copy_from_slice(from_head);
    tail.copy_from_slice(from_tail);
    for (index, (vector, bytes)) in vectors.iter_mut().zip(from_vectors.as_chunks::<16>().0).enumerate() {
        if index % 4 == 0 {
            crate::backend::prefetch::prefetch(next, index * 16);
        }
        // SAFETY: the vector is aligned and ours to write, and `gather` ends with a fence.
        unsafe { _mm_stream_si128(vector, bytemuck::cast(*bytes)) };
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn copy_past_cache(from: &[u8], to: &mut [u8], _next: &[u8]) {
    to.copy_from_slice(from);
}
