//! Weighs a row's pixels for eight outputs at a time. One load takes two neighbouring taps of an output.

use fearless_simd::{Level, Simd, dispatch, f32x8, prelude::*, u8x32};

use crate::backend::cpu::decode::Columns;
use crate::backend::cpu::vectors::load_neighbours;
use crate::backend::prefetch::{CACHE_LINE, prefetch};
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

/// The same positions, where all lie within one vector, as they do for enlarging. A shuffle then replaces eight loads.
struct Shuffle {
    start: usize,
    bytes: [u8; 4 * LANES],
}

impl Shuffle {
    fn of(step: &PairStep) -> Option<Self> {
        let is_used = |lane: &usize| step.weights[0][*lane] != 0.0;
        let start = (0..LANES).filter(is_used).map(|lane| step.positions[lane]).min()?;
        // A lane without a tap has the position 0, and takes the first float.
        let offsets = step.positions.map(|position| position.saturating_sub(start) as usize);
        let bytes = || std::array::from_fn(|byte| (offsets[byte / 4] * 4 + byte % 4) as u8);
        offsets.iter().all(|&offset| offset < LANES).then(|| Self { start: start as usize, bytes: bytes() })
    }

    /// As [`load_neighbours`]. It may read into the plane's `room`.
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, plane: &[f32]) -> [f32x8<S>; 2] {
        let (floats, pattern) = (&plane[self.start..][..=LANES], u8x32::simd_from(simd, self.bytes));
        let left = f32x8::from_slice(simd, &floats[..LANES]).bitcast::<u8x32<S>>();
        let right = f32x8::from_slice(simd, &floats[1..]).bitcast::<u8x32<S>>();
        [left.swizzle_dyn(pattern).bitcast(), right.swizzle_dyn(pattern).bitcast()]
    }
}

pub(super) struct AlongRow {
    steps: Vec<PairStep>,
    /// One for each step, if every step can have one.
    shuffles: Option<Vec<Shuffle>>,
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
        let shuffles = steps.iter().map(Shuffle::of).collect();
        Self { steps, shuffles, ends, is_descending, floats_loaded }
    }

    /// Filters the first so many planes, and meanwhile asks for the `upcoming` bytes, so that the memory is not idle.
    pub fn run(&self, level: Level, channels: usize, planes: [&[f32]; 3], upcoming: &[u8], out: [&mut [f32]; 3]) {
        let [first, second, third] = out;
        match channels {
            1 => dispatch!(level, simd => self.weigh(simd, [planes[0]], upcoming, [first])),
            _ => dispatch!(level, simd => self.weigh(simd, planes, upcoming, [first, second, third])),
        }
    }

    #[inline(always)]
    fn weigh<S: Simd, const N: usize>(&self, simd: S, planes: [&[f32]; N], upcoming: &[u8], mut out: [&mut [f32]; N]) {
        assert!(planes.iter().all(|plane| plane.len() >= self.floats_loaded));
        let (mut start, mut asked, mut due) = (0, 0, 0);
        let bytes_per_step = upcoming.len().div_ceil(self.steps.len().max(1));
        for (group, &end) in self.ends.iter().enumerate() {
            let mut sums = [f32x8::splat(simd, 0.0); N];
            for (step, PairStep { weights, positions }) in (start..).zip(&self.steps[start..end]) {
                due += bytes_per_step;
                while asked < due {
                    prefetch(upcoming, asked);
                    asked += CACHE_LINE;
                }
                for (sum, plane) in sums.iter_mut().zip(planes) {
                    let [left, right] = match &self.shuffles {
                        Some(shuffles) => shuffles[step].load(simd, plane),
                        // SAFETY: no position is within two floats of `floats_loaded`, and every plane is that long.
                        None => unsafe { load_neighbours(simd, plane, positions) },
                    };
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
