//! Weighs a row's pixels for eight outputs at a time. One load takes two neighbouring taps of an output.

use fearless_simd::{Level, Simd, dispatch, f32x8, prelude::*};

use crate::backend::cpu::decode::Columns;
use crate::backend::cpu::vectors::load_neighbours;
use crate::plan::Taps;

const LANES: usize = 8;

/// Up to two taps of each of eight outputs. A float that is no tap has no weight, and adding its 0 changes nothing.
#[derive(Clone, Default)]
#[repr(align(32))]
struct PairStep {
    /// Of the float at each position, and of the one after it.
    weights: [[f32; LANES]; 2],
    positions: [u32; LANES],
}

pub(super) struct AlongRow {
    steps: Vec<PairStep>,
    /// For each eight outputs, where their steps end.
    ends: Vec<usize>,
    /// Whether the taps are added from right to left.
    is_descending: bool,
    /// The loads read this much of a plane.
    floats_loaded: usize,
}

impl AlongRow {
    pub fn new(taps: &Taps, columns: &Columns) -> Self {
        let last_taps = taps.nth(taps.per_output - 1);
        let is_descending = taps.nth(0).iter().zip(last_taps).any(|(first, last)| last.index < first.index);
        let groups = taps.outputs().div_ceil(LANES);
        let mut steps = Vec::<PairStep>::with_capacity(groups * taps.per_output.div_ceil(2));
        let mut ends = Vec::with_capacity(groups);
        for first_output in (0..taps.outputs()).step_by(LANES) {
            let first_step = steps.len();
            for (lane, output) in (first_output..taps.outputs()).take(LANES).enumerate() {
                let mut next_step = first_step;
                let mut remaining = taps.of(output).filter(|tap| tap.float_weight() != 0.0).peekable();
                while let Some(tap) = remaining.next() {
                    let next_index = if is_descending { tap.index.wrapping_sub(1) } else { tap.index + 1 };
                    let (left, right_weight) = match remaining.next_if(|next| next.index == next_index) {
                        Some(next) if is_descending => (next, tap.float_weight()),
                        Some(next) => (tap, next.float_weight()),
                        None => (tap, 0.0),
                    };
                    if next_step == steps.len() {
                        steps.push(PairStep::default());
                    }
                    let PairStep { weights, positions } = &mut steps[next_step];
                    positions[lane] = columns.position(output, left.index);
                    (weights[0][lane], weights[1][lane]) = (left.float_weight(), right_weight);
                    next_step += 1;
                }
            }
            ends.push(steps.len());
        }
        let floats_loaded = steps.iter().flat_map(|step| step.positions).fold(0, u32::max) as usize + 2;
        Self { steps, ends, is_descending, floats_loaded }
    }

    /// Filters the first so many planes.
    pub fn run(&self, level: Level, channels: usize, planes: [&[f32]; 3], out: [&mut [f32]; 3]) {
        let [first, second, third] = out;
        match channels {
            1 => dispatch!(level, simd => self.weigh(simd, [planes[0]], [first])),
            _ => dispatch!(level, simd => self.weigh(simd, planes, [first, second, third])),
        }
    }

    #[inline(always)]
    fn weigh<S: Simd, const N: usize>(&self, simd: S, planes: [&[f32]; N], mut out: [&mut [f32]; N]) {
        assert!(planes.iter().all(|plane| plane.len() >= self.floats_loaded));
        let mut start = 0;
        for (group, &end) in self.ends.iter().enumerate() {
            let mut sums = [f32x8::splat(simd, 0.0); N];
            for PairStep { weights, positions } in &self.steps[start..end] {
                for (sum, plane) in sums.iter_mut().zip(planes) {
                    // SAFETY: no position is within two floats of `floats_loaded`, and every plane is that long.
                    let [left, right] = unsafe { load_neighbours(simd, plane, positions) };
                    let (left, right) =
                        (left * f32x8::simd_from(simd, weights[0]), right * f32x8::simd_from(simd, weights[1]));
                    *sum = if self.is_descending { *sum + right + left } else { *sum + left + right };
                }
            }
            for (sum, out) in sums.iter().zip(&mut out) {
                sum.store_slice(&mut out[group * LANES..][..LANES]);
            }
            start = end;
        }
    }
}
