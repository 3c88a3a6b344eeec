//! Resamples masks for the Python package. Unlike a frame's samples, theirs keep their type, and may be NaN or infinite.

mod linear;
mod taps;

use fearless_simd::{Level, dispatch};

use self::linear::interpolate;
use self::taps::AxisTaps;
pub use self::taps::MaskAxis;
use super::decode::Picker;
use crate::backend::Lines;

/// The way from masks of one size and type to their results.
pub struct Resampler {
    columns: AxisTaps,
    rows: AxisTaps,
    element_bytes: usize,
    mask_row_bytes: usize,
    mask_height: usize,
    /// It takes each column's pixel, unless they are blended.
    picker: Option<Picker>,
}

impl Resampler {
    /// Elements have 1, 2, 4 or 8 bytes. Those that are blended are aligned `f32` or `f64`.
    pub fn new(columns: &MaskAxis, rows: &MaskAxis, is_linear: bool, element_bytes: usize) -> Self {
        let (mask_row_bytes, mask_height) = (columns.mask_length * element_bytes, rows.mask_length);
        let (columns, rows) = (AxisTaps::new(columns, is_linear), AxisTaps::new(rows, is_linear));
        let offsets = || columns.indices.iter().map(|&index| index * element_bytes as u32).collect();
        let picker = (!is_linear).then(|| Picker::new(offsets(), element_bytes));
        Self { columns, rows, element_bytes, mask_row_bytes, mask_height, picker }
    }

    /// The masks follow each other, and so do their results. What they do not cover gets the element `fill`.
    pub fn run(&self, masks: &[u8], fill: &[u8], results: &mut [u8]) {
        let unseen = fill.repeat(self.columns.outputs);
        let result_bytes = unseen.len() * self.rows.outputs;
        let seen_bytes = self.columns.seen.start * self.element_bytes..self.columns.seen.end * self.element_bytes;
        for (number, result) in results.chunks_exact_mut(result_bytes.max(1)).enumerate() {
            let mask = Lines::packed(&masks[number * self.mask_height * self.mask_row_bytes..], self.mask_row_bytes);
            let mut seen_rows = Vec::with_capacity(self.rows.seen.len());
            for (y, row) in result.chunks_exact_mut(unseen.len()).enumerate() {
                if !self.rows.seen.contains(&y) {
                    row.copy_from_slice(&unseen);
                    continue;
                }
                if seen_bytes.len() < row.len() {
                    row[..seen_bytes.start].copy_from_slice(&unseen[..seen_bytes.start]);
                    row[seen_bytes.end..].copy_from_slice(&unseen[seen_bytes.end..]);
                }
                seen_rows.push(&mut row[seen_bytes.clone()]);
            }
            let taps = [&self.columns, &self.rows];
            match (&self.picker, self.element_bytes) {
                _ if seen_bytes.is_empty() || seen_rows.is_empty() => {}
                (Some(picker), _) => self.pick(picker, mask, seen_rows),
                (None, 4) => dispatch!(Level::new(), simd => interpolate::<_, f32>(simd, taps, mask, seen_rows)),
                (None, _) => dispatch!(Level::new(), simd => interpolate::<_, f64>(simd, taps, mask, seen_rows)),
            }
        }
    }

    fn pick(&self, picker: &Picker, mask: Lines, result: Vec<&mut [u8]>) {
        let (level, indices) = (Level::new(), &self.rows.indices);
        let (mut picked, mut copy) = (vec![0; picker.bytes_stored()], Vec::new());
        for (y, out) in result.into_iter().enumerate() {
            if y == 0 || indices[y] != indices[y - 1] {
                let row = mask.at_least(indices[y], picker.bytes_loaded, &mut copy);
                picker.run(level, row, mask.starting_at(indices[(y + 1).min(indices.len() - 1)]), &mut picked);
            }
            out.copy_from_slice(&picked[..out.len()]);
        }
    }
}
