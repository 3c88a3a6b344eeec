//! The taps of Pillow's wide filters. Each loop makes one tap of every output, so that it becomes vector code.

use fearless_simd::{Level, dispatch};

use super::geometry::AxisGeometry;
use super::taps::{Tap, Taps};

/// The fraction bits of Pillow's weights.
pub(crate) const CONVOLVE_BITS: u32 = 22;

/// Integer weights if `is_rounded`, and otherwise floats.
pub(super) fn bilinear(axis: &AxisGeometry, is_rounded: bool) -> Taps {
    dispatch!(Level::new(), _ => taps(axis, is_rounded, 1.0, triangle))
}

pub(super) fn bicubic(axis: &AxisGeometry, is_rounded: bool) -> Taps {
    dispatch!(Level::new(), _ => taps(axis, is_rounded, 2.0, #[inline(always)] |distance| keys(distance, -0.5)))
}

#[inline(always)]
fn taps(axis: &AxisGeometry, is_rounded: bool, support: f64, kernel: impl Fn(f64) -> f64) -> Taps {
    let &AxisGeometry { origin, length, resized, skipped, content, reversed, .. } = axis;
    let (outputs, scale) = (content as usize, f64::from(length) / f64::from(resized));
    let stretch = scale.max(1.0);
    let (reach, shrink) = (support * stretch, 1.0 / stretch);

    // Each output reads the pixels from its start up to its end.
    let (mut centers, mut starts, mut ends) = (vec![0.0; outputs], vec![0; outputs], vec![0; outputs]);
    for (output, ((center, start), end)) in centers.iter_mut().zip(&mut starts).zip(&mut ends).enumerate() {
        *center = (f64::from(skipped as i32 + output as i32) + 0.5) * scale;
        *start = truncated(*center - reach + 0.5).max(0);
        *end = truncated(*center + reach + 0.5).min(length as i32);
    }
    let windows = || centers.iter().zip(&starts).zip(&ends).map(|((&center, &start), &end)| (center, start, end));
    let per_output = windows().fold(1, |most, (_, start, end)| (end - start).max(most));

    let mut totals = vec![0.0; outputs];
    for n in 0..per_output {
        for (total, (center, start, end)) in totals.iter_mut().zip(windows()) {
            let share = kernel(((f64::from(start + n) - center + 0.5) * shrink).abs());
            *total += if start + n < end { share } else { 0.0 };
        }
    }

    let mut table = vec![Tap { index: 0, weight: 0 }; per_output as usize * outputs];
    for (n, taps) in (0..).zip(table.chunks_exact_mut(outputs)) {
        for ((tap, &total), (center, start, end)) in taps.iter_mut().zip(&totals).zip(windows()) {
            // The taps are by ascending index in the source, and the spare ones repeat the last.
            let index = if reversed { (end - 1 - n).max(start) } else { (start + n).min(end - 1) };
            let weight = kernel(((f64::from(index) - center + 0.5) * shrink).abs()) / total;
            let integer = truncated(0.5_f64.copysign(weight) + weight * f64::from(1 << CONVOLVE_BITS));
            let bits = if is_rounded { integer } else { (weight as f32).to_bits() as i32 };
            tap.index = origin + if reversed { length as i32 - 1 - index } else { index } as u32;
            tap.weight = if start + n < end { bits } else { 0 };
        }
    }
    Taps::new(table, per_output as usize).trimmed()
}

/// A cast would check its range, which keeps a loop from becoming vector code. The integer is left in the sum's low bits.
#[inline(always)]
fn truncated(value: f64) -> i32 {
    (value.trunc() + (3_u64 << 51) as f64).to_bits() as i32
}

#[inline(always)]
fn triangle(distance: f64) -> f64 {
    if distance < 1.0 { 1.0 - distance } else { 0.0 }
}

/// Keys' cubic kernel.
#[inline(always)]
pub(super) fn keys(distance: f64, a: f64) -> f64 {
    match distance {
        ..1.0 => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
        ..2.0 => (((distance - 5.0) * distance + 8.0) * distance - 4.0) * a,
        _ => 0.0,
    }
}
