//! Every resizing filter's weights are decided here, and in `linear.rs` and `antialiased.rs` for those that are used most.
//!
//! The arithmetic follows the original's to the order of its operations, because that decides the last bit of a weight.

use fearless_simd::{Level, dispatch};

use super::antialiased::{self, Kernel, Library, keys};
use super::geometry::{AxisGeometry, Geometry, TensorAxis};
use super::linear::{BILINEAR_ONE, Linear, opencv_integer, opencv_scale};
use super::pass::Filter;
use super::taps::{Tap, Taps};
use crate::recipe::Interpolation;

/// An interpolation, as it works out for one geometry and depth.
#[derive(Clone, Copy)]
pub(super) struct Method {
    formula: Formula,
    /// Whether the result has 8-bit levels.
    is_rounded: bool,
    /// Whether a result that is not rounded is kept within 0..255.
    is_clipped: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Formula {
    Nearest,
    NearestFloat32,
    /// PyTorch has one kernel for small outputs and one for the others, and they round differently.
    NearestExact {
        is_small: bool,
    },
    Linear,
    PillowNearest,
    Antialiased(Kernel, Library),
    Cubic,
    /// Each source pixel counts by how much of it the output pixel covers.
    AreaShares,
    /// The mean of a block of so many whole pixels.
    AreaBlocks(u32),
    /// What OpenCV does for `area` unless both axes shrink.
    AreaLinear,
    /// The mean of every pixel that the output touches.
    AreaTouched,
}

impl Method {
    pub fn new(interpolation: Interpolation, &Geometry { x, y, .. }: &Geometry, is_deep: bool) -> Self {
        let is_rounded = !is_deep && interpolation.rounds();
        let scales = [x, y].map(|axis| opencv_scale(axis.length, axis.resized));
        let is_whole = |scale: &f64| (scale - scale.round()).abs() < f64::EPSILON;
        let formula = match interpolation {
            Interpolation::Nearest => Formula::Nearest,
            Interpolation::NearestFloat32 => Formula::NearestFloat32,
            Interpolation::Linear | Interpolation::LinearFloat => Formula::Linear,
            Interpolation::PillowNearest => Formula::PillowNearest,
            Interpolation::NearestExact => Formula::NearestExact { is_small: x.resized + y.resized <= 128 },
            Interpolation::PillowBilinear => Formula::Antialiased(Kernel::Triangle, Library::Pillow),
            Interpolation::PillowBicubic => Formula::Antialiased(Kernel::Cubic, Library::Pillow),
            Interpolation::TorchBilinear | Interpolation::TorchBilinearFloat => {
                Formula::Antialiased(Kernel::Triangle, Library::Torch)
            }
            Interpolation::TorchBicubic | Interpolation::TorchBicubicFloat => {
                Formula::Antialiased(Kernel::Cubic, Library::Torch)
            }
            Interpolation::TorchArea => Formula::AreaTouched,
            Interpolation::Cubic | Interpolation::Area if scales == [1.0; 2] => Formula::Nearest,
            Interpolation::Cubic | Interpolation::CubicFloat => Formula::Cubic,
            Interpolation::Area if scales.iter().any(|&scale| scale < 1.0) => Formula::AreaLinear,
            // OpenCV halves in integers, with ties upwards, which is what its bilinear filter gives.
            Interpolation::Area if scales == [2.0; 2] => Formula::Linear,
            Interpolation::Area if is_rounded && scales.iter().all(is_whole) => {
                Formula::AreaBlocks((scales[0] * scales[1]).round() as u32)
            }
            Interpolation::Area => Formula::AreaShares,
        };
        let is_clipped = interpolation.rounds() && matches!(formula, Formula::Antialiased(..) | Formula::Cubic);
        Self { formula, is_rounded, is_clipped }
    }

    /// Whether it is one of the wide filters, which take a pass for each axis.
    pub fn is_antialiased(self) -> bool {
        matches!(self.formula, Formula::Antialiased(..))
    }

    /// The axis that such a filter starts with.
    pub fn first_axis(self, &Geometry { x, y, .. }: &Geometry) -> TensorAxis {
        // Pillow 13 starts with the vertical pass when that removes far more than the other would.
        let [removed_columns, removed_rows] = [x, y].map(|axis| i64::from(axis.length) - i64::from(axis.resized));
        let is_pillow = matches!(self.formula, Formula::Antialiased(_, Library::Pillow));
        if is_pillow && removed_rows > 0 && removed_rows > 2 * removed_columns { TensorAxis::Y } else { TensorAxis::X }
    }

    /// The filter, if its sums are floats.
    pub fn float_filter(self) -> Option<Filter> {
        let rounded = |scale: f32| Some(Filter::Float { saturate: true, rounding_scale: Some(scale) });
        match self.formula {
            _ if !self.is_rounded => Some(Filter::Float { saturate: self.is_clipped, rounding_scale: None }),
            Formula::Cubic => rounded(1.0 / (BILINEAR_ONE * BILINEAR_ONE) as f32),
            Formula::AreaShares => rounded(1.0),
            Formula::AreaBlocks(pixels) => rounded(1.0 / pixels as f32),
            _ => None,
        }
    }

    /// Whether float sums are rounded to 8 bits, so that the order of the axes and the taps decides the result.
    pub fn depends_on_order(self) -> bool {
        self.is_rounded && self.float_filter().is_some()
    }

    /// The table for one of the tensor's axes, with the crop and the flip in its indices.
    pub fn taps(self, axis: &AxisGeometry, name: TensorAxis) -> Taps {
        match self.formula {
            Formula::Linear => return Taps::linear(Linear::new(axis, name, !self.is_rounded)),
            Formula::Antialiased(kernel, library) if axis.is_resized() && self.is_rounded => {
                return antialiased::integers(axis, kernel, library);
            }
            Formula::Antialiased(kernel, _) if axis.is_resized() => return antialiased::floats(axis, kernel),
            _ => {}
        }
        // The baseline of x86-64 has no instruction that rounds.
        let (taps, ends) = dispatch!(Level::new(), _ => self.list_taps(axis, name));
        Taps::from_lists(ends.windows(2).map(|bounds| &taps[bounds[0]..bounds[1]]))
    }

    /// The taps of one output after another, and the bounds between them.
    #[inline(always)]
    fn list_taps(self, axis: &AxisGeometry, name: TensorAxis) -> (Vec<Tap>, Vec<usize>) {
        // Pillow adds up the outputs' centres step by step, and the rounding errors decide the ties.
        let step = f64::from(axis.length) / f64::from(axis.resized);
        let summed_centers = std::iter::successors(Some(step / 2.0), |center| Some(center + step));
        let mut taps = Vec::with_capacity(4 * axis.length.max(axis.content) as usize);
        let mut ends = Vec::with_capacity(axis.content as usize + 1);
        ends.push(0);
        for output in (0..axis.skipped + axis.content).zip(summed_centers).skip(axis.skipped as usize) {
            let start = taps.len();
            self.give_taps(output, axis, name, |Tap { index, weight }| {
                // A pixel with no weight need not be read, nor its row uploaded.
                if weight != 0 {
                    let index = axis.origin + if axis.reversed { axis.length - 1 - index } else { index };
                    taps.push(Tap { index, weight });
                }
            });
            if axis.reversed && !self.depends_on_order() {
                taps[start..].sort_by_key(|tap| tap.index);
            }
            ends.push(taps.len());
        }
        (taps, ends)
    }

    /// Gives `add` the taps of one output, when `from` pixels become `to`.
    #[inline(always)]
    fn give_taps(
        self,
        (output, summed_center): (u32, f64),
        axis: &AxisGeometry,
        name: TensorAxis,
        mut add: impl FnMut(Tap),
    ) {
        let &AxisGeometry { length: from, resized: to, .. } = axis;
        let is_float = self.float_filter().is_some();
        let single = |index: u32| Tap::whole(index.min(from - 1), is_float);
        let float = |(index, weight): (u32, f64)| Tap { index, weight: bytemuck::cast(weight as f32) };
        match self.formula {
            Formula::AreaLinear => {
                let (before, fraction) = area_linear(output, from, to);
                // OpenCV treats the two axes differently.
                let fraction = if name == TensorAxis::X && before >= from - 1 { 0.0 } else { fraction };
                let weights = [1.0 - f64::from(fraction), fraction.into()];
                for (index, weight) in (before..).map(|index| index.min(from - 1)).zip(weights) {
                    let integer = Tap { index, weight: opencv_integer(weight as f32) };
                    add(if self.is_rounded { integer } else { float((index, weight)) });
                }
            }
            // OpenCV's vector code adds the rows from the last to the first.
            Formula::Cubic if self.is_rounded => {
                opencv_cubic(output, from, to).into_iter().rev().map(float).for_each(add)
            }
            _ if from == to => add(single(output)),
            Formula::Nearest => add(single((f64::from(output) * opencv_scale(from, to)) as u32)),
            Formula::NearestFloat32 => add(single((output as f32 * (from as f32 / to as f32)) as u32)),
            Formula::PillowNearest => add(single(summed_center as u32)),
            Formula::NearestExact { is_small } => {
                let (center, scale) = (output as f32 + 0.5, from as f32 / to as f32);
                add(single(if is_small { center * scale } else { center.mul_add(scale, -0.5) + 0.5 } as u32));
            }
            Formula::Linear | Formula::Antialiased(..) => unreachable!("these need no lists"),
            Formula::AreaTouched => {
                let [output, from, to] = [output, from, to].map(u64::from);
                let touched = (output * from / to) as u32..((output + 1) * from).div_ceil(to) as u32;
                let share = 1.0 / touched.len() as f64;
                touched.for_each(|index| add(float((index, share))));
            }
            Formula::Cubic => cubic(output, from, to).into_iter().map(float).for_each(add),
            Formula::AreaShares => area_shares(output, from, to, |share| add(float(share))),
            Formula::AreaBlocks(_) => (output * (from / to)..(output + 1) * (from / to)).map(single).for_each(add),
        }
    }
}

/// Where an output's centre lies among the source's pixels.
#[inline(always)]
fn center(output: u32, from: u32, to: u32) -> f64 {
    (f64::from(output) + 0.5) * opencv_scale(from, to) - 0.5
}

/// The pixel in which the output starts, and the weight of the next.
#[inline(always)]
fn area_linear(output: u32, from: u32, to: u32) -> (u32, f32) {
    let before = (f64::from(output) * opencv_scale(from, to)) as u32;
    let overhang = (f64::from(output + 1) - f64::from(before + 1) * (f64::from(to) / f64::from(from))) as f32;
    (before, overhang.max(0.0).fract())
}

/// Gives `add` each pixel that the output covers, with its share.
#[inline(always)]
fn area_shares(output: u32, from: u32, to: u32, mut add: impl FnMut((u32, f64))) {
    /// OpenCV leaves out a smaller part of a pixel.
    const NEGLIGIBLE: f64 = 1e-3;
    let scale = opencv_scale(from, to);
    let start = f64::from(output) * scale;
    let end = start + scale;
    let length = scale.min(f64::from(from) - start);
    let last = (end as u32).min(from - 1);
    let first_whole = (start.ceil() as u32).min(last);
    let (head, tail) = (f64::from(first_whole) - start, end - f64::from(last));
    if head > NEGLIGIBLE {
        add((first_whole - 1, head / length));
    }
    (first_whole..last).for_each(|index| add((index, 1.0 / length)));
    if tail > NEGLIGIBLE {
        add((last, tail.min(1.0).min(length) / length));
    }
}

/// The sharpness of OpenCV's cubic filter.
const OPENCV_A: f32 = -0.75;

/// The weights are whole numbers, of which [`BILINEAR_ONE`] is a pixel.
#[inline(always)]
fn opencv_cubic(output: u32, from: u32, to: u32) -> [(u32, f64); 4] {
    let position = center(output, from, to) as f32;
    let (a, fraction) = (OPENCV_A, position - position.floor());
    let near = |x: f32| ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0;
    let far = |x: f32| ((a * x - 5.0 * a) * x + 8.0 * a) * x - 4.0 * a;
    let [first, second, third] = [far(fraction + 1.0), near(fraction), near(1.0 - fraction)];
    let weights = [first, second, third, 1.0 - first - second - third];
    let index = |n: usize| (position.floor() + n as f32 - 1.0).clamp(0.0, (from - 1) as f32) as u32;
    std::array::from_fn(|n| (index(n), opencv_integer(weights[n]).into()))
}

#[inline(always)]
fn cubic(output: u32, from: u32, to: u32) -> [(u32, f64); 4] {
    let position = center(output, from, to);
    [-1.0, 0.0, 1.0, 2.0].map(|offset| {
        let index = position.floor() + offset;
        (index.clamp(0.0, (from - 1).into()) as u32, keys((index - position).abs(), OPENCV_A.into()))
    })
}
