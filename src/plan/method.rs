//! Every resizing filter is here and nowhere else.
//!
//! The arithmetic follows the original's to the order of its operations, because that decides the last bit of a weight.

use super::geometry::{AxisGeometry, Geometry, TensorAxis};
use super::pass::Filter;
use super::taps::{Tap, Taps};
use crate::recipe::Interpolation;

/// The weight of a whole pixel in OpenCV's bilinear and cubic filters.
pub(crate) const BILINEAR_ONE: i32 = 1 << 11;
/// The fraction bits of Pillow's weights.
pub(crate) const CONVOLVE_BITS: u32 = 22;

/// An interpolation, as it works out for one geometry and depth.
#[derive(Clone, Copy)]
pub(super) struct Method {
    formula: Formula,
    /// Whether the result has 8-bit levels.
    is_rounded: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Formula {
    Nearest,
    NearestFloat32,
    Linear,
    PillowNearest,
    PillowBilinear,
    PillowBicubic,
    Cubic,
    /// Each source pixel counts by how much of it the output pixel covers.
    AreaShares,
    /// The mean of a block of so many whole pixels.
    AreaBlocks(u32),
    /// What OpenCV does for `area` unless both axes shrink.
    AreaLinear,
}

impl Method {
    pub fn new(interpolation: Interpolation, &Geometry { x, y, .. }: &Geometry, is_deep: bool) -> Self {
        let is_rounded = !is_deep && interpolation != Interpolation::LinearFloat;
        let scales = [x, y].map(|axis| opencv_scale(axis.length, axis.resized));
        let is_whole = |scale: &f64| (scale - scale.round()).abs() < f64::EPSILON;
        let formula = match interpolation {
            Interpolation::Nearest => Formula::Nearest,
            Interpolation::NearestFloat32 => Formula::NearestFloat32,
            Interpolation::Linear | Interpolation::LinearFloat => Formula::Linear,
            Interpolation::PillowNearest => Formula::PillowNearest,
            Interpolation::PillowBilinear => Formula::PillowBilinear,
            Interpolation::PillowBicubic => Formula::PillowBicubic,
            Interpolation::Cubic | Interpolation::Area if scales == [1.0; 2] => Formula::Nearest,
            Interpolation::Cubic => Formula::Cubic,
            Interpolation::Area if scales.iter().any(|&scale| scale < 1.0) => Formula::AreaLinear,
            // OpenCV halves in integers, with ties upwards, which is what its bilinear filter gives.
            Interpolation::Area if scales == [2.0; 2] => Formula::Linear,
            Interpolation::Area if is_rounded && scales.iter().all(is_whole) => {
                Formula::AreaBlocks((scales[0] * scales[1]).round() as u32)
            }
            Interpolation::Area => Formula::AreaShares,
        };
        Self { formula, is_rounded }
    }

    /// Whether it is one of Pillow's wide filters, which take a pass for each axis.
    pub fn is_pillow(self) -> bool {
        matches!(self.formula, Formula::PillowBilinear | Formula::PillowBicubic)
    }

    /// The filter, if its sums are floats.
    pub fn float_filter(self) -> Option<Filter> {
        let rounded = |scale: f32| Some(Filter::Float { saturate: true, rounding_scale: Some(scale) });
        match self.formula {
            formula if !self.is_rounded => {
                Some(Filter::Float { saturate: self.is_pillow() || formula == Formula::Cubic, rounding_scale: None })
            }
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
        // Pillow adds up the outputs' centres step by step, and the rounding errors decide the ties.
        let step = f64::from(axis.length) / f64::from(axis.resized);
        let summed_centers = std::iter::successors(Some(step / 2.0), |center| Some(center + step));
        // A box of a new size comes with every frame, so all the outputs share these three lists.
        let (mut taps, mut listed, mut ends) = (Vec::new(), Vec::new(), vec![0]);
        for output in (0..axis.skipped + axis.content).zip(summed_centers).skip(axis.skipped as usize) {
            self.add_taps(output, axis, name, &mut taps);
            // A pixel with no weight need not be read, nor its row uploaded.
            taps.retain(|tap| tap.weight != 0);
            for tap in &mut taps {
                tap.index = axis.origin + if axis.reversed { axis.length - 1 - tap.index } else { tap.index };
            }
            if !self.depends_on_order() {
                taps.sort_by_key(|tap| tap.index);
            }
            listed.append(&mut taps);
            ends.push(listed.len());
        }
        Taps::from_lists(ends.windows(2).map(|bounds| &listed[bounds[0]..bounds[1]]))
    }

    /// Adds the taps of one output, when `from` pixels become `to`. OpenCV treats the two axes differently.
    fn add_taps(self, (output, summed_center): (u32, f64), axis: &AxisGeometry, name: TensorAxis, taps: &mut Vec<Tap>) {
        let &AxisGeometry { length: from, resized: to, .. } = axis;
        let is_float = self.float_filter().is_some();
        let single = |index: u32| Tap::whole(index.min(from - 1), is_float);
        let float = |(index, weight): (u32, f64)| Tap { index, weight: bytemuck::cast(weight as f32) };
        let weighed = |tap| if self.is_rounded { pillow_integer(tap) } else { float(tap) };
        let last = (from - 1) as f32;
        match self.formula {
            Formula::Linear if self.is_rounded => {
                let position = center(output, from, to) as f32;
                // Columns clamp the position. Rows clamp only the index, so an edge row is truncated twice.
                let position = if name == TensorAxis::X { position.clamp(0.0, last) } else { position };
                taps.extend(opencv_pair(position.floor(), position - position.floor(), last));
            }
            Formula::AreaLinear => {
                let (before, fraction) = area_linear(output, from, to);
                let fraction = if name == TensorAxis::X && before >= from - 1 { 0.0 } else { fraction };
                if self.is_rounded {
                    taps.extend(opencv_pair(before as f32, fraction, last));
                } else {
                    taps.extend(pair(before, fraction.into(), from).map(float));
                }
            }
            // OpenCV's vector code adds the rows from the last to the first.
            Formula::Cubic if self.is_rounded => taps.extend(opencv_cubic(output, from, to).map(float).iter().rev()),
            _ if from == to => taps.push(single(output)),
            Formula::Nearest => taps.push(single((f64::from(output) * opencv_scale(from, to)) as u32)),
            Formula::NearestFloat32 => taps.push(single((output as f32 * (from as f32 / to as f32)) as u32)),
            Formula::PillowNearest => taps.push(single(summed_center as u32)),
            Formula::Linear => taps.extend(linear(output, from, to).map(float)),
            Formula::PillowBilinear => taps.extend(pillow(output, from, to, triangle, 1.0).map(weighed)),
            Formula::PillowBicubic => taps.extend(pillow(output, from, to, |x| keys(x, -0.5), 2.0).map(weighed)),
            Formula::Cubic => taps.extend(cubic(output, from, to).map(float)),
            Formula::AreaShares => area_shares(output, from, to, |share| taps.push(float(share))),
            Formula::AreaBlocks(_) => taps.extend((output * (from / to)..(output + 1) * (from / to)).map(single)),
        }
    }
}

fn opencv_scale(from: u32, to: u32) -> f64 {
    1.0 / (f64::from(to) / f64::from(from))
}

/// Where an output's centre lies among the source's pixels.
fn center(output: u32, from: u32, to: u32) -> f64 {
    (f64::from(output) + 0.5) * opencv_scale(from, to) - 0.5
}

fn opencv_integer(weight: f32) -> i32 {
    (weight * BILINEAR_ONE as f32).round_ties_even() as i32
}

fn opencv_pair(before: f32, fraction: f32, last: f32) -> [Tap; 2] {
    let tap = |index: f32, weight: f32| Tap { index: index.clamp(0.0, last) as u32, weight: opencv_integer(weight) };
    [tap(before, 1.0 - fraction), tap(before + 1.0, fraction)]
}

fn pair(before: u32, fraction: f64, from: u32) -> [(u32, f64); 2] {
    [(before.min(from - 1), 1.0 - fraction), ((before + 1).min(from - 1), fraction)]
}

fn linear(output: u32, from: u32, to: u32) -> [(u32, f64); 2] {
    let position = ((f64::from(output) + 0.5) * f64::from(from) / f64::from(to) - 0.5).clamp(0.0, (from - 1).into());
    pair(position as u32, position.fract(), from)
}

/// The pixel in which the output starts, and the weight of the next.
fn area_linear(output: u32, from: u32, to: u32) -> (u32, f32) {
    let before = (f64::from(output) * opencv_scale(from, to)) as u32;
    let overhang = (f64::from(output + 1) - f64::from(before + 1) * (f64::from(to) / f64::from(from))) as f32;
    (before, overhang.max(0.0).fract())
}

/// Gives `add` each pixel that the output covers, with its share.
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

fn cubic(output: u32, from: u32, to: u32) -> [(u32, f64); 4] {
    let position = center(output, from, to);
    [-1.0, 0.0, 1.0, 2.0].map(|offset| {
        let index = position.floor() + offset;
        (index.clamp(0.0, (from - 1).into()) as u32, keys((index - position).abs(), OPENCV_A.into()))
    })
}

fn pillow(output: u32, from: u32, to: u32, kernel: fn(f64) -> f64, support: f64) -> impl Iterator<Item = (u32, f64)> {
    let scale = f64::from(from) / f64::from(to);
    let stretch = scale.max(1.0);
    let center = (f64::from(output) + 0.5) * scale;
    let window = (center - support * stretch + 0.5) as u32..((center + support * stretch + 0.5) as u32).min(from);
    let weight = move |index: u32| kernel(((f64::from(index) - center + 0.5) * (1.0 / stretch)).abs());
    let total: f64 = window.clone().map(weight).sum();
    window.map(move |index| (index, weight(index) / total))
}

fn pillow_integer((index, weight): (u32, f64)) -> Tap {
    Tap { index, weight: (0.5_f64.copysign(weight) + weight * f64::from(1 << CONVOLVE_BITS)) as i32 }
}

fn triangle(distance: f64) -> f64 {
    (1.0 - distance).max(0.0)
}

/// Keys' cubic kernel.
fn keys(distance: f64, a: f64) -> f64 {
    match distance {
        ..1.0 => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
        ..2.0 => (((distance - 5.0) * distance + 8.0) * distance - 4.0) * a,
        _ => 0.0,
    }
}
