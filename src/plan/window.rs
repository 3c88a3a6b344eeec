//! Boxes that share a plan. With the usual recipes, the plans of a frame's boxes would differ in only a few numbers.

use std::ops::Range;

use super::geometry::{Geometry, Letterbox, TensorAxis};
use super::linear::Linear;
use super::pass::{Filter, Pass};
use super::taps::Taps;
use super::target::Target;

/// What a box puts in place of its shared plan's taps and content. That plan is one pass of linear interpolation.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub letterbox: Letterbox,
    /// The taps along the source's x and y axes.
    pub columns: Linear,
    pub rows: Linear,
    /// The target's columns and rows that show the image.
    pub content: [Range<usize>; 2],
}

impl Window {
    pub(super) fn new(geometry: &Geometry, shared: &Pass) -> Self {
        let is_float = matches!(shared.filter, Filter::Float { .. });
        let x = Linear::new(&geometry.x, TensorAxis::X, is_float);
        let y = Linear::new(&geometry.y, TensorAxis::Y, is_float);
        let (columns, rows) = if geometry.transposed { (y, x) } else { (x, y) };
        Self { letterbox: geometry.letterbox(), columns, rows, content: [geometry.x.shown(), geometry.y.shown()] }
    }

    /// The pass that this box would have had for itself.
    pub fn pass(&self, shared: &Pass) -> Pass {
        let [mut columns, mut rows] = [Taps::linear(self.columns), Taps::linear(self.rows)];
        if let Filter::Bilinear = shared.filter {
            columns.pad_to_pairs();
            rows.pad_to_pairs();
        }
        let [content_columns, content_rows] = self.content.clone();
        let target = Target { columns: content_columns, rows: content_rows, ..shared.target.clone() };
        Pass { columns, rows, target, filter: shared.filter.clone(), ..*shared }
    }
}
