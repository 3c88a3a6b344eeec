//! The taps of linear interpolation, the usual filter. Each output's follow from a few numbers, so a GPU can make the
//! tables of many boxes for itself. `kernels/taps.cu` does the same operations.

use std::ops::Range;

use super::geometry::{AxisGeometry, TensorAxis};

/// The weight of a whole pixel in OpenCV's bilinear and cubic filters.
pub(crate) const BILINEAR_ONE: i32 = 1 << 11;

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Linear {
    scale: f64,
    /// The fields of [`AxisGeometry`] with these names.
    origin: u32,
    length: u32,
    resized: u32,
    skipped: u32,
    pub content: u32,
    reversed: u32,
    /// OpenCV clamps a column's position. It clamps only the index of a row, so an edge row is truncated twice.
    clamps_position: u32,
    /// Whether the weights are the bits of floats. Otherwise they are OpenCV's integers.
    is_float: u32,
}

impl Linear {
    pub(super) fn new(axis: &AxisGeometry, name: TensorAxis, is_float: bool) -> Self {
        let &AxisGeometry { origin, length, resized, skipped, content, reversed, .. } = axis;
        Self {
            scale: opencv_scale(length, resized),
            origin,
            length,
            resized,
            skipped,
            content,
            reversed: reversed.into(),
            clamps_position: (name == TensorAxis::X).into(),
            is_float: is_float.into(),
        }
    }

    /// It holds every index.
    pub fn span(&self) -> Range<u32> {
        self.origin..self.origin + self.length
    }

    /// An output's two indices and weights, in ascending order. A tap with no weight comes second, and repeats the index.
    #[inline(always)]
    pub(super) fn pair(self, output: i32) -> [(u32, i32); 2] {
        let center = f64::from(self.skipped as i32 + output) + 0.5;
        let last = self.length as i32 - 1;
        let (before, weights) = if self.is_float == 1 {
            let position = clamped(center * f64::from(self.length) / f64::from(self.resized) - 0.5, 0.0, last.into());
            let fraction = position - position.floor();
            (position.floor() as f32, [((1.0 - fraction) as f32).to_bits() as i32, (fraction as f32).to_bits() as i32])
        } else {
            let position = (center * self.scale - 0.5) as f32;
            let position = if self.clamps_position == 1 { clamped(position, 0.0, last as f32) } else { position };
            let fraction = position - position.floor();
            (position.floor(), [opencv_integer(1.0 - fraction), opencv_integer(fraction)])
        };
        let index = |n: i32| {
            let index = clamped(rounded(before) + n, 0, last);
            self.origin + if self.reversed == 1 { last - index } else { index } as u32
        };
        let (near, far) = ((index(0), weights[0]), (index(1), weights[1]));
        let is_far_first = near.1 == 0 || (self.reversed == 1 && far.1 != 0);
        let (first, second) = if is_far_first { (far, near) } else { (near, far) };
        [first, (if second.1 == 0 { first.0 } else { second.0 }, second.1)]
    }
}

/// Unlike the standard library's, these two have no checks that keep a loop from becoming vector code.
#[inline(always)]
fn clamped<T: PartialOrd>(value: T, low: T, high: T) -> T {
    let value = if value > low { value } else { low };
    if value < high { value } else { high }
}

/// The nearest integer to a small float, with ties to even. It is left in the low bits of the sum.
#[inline(always)]
fn rounded(value: f32) -> i32 {
    const ROUNDER: f32 = 12_582_912.0;
    (value + ROUNDER).to_bits() as i32 - ROUNDER.to_bits() as i32
}

#[inline(always)]
pub(super) fn opencv_scale(from: u32, to: u32) -> f64 {
    1.0 / (f64::from(to) / f64::from(from))
}

#[inline(always)]
pub(super) fn opencv_integer(weight: f32) -> i32 {
    rounded(weight * BILINEAR_ONE as f32)
}
