//! Takes the stored pixels of some columns out of a line.

use fearless_simd::Level;

use super::columns::Columns;
use super::pick::Picker;
use crate::backend::Lines;
use crate::backend::cpu::row::{RowBuffer, room};
use crate::backend::prefetch::{CACHE_LINE, prefetch};

/// Asking for more at once only holds the processor up.
const MOST_PREFETCHED: usize = 4096;
const PART_BYTES: usize = 8 * CACHE_LINE;

pub(super) struct LineReader {
    /// Where the pixels start, if they are read in place.
    start: usize,
    picker: Option<Picker>,
    /// Those of the result.
    bytes: usize,
}

#[derive(Default)]
pub(super) struct LineMemory {
    /// For a line that is too near the end of the data.
    lengthened: Vec<u8>,
    picked: RowBuffer,
}

impl LineReader {
    pub fn new(columns: &Columns, pixel_bytes: u32) -> Self {
        let bytes = room(columns.count()) * pixel_bytes as usize;
        match columns {
            Columns::Span(span) => Self { start: (span.start * pixel_bytes) as usize, picker: None, bytes },
            Columns::Runs { starts, length } => {
                let picker =
                    Picker::new(starts.iter().map(|x| x * pixel_bytes).collect(), (length * pixel_bytes) as usize);
                Self { start: 0, bytes: bytes.max(picker.bytes_stored()), picker: Some(picker) }
            }
        }
    }

    /// For a pixel of so many bytes at each of these offsets.
    pub fn at(offsets: impl Iterator<Item = u32>, pixel_bytes: usize) -> Self {
        let offsets = Vec::from_iter(offsets);
        let (bytes, picker) = (room(offsets.len()) * pixel_bytes, Picker::new(offsets, pixel_bytes));
        Self { start: 0, bytes: bytes.max(picker.bytes_stored()), picker: Some(picker) }
    }

    /// The pixels of the first of two lines, with their `room`. The second is the one that will be read next.
    pub fn read<'a>(
        &self,
        level: Level,
        lines: Lines<'a>,
        [line, upcoming]: [u32; 2],
        memory: &'a mut LineMemory,
    ) -> &'a [u8] {
        let Some(picker) = &self.picker else {
            self.prefetch_after_gap(lines.starting_at(line), lines.starting_at(upcoming));
            return &lines.at_least(line, self.start + self.bytes, &mut memory.lengthened)[self.start..][..self.bytes];
        };
        let picked = memory.picked.sized(self.bytes);
        let line = lines.at_least(line, picker.bytes_loaded, &mut memory.lengthened);
        picker.run(level, line, lines.starting_at(upcoming), picked);
        picked
    }

    /// What is read of this line in place. It is nothing where pixels are picked, since the picker asks for its own.
    pub fn span_of<'a>(&self, line: &'a [u8]) -> &'a [u8] {
        let rest = line.get(self.start..).filter(|_| self.picker.is_none()).unwrap_or_default();
        &rest[..self.bytes.min(rest.len())]
    }

    /// Asks for the start of each third of what is picked from a line. The processor then goes on by itself.
    pub fn prefetch_parts(&self, line: &[u8]) {
        let Some(picker) = &self.picker else { return };
        let bytes = picker.bytes_read();
        for part in 0..3 {
            let start = bytes.start + bytes.len() / 3 * part;
            (0..PART_BYTES).step_by(CACHE_LINE).for_each(|offset| prefetch(line, start + offset));
        }
    }

    /// The processor prefetches by itself along a line, and on into the next only if that follows it without a gap.
    fn prefetch_after_gap(&self, line: &[u8], upcoming: &[u8]) {
        if upcoming.as_ptr().addr().wrapping_sub(line.as_ptr().addr()) > self.bytes {
            for offset in (0..self.bytes.min(MOST_PREFETCHED)).step_by(CACHE_LINE) {
                prefetch(upcoming, self.start + offset);
            }
        }
    }
}
