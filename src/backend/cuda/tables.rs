//! A program's taps and values, as the kernels read them. Nothing here calls CUDA.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::staging::Staging;
use crate::plan::{Filter, LineRule, Linear, Pass, Source, Window};
use crate::recipe::Values;

/// Every table starts at a multiple of this size.
type Unit = [u32; 4];

/// On the device, the deferred tables come first, which the GPU makes for itself, and then those that are uploaded.
#[derive(Default)]
pub(crate) struct Tables {
    deferred: Vec<DeferredTable>,
    deferred_bytes: usize,
    next_deferred: usize,
    uploaded: Vec<Unit>,
    /// The address on the host and the offset of each that has been added. The passes keep them alive meanwhile.
    values: Vec<(usize, u64)>,
}

/// `kernels/taps.cu` declares the same two structs.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeferredTable {
    linear: Linear,
    offset: u32,
    is_for_rows: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct TapsJob {
    list_offset: u32,
    pub count: u32,
    is_staged: u32,
    positions_offset: u32,
    staged_column: u32,
    is_mosaic: u32,
    red_y: u32,
    decoded_columns: [u32; 2],
    rule: LineRule,
}

impl Tables {
    /// Begins a program's tables, in the memory of the last ones. Those of these windows are deferred.
    pub(super) fn begin<'a>(&mut self, windows: impl Iterator<Item = &'a Window>) {
        self.deferred.clear();
        self.uploaded.clear();
        self.values.clear();
        self.next_deferred = 0;
        self.deferred_bytes =
            windows.map(|window| deferred_bytes(&window.rows) + deferred_bytes(&window.columns)).sum();
    }

    /// The bytes to upload, and their offset. Nothing comes after them.
    pub fn to_upload(&self) -> (&[u8], usize) {
        (bytemuck::cast_slice(&self.uploaded), self.deferred_bytes)
    }

    fn next_offset(&self) -> u64 {
        (self.deferred_bytes + size_of_val(self.uploaded.as_slice())) as u64
    }

    fn add_words(&mut self, words: &[u32]) -> u64 {
        let (offset, start) = (self.next_offset(), self.uploaded.len());
        self.uploaded.resize(start + words.len().div_ceil(4), [0; 4]);
        self.uploaded[start..].as_flattened_mut()[..words.len()].copy_from_slice(words);
        offset
    }

    /// Returns the table's offset.
    pub(super) fn add_deferred(&mut self, linear: Linear, is_for_rows: bool) -> u64 {
        let offset = self.next_deferred;
        self.deferred.push(DeferredTable { linear, offset: offset as u32, is_for_rows: is_for_rows.into() });
        self.next_deferred += deferred_bytes(&linear);
        offset as u64
    }

    pub(super) fn add_values(&mut self, values: &Arc<Values>) -> u64 {
        let address = Arc::as_ptr(values).addr();
        if let Some(&(_, offset)) = self.values.iter().find(|(known, _)| *known == address) {
            return offset;
        }
        let offset = self.add_words(values.table.as_flattened());
        self.values.push((address, offset));
        offset
    }

    /// Adds a `RowTap` for each tap. With `staging`, they are for the staged lines and not for the frame's own.
    pub(super) fn add_rows(&mut self, Pass { rows, source, .. }: &Pass, staging: Option<&Staging>) -> u64 {
        let (offset, rule, mosaic_red) = (self.next_offset(), source.line_rule(), source.mosaic_red());
        self.uploaded.extend(rows.all().iter().map(|tap| {
            let lines = rule.lines(tap.index);
            let [first, second, third] = lines.map(|line| staging.map_or(line, |staging| staging.position(line)));
            match mosaic_red {
                Some([_, red_y]) => [first, u32::from(lines[1] % 2 == red_y), 0, tap.weight as u32],
                None => [first, second, third, tap.weight as u32],
            }
        }));
        offset
    }

    /// The same with `ColumnTap`.
    pub(super) fn add_columns(
        &mut self,
        Pass { columns, source, filter, .. }: &Pass,
        staging: Option<&Staging>,
    ) -> u64 {
        let staged_column = staging.map_or(0, |staging| staging.first_column);
        let taps = columns.all().iter().map(|tap| [source.column(tap.index) - staged_column, tap.weight as u32]);
        let mut taps: Vec<_> = taps.collect();
        if let Filter::Bilinear = filter {
            // One load then fetches both taps: the left in the low halves, the right in the high ones.
            let (left, right) = taps.split_at(columns.outputs());
            taps = left.iter().zip(right).map(|(left, right)| [0, 1].map(|n| left[n] | right[n] << 16)).collect();
        }
        self.add_words(taps.as_flattened())
    }

    /// The job that makes the deferred tables, whose windows are all of this source.
    pub(super) fn finish(&mut self, source: &Source, staging: Option<&Staging>) -> TapsJob {
        let deferred = std::mem::take(&mut self.deferred);
        let job = TapsJob {
            list_offset: self.add_words(bytemuck::cast_slice(&deferred)) as u32,
            count: deferred.len() as u32,
            is_staged: staging.is_some().into(),
            positions_offset: staging.map_or(0, |staging| self.add_words(&staging.positions)) as u32,
            staged_column: staging.map_or(0, |staging| staging.first_column),
            is_mosaic: source.mosaic_red().is_some().into(),
            red_y: source.mosaic_red().map_or(0, |[_, red_y]| red_y),
            decoded_columns: source.decoded_columns(),
            rule: source.line_rule(),
        };
        self.deferred = deferred;
        job
    }
}

/// Room for two of the larger kind of tap for each output.
fn deferred_bytes(linear: &Linear) -> usize {
    2 * linear.content as usize * size_of::<Unit>()
}
