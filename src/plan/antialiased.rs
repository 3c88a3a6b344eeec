//! The taps of the filters that widen as they shrink: Pillow's, and PyTorch's, which round the same weights otherwise. Each
//! loop makes one tap of every output, so that it becomes vector code.

use fearless_simd::{Level, dispatch};

use super::geometry::AxisGeometry;
use super::taps::{Tap, Taps};

/// The fraction bits of an integer weight. Pillow uses them all.
pub(crate) const CONVOLVE_BITS: u32 = 22;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kernel {
    Triangle,
    Cubic,
}

/// Whose filter it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Library {
    Pillow,
    Torch,
}

pub(super) fn floats(axis: &AxisGeometry, kernel: Kernel) -> Taps {
    taps(
        axis,
        kernel,
        #[inline(always)]
        |weight| (weight as f32).to_bits() as i32,
    )
}

pub(super) fn integers(axis: &AxisGeometry, kernel: Kernel, library: Library) -> Taps {
    let bits = if library == Library::Torch { torch_bits(axis, kernel) } else { CONVOLVE_BITS };
    let one = f64::from(1 << bits);
    taps(
        axis,
        kernel,
        #[inline(always)]
        |weight| truncated(0.5_f64.copysign(weight) + weight * one) << (CONVOLVE_BITS - bits),
    )
}

/// PyTorch keeps as many fraction bits as leave the greatest weight within 16 bits. Outputs that are cropped away count.
fn torch_bits(axis: &AxisGeometry, kernel: Kernel) -> u32 {
    // Whole units of 2^-30 decide the comparison below, and every weight is under 2.
    let in_units = taps(
        &AxisGeometry { skipped: 0, content: axis.resized, ..*axis },
        kernel,
        #[inline(always)]
        |weight| truncated(weight * f64::from(1 << 30)),
    );
    let greatest = in_units.all().iter().fold(0, |greatest, tap| tap.weight.max(greatest));
    let fits = |bits: &u32| 0.5 + f64::from(greatest) / f64::from(1 << (30 - bits)) < f64::from(1 << 15);
    (1..=CONVOLVE_BITS).take_while(fits).last().unwrap_or(0)
}

/// `encode` makes a tap's weight of the exact one.
fn taps(axis: &AxisGeometry, kernel: Kernel, encode: impl Fn(f64) -> i32) -> Taps {
    match kernel {
        Kernel::Triangle => dispatch!(Level::new(), _ => weigh(axis, 1.0, triangle, encode)),
        Kernel::Cubic => {
            dispatch!(Level::new(), _ => weigh(axis, 2.0, #[inline(always)] |distance| keys(distance, -0.5), encode))
        }
    }
}

#[inline(always)]
fn weigh(axis: &AxisGeometry, support: f64, kernel: impl Fn(f64) -> f64, encode: impl Fn(f64) -> i32) -> Taps {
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
            let bits = encode(weight);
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
