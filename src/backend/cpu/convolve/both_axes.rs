//! Does a pass along the rows and the next one across them together, so that the rows between stay in a near cache.

use fearless_simd::{Level, dispatch};

use super::across_rows::Round;
use super::along_rows::AlongRows;
use super::{BLOCK, Precision, ROWS_AT_ONCE};
use crate::backend::Lines;
use crate::backend::cpu::row::{Row, room};
use crate::backend::cpu::{RowFilter, Scratch};
use crate::plan::Pass;

/// It is the second pass's filter, and reads the first one's lines.
pub(super) struct BothAxes<const PARTS: usize> {
    along_rows: AlongRows<PARTS>,
    precision: Precision<PARTS>,
    rows_held: usize,
}

impl<const PARTS: usize> BothAxes<PARTS> {
    pub fn new([first, second]: [&Pass; 2], precisions: [Precision<PARTS>; 2]) -> Self {
        let along_rows = AlongRows::new(first, precisions[0]);
        Self { along_rows, precision: precisions[1], rows_held: second.rows.widest_span() }
    }
}

impl<const PARTS: usize> RowFilter for BothAxes<PARTS> {
    fn rows_held(&self) -> usize {
        self.rows_held
    }

    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        let Scratch { words, blocks, source_rows, totals, .. } = scratch;
        let (taps, width) = (&pass.rows, pass.columns.outputs().next_multiple_of(BLOCK));
        let words = words.sized::<u32>(room(width));
        totals.resize(width / BLOCK, Default::default());
        for tap in taps.of(output) {
            self.along_rows.load(level, lines, tap.index as usize, blocks, source_rows);
        }
        for round in Round::all(taps, output, self.precision) {
            let mut rows = [&[][..]; ROWS_AT_ONCE];
            for (row, n) in rows.iter_mut().zip(round.taps()) {
                *row = bytemuck::cast_slice(self.along_rows.get(taps.nth(n)[output].index as usize, blocks));
            }
            dispatch!(level, simd => round.add(simd, &rows, totals, words));
        }
        Row::words(words)
    }
}
