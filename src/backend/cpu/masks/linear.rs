//! Bilinear interpolation of masks. A pixel without weight has no part in the result, even if it is NaN or infinite.

use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;
use fearless_simd::{Simd, f32x8, prelude::*};

use super::taps::AxisTaps;
use crate::backend::Lines;
use crate::backend::cpu::row::RowBuffer;
use crate::backend::cpu::vectors::load_neighbours;

const LANES: usize = 8;
/// Up to this many of a mask's columns for each output, it is quicker to blend them all than to pick them twice.
const DENSE_COLUMNS: usize = 4;

/// `result` has the part of each row that the mask covers.
#[inline(always)]
pub(super) fn interpolate<S: Simd, T: Float>(
    simd: S,
    [columns, rows]: [&AxisTaps; 2],
    mask: Lines,
    result: Vec<&mut [u8]>,
) {
    let (span, mut copies) = (columns.span(), [Vec::new(), Vec::new()]);
    let rows_of = |y: usize| [rows.indices[y], rows.indices[y] + u32::from(rows.weights[y] != 0.0)];
    let outputs = result.into_iter().map(bytemuck::cast_slice_mut::<u8, T>).enumerate();
    let bytes_read = span.end * size_of::<T>();

    // Columns cost more than rows, so they are blended while there are fewest rows.
    if rows.span().len() >= rows.seen.len() && span.len() <= DENSE_COLUMNS * columns.seen.len() {
        let (keeps_columns, halves_columns) = (columns.are_even(1, 0.0), columns.are_even(2, 0.5));
        let mut blended = vec![T::zeroed(); span.end];
        for (y, out) in outputs {
            let ([upper, lower], [first_copy, second_copy]) = (rows_of(y), &mut copies);
            let both = [mask.at_least(upper, bytes_read, first_copy), mask.at_least(lower, bytes_read, second_copy)];
            let both = both.map(|row| &bytemuck::cast_slice(row)[span.start..]);
            if keeps_columns {
                blend_rows(both, rows.weights[y], out);
            } else if halves_columns && rows.weights[y] == 0.5 {
                halve(both, out);
            } else {
                blend_rows(both, rows.weights[y], &mut blended[span.clone()]);
                T::blend_columns(simd, columns, &blended, out);
            }
        }
        return;
    }
    // The rows whose columns have been blended. Of two neighbours, one is even and one is odd.
    let mut held: [(Option<u32>, RowBuffer); 2] = Default::default();
    for (y, out) in outputs {
        for index in rows_of(y) {
            let (number, blended) = &mut held[index as usize % 2];
            if number.replace(index) != Some(index) {
                let row = bytemuck::cast_slice(mask.at_least(index, bytes_read, &mut copies[0]));
                let blended = blended.sized(columns.seen.len());
                T::blend_columns(simd, columns, row, blended);
            }
        }
        blend_rows(rows_of(y).map(|index| held[index as usize % 2].1.get::<T>()), rows.weights[y], out);
    }
}

/// The rows may be longer than `out`.
#[inline(always)]
fn blend_rows<T: Float>([upper, lower]: [&[T]; 2], weight: f32, out: &mut [T]) {
    if weight == 0.0 {
        return out.copy_from_slice(&upper[..out.len()]);
    }
    for ((out, upper), &lower) in out.iter_mut().zip(upper).zip(lower) {
        *out = upper.blend(lower, weight);
    }
}

/// Each output is the mean of the next two pixels of both rows, so nothing needs to be picked.
#[inline(always)]
fn halve<T: Float>([upper, lower]: [&[T]; 2], out: &mut [T]) {
    let quarter = T::from(0.25);
    for (out, (&[a, b], &[c, d])) in out.iter_mut().zip(upper.as_chunks().0.iter().zip(lower.as_chunks().0)) {
        *out = (a * quarter + c * quarter) + (b * quarter + d * quarter);
    }
}

#[inline(always)]
fn blend_each<T: Float>(columns: &AxisTaps, row: &[T], out: &mut [T]) {
    for ((out, &index), &weight) in out.iter_mut().zip(&columns.indices).zip(&columns.weights) {
        *out = row[index as usize].blend(row[index as usize + 1], weight);
    }
}

pub(super) trait Float: Pod + From<f32> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    #[inline(always)]
    fn blend(self, next: Self, weight: f32) -> Self {
        if weight == 0.0 { self } else { self * (Self::from(1.0) - weight.into()) + next * weight.into() }
    }

    #[inline(always)]
    fn blend_columns<S: Simd>(_: S, columns: &AxisTaps, row: &[Self], out: &mut [Self]) {
        blend_each(columns, row, out);
    }
}

impl Float for f64 {}

impl Float for f32 {
    #[inline(always)]
    fn blend_columns<S: Simd>(simd: S, columns: &AxisTaps, row: &[f32], out: &mut [f32]) {
        let Some(last) = out.len().checked_sub(LANES) else { return blend_each(columns, row, out) };
        assert!(row.len() >= columns.span().end);
        let (indices, weights) = (&columns.indices[..out.len()], &columns.weights[..out.len()]);
        let taps = indices.as_chunks().0.iter().zip(weights.as_chunks().0);
        for ((indices, weights), out) in taps.zip(out.as_chunks_mut::<LANES>().0) {
            // SAFETY: the indices only rise or only fall, so each lies in the span with the one after it.
            unsafe { blend_vector(simd, row, indices, weights) }.store_slice(out);
        }
        // The last vector overlaps the one before, which is quicker than a loop over the rest.
        let (indices, weights) = (&indices[last..].as_chunks().0[0], &weights[last..].as_chunks().0[0]);
        // SAFETY: these indices lie in the span too.
        unsafe { blend_vector(simd, row, indices, weights) }.store_slice(&mut out[last..]);
    }
}

/// # Safety
/// The row must have two floats from each index on.
#[inline(always)]
unsafe fn blend_vector<S: Simd>(simd: S, row: &[f32], indices: &[u32; LANES], weights: &[f32; LANES]) -> f32x8<S> {
    // SAFETY: that is this function's condition.
    let [left, right] = unsafe { load_neighbours(simd, row, indices) };
    let weights = f32x8::simd_from(simd, *weights);
    weights.simd_eq(0.0).select(left, left * (f32x8::splat(simd, 1.0) - weights) + right * weights)
}
