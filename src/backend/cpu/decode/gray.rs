//! Turns a row grey, by OpenCV's weights.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x32, u8x64, u16x16, u16x32, u32x16};

use crate::backend::cpu::row::{Row, STEP};
use crate::backend::cpu::vectors::{dot, load_blocks, to_bytes};
use crate::plan::{GRAY_BITS, Gray};

const HALF: u32 = 1 << (GRAY_BITS - 1);

/// The length of `out` is a number of whole steps.
pub(super) fn of_bytes(level: Level, gray: &Gray, row: Row, out: &mut [u8]) {
    match row {
        Row::Packed { bytes, pixel_bytes: 3 } => {
            dispatch!(level, simd => of_packed::<_, 3>(simd, gray.integer, bytes, out))
        }
        Row::Packed { bytes, .. } => dispatch!(level, simd => of_packed::<_, 4>(simd, gray.integer, bytes, out)),
        Row::Planes(planes) => dispatch!(level, simd => of_planes(simd, gray.integer, planes, out)),
        Row::Floats(_) => unreachable!("it is an 8-bit row"),
    }
}

#[inline(always)]
fn of_packed<S: Simd, const BYTES: usize>(simd: S, [a, b, c]: [u32; 3], pixels: &[u8], out: &mut [u8]) {
    let to_words = u8x64::from_fn(simd, |byte| (byte % 16 / 4 * BYTES + byte % 4) as u8);
    let (outer_weights, middle_weight) = (u32x16::splat(simd, a | c << 16), u32x16::splat(simd, b));
    for (out, start) in out.chunks_exact_mut(STEP).zip((0..).step_by(STEP * BYTES)) {
        let pixels = &pixels[start..][..STEP * BYTES + 16];
        let mut halves = [u32x16::splat(simd, 0); 2];
        for (half, sums) in halves.iter_mut().enumerate() {
            let offsets = [0, 4 * BYTES, 8 * BYTES, 12 * BYTES];
            let words = load_blocks(simd, &pixels[half * 16 * BYTES..], offsets).swizzle_dyn_within_blocks(to_words);
            let words = words.bitcast::<u16x32<S>>();
            let sum = dot((words & 0xff).bitcast(), outer_weights) + dot((words >> 8).bitcast(), middle_weight);
            *sums = (sum + HALF) >> GRAY_BITS;
        }
        to_bytes(halves[0].relaxed_narrow(halves[1])).store_slice(out);
    }
}

/// Each lane works on two pixels. The weights are split into their two bytes, so that the sums fit sixteen bits.
#[inline(always)]
fn of_planes<S: Simd>(simd: S, weights: [u32; 3], [a, b, c]: [&[u8]; 3], out: &mut [u8]) {
    let steps = a.chunks_exact(STEP).zip(b.chunks_exact(STEP)).zip(c.chunks_exact(STEP));
    for (out, ((a, b), c)) in out.chunks_exact_mut(STEP).zip(steps) {
        let mut high = [u16x16::splat(simd, (HALF >> 8) as u16); 2];
        let mut low = [u16x16::splat(simd, 0); 2];
        for (plane, weight) in [a, b, c].into_iter().zip(weights) {
            let pairs = u8x32::from_slice(simd, plane).bitcast::<u16x16<S>>();
            for (parity, levels) in [pairs & 0xff, pairs >> 8].into_iter().enumerate() {
                high[parity] += levels * (weight >> 8) as u16;
                low[parity] += levels * (weight & 0xff) as u16;
            }
        }
        let (even, odd) = ((high[0] + (low[0] >> 8)) >> (GRAY_BITS - 8), (high[1] + (low[1] >> 8)) >> (GRAY_BITS - 8));
        (even | odd << 8).bitcast::<u8x32<S>>().store_slice(out);
    }
}

/// Leaves the grey in the first plane, which with one channel stands for all three. Adding zero turns -0 into 0.
pub(super) fn of_floats(level: Level, gray: &Gray, channels: usize, [first, second, third]: [&mut [f32]; 3]) {
    let [a, b, c] = gray.float;
    if channels == 1 {
        dispatch!(level, _ => for level in first {
            *level = *level * a + *level * b + *level * c + 0.0;
        });
    } else {
        dispatch!(level, _ => for ((first, &second), &third) in first.iter_mut().zip(&*second).zip(&*third) {
            *first = *first * a + second * b + third * c + 0.0;
        });
    }
}
