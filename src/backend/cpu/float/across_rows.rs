//! Adds up the rows of an output, once they have been filtered along their length.

use fearless_simd::{Level, Simd, dispatch, f32x16, prelude::*};

use crate::backend::cpu::row::{Planes, STEP};
use crate::plan::Pass;

pub(super) const ROWS_AT_ONCE: usize = 8;

/// Some of an output's rows.
pub(super) struct Round<'a> {
    /// Otherwise the sums go on from the last round's.
    pub is_first: bool,
    /// In the last round, the pass that says how the sums are rounded and clamped.
    pub finish: Option<&'a Pass>,
}

impl Round<'_> {
    /// Adds each row with its weight, to a plane of sums for each channel.
    pub fn add(&self, level: Level, rows: &[(&Planes, f32)], sums: &mut [&mut [f32]]) {
        // The usual filters have a loop of their own, which keeps the rows' addresses and weights in registers.
        match rows.len() {
            2 => dispatch!(level, simd => self.add_up_to::<_, 2>(simd, &rows[..2], sums)),
            4 => dispatch!(level, simd => self.add_up_to::<_, 4>(simd, &rows[..4], sums)),
            _ => dispatch!(level, simd => self.add_up_to::<_, ROWS_AT_ONCE>(simd, rows, sums)),
        }
    }

    #[inline(always)]
    fn add_up_to<S: Simd, const N: usize>(&self, simd: S, rows: &[(&Planes, f32)], sums: &mut [&mut [f32]]) {
        let (scale, saturates) = (self.finish.and_then(Pass::rounding_scale), self.finish.is_some_and(Pass::saturates));
        let is_first = self.is_first;
        for (channel, sums) in sums.iter_mut().enumerate() {
            let sums = sums.as_chunks_mut::<STEP>().0;
            let mut planes = [(&[][..], 0.0); N];
            for (plane, (row, weight)) in planes.iter_mut().zip(rows) {
                *plane = (&row.0[channel].get::<f32>().as_chunks::<STEP>().0[..sums.len()], *weight);
            }
            for (step, out) in sums.iter_mut().enumerate() {
                let mut halves = [f32x16::splat(simd, 0.0); 2];
                if !is_first {
                    halves = [f32x16::from_slice(simd, &out[..16]), f32x16::from_slice(simd, &out[16..])];
                }
                for &(plane, weight) in &planes[..rows.len()] {
                    halves[0] += f32x16::from_slice(simd, &plane[step][..16]) * weight;
                    halves[1] += f32x16::from_slice(simd, &plane[step][16..]) * weight;
                }
                for (mut sum, out) in halves.into_iter().zip(out.chunks_exact_mut(16)) {
                    if let Some(scale) = scale {
                        // Adding zero turns the -0 of a small negative sum into 0.
                        sum = (sum * scale).round_ties_even() + 0.0;
                    }
                    if saturates {
                        sum = sum.max(0.0).min(255.0);
                    }
                    sum.store_slice(out);
                }
            }
        }
    }
}
