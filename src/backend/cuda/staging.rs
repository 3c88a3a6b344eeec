//! The part of a frame that some passes read. Only that is uploaded, since copies cost far more than the kernel.

use std::ops::Range;

use crate::backend::prefetch::CACHE_LINE;
use crate::backend::{Lines, Task};
use crate::plan::{Decoding, Filter, Taps, Window};

/// Which line is prefetched while one is copied.
const LINES_AHEAD: usize = 2;
/// A box that shrinks by more than this leaves out most of its rows.
const SKIPPING: usize = 4;

pub(crate) struct Staging {
    /// Even, so that chroma pairs and mosaic tiles keep their places.
    pub first_column: u32,
    pub end_column: u32,
    pub pitch: usize,
    /// In ascending order, each with the bytes to take from it.
    pub lines: Vec<(u32, Range<usize>)>,
    /// For each line of the frame, how many staged ones come before it.
    pub(super) positions: Vec<u32>,
}

/// Nothing is read.
impl Default for Staging {
    fn default() -> Self {
        Self { first_column: 0, end_column: 0, pitch: CACHE_LINE, lines: Vec::new(), positions: Vec::new() }
    }
}

impl Staging {
    /// All of `tasks` read one source, except those of blank entries, which read nothing.
    pub fn new(tasks: &[Task]) -> Self {
        let mut tasks = tasks.iter().filter(|task| task.first_pass().rows.outputs() > 0).peekable();
        let Some(source) = tasks.peek().map(|task| task.first_pass().source) else { return Self::default() };
        let mut is_row_read = vec![false; source.height as usize];
        let (mut start, mut end) = (u32::MAX, 0);
        for task in tasks {
            let pass = task.first_pass();
            let mut note_rows = |rows: Range<u32>| is_row_read[rows.start as usize..rows.end as usize].fill(true);
            let columns = if let Filter::Remap(remapping) = &pass.filter {
                note_rows(remapping.rows.clone());
                remapping.columns.clone()
            } else if let Some(Window { columns, rows, .. }) = task.window {
                // Finding the very rows takes longer than gathering a few more, unless many are skipped.
                if rows.span().len() > SKIPPING * rows.content as usize {
                    Taps::linear(*rows).indices().for_each(|y| is_row_read[y as usize] = true);
                } else {
                    note_rows(rows.span());
                }
                columns.span()
            } else {
                pass.rows.indices().for_each(|y| is_row_read[y as usize] = true);
                pass.columns.span()
            };
            (start, end) = (start.min(columns.start), end.max(columns.end));
        }
        let rule = source.line_rule();
        let last_line = rule.lines(source.height - 1).into_iter().fold(0, u32::max);
        let mut is_read = vec![false; last_line as usize + 1];
        for (y, _) in (0..).zip(is_row_read).filter(|&(_, is_read)| is_read) {
            rule.lines(y).into_iter().for_each(|line| is_read[line as usize] = true);
        }

        // Two columns cover a mosaic's border, which is decoded one further in, and that one's neighbour.
        let margin = if source.mosaic_red().is_some() { 2 } else { 0 };
        let start = start.saturating_sub(margin) / 2 * 2;
        let end = (end + margin).next_multiple_of(2).min(source.width);
        let byte = |line: u32, x: u32| match source.decoding {
            Decoding::Yuv { layout, .. } if line >= source.height => (x >> layout.chroma_shift) * layout.chroma_stride,
            _ => x * source.pixel_bytes,
        };
        let (mut lines, mut positions) = (Vec::new(), Vec::with_capacity(is_read.len()));
        for (line, is_read) in (0..).zip(is_read) {
            positions.push(lines.len() as u32);
            if is_read {
                lines.push((line, byte(line, start) as usize..byte(line, end) as usize));
            }
        }
        let pitch = lines.iter().map(|(_, bytes)| bytes.len()).fold(1, usize::max).next_multiple_of(CACHE_LINE);
        Self { first_column: start, end_column: end, pitch, lines, positions }
    }

    pub fn bytes(&self) -> usize {
        self.lines.len() * self.pitch
    }

    /// Where one of the frame's lines comes among the staged ones.
    pub fn position(&self, line: u32) -> u32 {
        self.positions[line as usize]
    }

    /// Fills `out` with lines, each given by its frame and its position among the staged ones.
    pub fn gather<'a>(&self, lines: impl Iterator<Item = (Lines<'a>, usize)>, out: &mut [u8]) {
        for (out, (frame, position)) in out.chunks_exact_mut(self.pitch).zip(lines) {
            // Whole cache lines are copied where the frame has them, since a part of one would have to be read first.
            let bytes_at = |(line, bytes): &(u32, Range<usize>)| {
                let rest = &frame.starting_at(*line)[bytes.start..];
                &rest[..rest.len().min(bytes.len().next_multiple_of(CACHE_LINE))]
            };
            let from = bytes_at(&self.lines[position]);
            let ahead = self.lines.get(position + LINES_AHEAD).map_or(from, bytes_at);
            copy_past_cache(from, &mut out[..from.len()], ahead);
        }
        // SAFETY: every x86-64 processor has this. It ends the stores that bypass the cache before anything reads them.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_sfence()
        };
    }
}

/// Only the GPU reads these bytes, so they should not pass through a core's cache. A virtual machine may
/// ignore that the pinned buffer is write-combined, so the stores themselves bypass it.
fn copy_past_cache(from: &[u8], to: &mut [u8], #[allow(unused_variables)] ahead: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the processor has just been found to have it.
        return unsafe { copy_non_temporal(from, to, ahead) };
    }
    to.copy_from_slice(from);
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
fn copy_non_temporal(from: &[u8], to: &mut [u8], ahead: &[u8]) {
    use std::arch::x86_64::{__m256i, _mm256_stream_si256};

    let (head, cache_lines, tail) = bytemuck::pod_align_to_mut::<u8, [__m256i; 2]>(to);
    let (from_head, from) = from.split_at(head.len());
    let (from_lines, from_tail) = from.split_at(size_of_val(cache_lines));
    head.copy_from_slice(from_head);
    for (index, (halves, bytes)) in cache_lines.iter_mut().zip(from_lines.as_chunks::<CACHE_LINE>().0).enumerate() {
        crate::backend::prefetch::prefetch(ahead, index * CACHE_LINE);
        for (half, vector) in halves.iter_mut().zip(bytemuck::cast::<_, [__m256i; 2]>(*bytes)) {
            // SAFETY: the vector is aligned and ours to write, and `gather` ends with a fence.
            unsafe { _mm256_stream_si256(half, vector) };
        }
    }
    tail.copy_from_slice(from_tail);
}
