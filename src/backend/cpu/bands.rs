//! Runs one pass. Each thread filters and stores a band of its rows.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Level;

use super::row::Row;
use super::store::{Store, StoreMemory};
use super::transpose::{ColumnLayout, STRIP};
use super::{ImageBuffer, RowFilter, Scratch};
use crate::backend::Lines;
use crate::base::workers::Workers;
use crate::error::Result;
use crate::plan::{Pass, Target};

/// A pass's tables, in the form that the CPU runs fastest with.
pub(super) struct PreparedPass {
    pub filter: Box<dyn RowFilter>,
    pub store: Arc<Store>,
}

/// The threads that share a pass, with their instruction set and their memory.
pub(super) struct Threads {
    pub level: Level,
    pub workers: Workers,
    /// One for each thread.
    memory: Vec<(Scratch, StoreMemory)>,
    /// An image that is still to be transposed.
    columns: ImageBuffer,
}

impl Threads {
    pub fn new(count: usize, level: Level) -> Self {
        let workers = Workers::new(count);
        let memory = (0..workers.threads()).map(|_| Default::default()).collect();
        Self { level, workers, memory, columns: ImageBuffer::default() }
    }

    pub fn run(
        &mut self,
        pass: &Pass,
        PreparedPass { filter, store }: &PreparedPass,
        lines: Lines,
        entry: &mut [u8],
    ) -> Result<()> {
        let &mut Self { level, ref workers, ref mut memory, ref mut columns } = self;
        memory.iter_mut().for_each(|(scratch, _)| scratch.begin_pass(filter.rows_held()));
        let bands = bands(&pass.target, entry, memory.len());
        if !pass.transposed {
            // Enlarging by the nearest pixel gives the same row again and again.
            let repeats = |y: usize| pass.rows.per_output == 1 && pass.rows.all()[y] == pass.rows.all()[y - 1];
            workers.share(bands.zip(memory), |(mut band, (scratch, memory))| {
                for y in band.rows.clone() {
                    if y > band.rows.start && repeats(y) {
                        band.copy_previous(y);
                    } else {
                        let row = filter.row(level, pass, lines, y, scratch);
                        filter.prefetch(pass, lines, y + 2);
                        band.store(level, store, y, row, memory);
                    }
                }
            });
            return Ok(());
        }

        // The filter's rows are the target's columns, so all of them are made before any row is stored.
        let (layout, width) = (ColumnLayout::new(pass), pass.rows.outputs());
        let columns: &mut [u32] = bytemuck::cast_slice_mut(columns.reserve(layout.bytes())?);
        let part_width = width.div_ceil(memory.len());
        let parts = columns[..width * layout.column_words()].chunks_mut(part_width * layout.column_words()).enumerate();
        workers.share(parts.zip(memory.iter_mut()), |((part, columns), (scratch, _))| {
            for (x, column) in (part * part_width..).zip(columns.chunks_mut(layout.column_words())) {
                layout.keep(level, filter.row(level, pass, lines, x, scratch), column);
            }
        });
        workers.share(bands.zip(memory), |(mut band, (scratch, memory))| {
            for first in band.rows.clone().step_by(STRIP) {
                for (y, row) in (first..band.rows.end).zip(layout.rows(level, columns, first, &mut scratch.result)) {
                    band.store(level, store, y, row, memory);
                }
            }
        });
        Ok(())
    }
}

/// Some rows of the content, in each plane.
struct Band<'a> {
    target: &'a Target,
    rows: Range<usize>,
    planes: [&'a mut [u8]; 3],
    row_bytes: usize,
    /// The content's part of each row.
    content: Range<usize>,
}

impl Band<'_> {
    fn bytes_of(&self, y: usize) -> Range<usize> {
        let start = (y - self.rows.start) * self.row_bytes;
        start + self.content.start..start + self.content.end
    }

    fn store(&mut self, level: Level, store: &Store, y: usize, row: Row, memory: &mut StoreMemory) {
        let bytes = self.bytes_of(y);
        let [a, b, c] = &mut self.planes;
        let runs =
            [&mut a[bytes.clone()], b.get_mut(bytes.clone()).unwrap_or_default(), c.get_mut(bytes).unwrap_or_default()];
        store.write(level, row, self.target.columns.len(), memory, runs);
    }

    fn copy_previous(&mut self, y: usize) {
        let (from, to) = (self.bytes_of(y - 1), self.bytes_of(y).start);
        self.planes.iter_mut().filter(|plane| !plane.is_empty()).for_each(|plane| plane.copy_within(from.clone(), to));
    }
}

/// Cuts the content rows of `entry` into at most `count` bands. The planes that the target lacks are empty.
fn bands<'a>(target: &'a Target, entry: &'a mut [u8], count: usize) -> impl ExactSizeIterator<Item = Band<'a>> {
    let (total, row_bytes, pixel_bytes) = (target.rows.len(), target.row_bytes(), target.elements.pixel_bytes());
    let height = total.div_ceil(count).max(1);
    let mut planes = entry.chunks_exact_mut(target.plane_bytes());
    let mut planes = [(); 3].map(|()| {
        let content = planes.next().map(|plane| &mut plane[target.rows.start * row_bytes..]);
        content.unwrap_or_default().chunks_mut(height * row_bytes)
    });
    (0..total).step_by(height).map(move |start| Band {
        target,
        rows: start..total.min(start + height),
        planes: planes.each_mut().map(|bands| bands.next().unwrap_or_default()),
        row_bytes,
        content: target.columns.start * pixel_bytes..target.columns.end * pixel_bytes,
    })
}
