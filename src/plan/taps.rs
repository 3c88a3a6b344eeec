//! Which source pixels make each output pixel along one axis, and with what weights.
//!
//! Every resizing filter is here and nowhere else. The arithmetic follows the original's to the
//! order of its operations, because that decides the last bit of a weight.

use std::ops::Range;

use super::geometry::Axis;
use crate::recipe::Interpolation;

/// The weight of a whole pixel in OpenCV's bilinear filter.
pub(crate) const BILINEAR_ONE: i32 = 1 << 11;
/// The fraction bits of Pillow's weights.
pub(crate) const CONVOLVE_BITS: u32 = 22;

#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Tap {
    /// A column or row of the source.
    pub index: u32,
    /// An integer, or the bits of a float32, as the pass's filter has it.
    pub weight: i32,
}

impl Tap {
    pub fn float_weight(self) -> f32 {
        bytemuck::cast(self.weight)
    }
}

/// The same number of taps for every output, by ascending index. Spare ones repeat an index with no weight.
#[derive(Clone, Debug)]
pub(crate) struct Taps {
    /// Every output's first tap, then every output's second: neighbours load neighbouring entries.
    pub all: Vec<Tap>,
    pub per_output: usize,
}

/// How the weights of a table are written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Weights {
    Integer,
    Float,
}

impl Weights {
    pub fn new(is_float: bool) -> Self {
        if is_float { Self::Float } else { Self::Integer }
    }

    fn one(self) -> i32 {
        if self == Self::Float { bytemuck::cast(1.0_f32) } else { 1 }
    }
}

impl Taps {
    /// The table for `axis`. `is_tensor_x` matters only to OpenCV, which treats the two axes' ends differently.
    pub(super) fn new(axis: &Axis, interpolation: Interpolation, weights: Weights, is_tensor_x: bool) -> Self {
        let (from, to) = (axis.length, axis.resized);
        let float = |(index, weight): (u32, f64)| Tap { index, weight: bytemuck::cast(weight as f32) };
        let find_taps = |output: u32, taps: &mut Vec<Tap>| {
            let single = |index: u32| Tap { index: index.min(from - 1), weight: weights.one() };
            let weighed = |tap| if weights == Weights::Float { float(tap) } else { pillow_integer(tap) };
            match interpolation {
                Interpolation::Linear if weights == Weights::Integer => {
                    taps.extend(opencv_linear(output, from, to, is_tensor_x));
                }
                _ if from == to => taps.push(single(output)),
                Interpolation::Linear | Interpolation::LinearFloat => taps.extend(linear(output, from, to).map(float)),
                Interpolation::Nearest => taps.push(single((f64::from(output) * opencv_scale(from, to)) as u32)),
                Interpolation::NearestFloat32 => taps.push(single((output as f32 * (from as f32 / to as f32)) as u32)),
                Interpolation::PillowBilinear => taps.extend(pillow(output, from, to, triangle, 1.0).map(weighed)),
                Interpolation::PillowBicubic => taps.extend(pillow(output, from, to, cubic, 2.0).map(weighed)),
            }
        };
        // A box of a new size comes with every frame, so all the outputs share these three lists.
        let (mut taps, mut listed, mut ends) = (Vec::new(), Vec::new(), vec![0]);
        for output in axis.skipped..axis.skipped + axis.content {
            find_taps(output, &mut taps);
            // A pixel with no weight need not be read, nor its row uploaded.
            taps.retain(|tap| tap.weight != 0);
            for tap in &mut taps {
                tap.index = axis.origin + if axis.reversed { from - 1 - tap.index } else { tap.index };
            }
            taps.sort_by_key(|tap| tap.index);
            listed.append(&mut taps);
            ends.push(listed.len());
        }
        Self::from_lists(ends.windows(2).map(|bounds| &listed[bounds[0]..bounds[1]]))
    }

    fn from_lists<'a>(lists: impl Iterator<Item = &'a [Tap]> + Clone) -> Self {
        let per_output = lists.clone().map(<[Tap]>::len).max().unwrap_or(1);
        let nth = |taps: &[Tap], n: usize| taps.get(n).copied().unwrap_or(Tap { weight: 0, ..taps[taps.len() - 1] });
        Self { all: (0..per_output).flat_map(|n| lists.clone().map(move |taps| nth(taps, n))).collect(), per_output }
    }

    /// Takes each of `indices` as it is.
    pub(super) fn identity(indices: impl IntoIterator<Item = u32>, weights: Weights) -> Self {
        Self { all: indices.into_iter().map(|index| Tap { index, weight: weights.one() }).collect(), per_output: 1 }
    }

    pub fn outputs(&self) -> usize {
        self.all.len() / self.per_output
    }

    /// Whether integer taps only pick pixels. Beside such an axis, the other has all the fraction bits.
    pub fn is_unweighted(&self) -> bool {
        self.all.iter().all(|tap| tap.weight == 1)
    }

    /// Every output's `n`th tap.
    pub fn nth(&self, n: usize) -> &[Tap] {
        &self.all[n * self.outputs()..][..self.outputs()]
    }

    /// The index of the `n`th tap of the output after this one, or of the last.
    pub fn upcoming(&self, n: usize, output: usize) -> u32 {
        self.nth(n)[(output + 1).min(self.outputs() - 1)].index
    }

    /// One output's taps.
    pub fn of(&self, output: usize) -> impl Iterator<Item = Tap> + '_ {
        self.all.iter().copied().skip(output).step_by(self.outputs())
    }

    /// The smallest range that holds every index.
    pub fn span(&self) -> Range<u32> {
        let indices = || self.all.iter().map(|tap| tap.index);
        indices().min().unwrap_or(0)..indices().max().map_or(0, |last| last + 1)
    }

    /// Makes this the table for a source that has only the indices with taps, and returns those.
    pub(super) fn close_gaps(&mut self) -> Vec<u32> {
        let mut indices: Vec<u32> = self.all.iter().map(|tap| tap.index).collect();
        indices.sort_unstable();
        indices.dedup();
        for tap in &mut self.all {
            tap.index = indices.partition_point(|&index| index < tap.index) as u32;
        }
        indices
    }

    /// The table for a source that starts at `origin`.
    pub(super) fn relative_to(mut self, origin: u32) -> Self {
        self.all.iter_mut().for_each(|tap| tap.index -= origin);
        self
    }

    /// Gives a table of single taps a second, empty one.
    pub(super) fn into_pairs(mut self) -> Self {
        if self.per_output == 1 {
            self.all.extend(self.all.clone().into_iter().map(|tap| Tap { weight: 0, ..tap }));
            self.per_output = 2;
        }
        self
    }
}

fn opencv_scale(from: u32, to: u32) -> f64 {
    1.0 / (f64::from(to) / f64::from(from))
}

fn opencv_linear(output: u32, from: u32, to: u32, is_tensor_x: bool) -> [Tap; 2] {
    let last = (from - 1) as f32;
    let position = ((f64::from(output) + 0.5) * opencv_scale(from, to) - 0.5) as f32;
    // Columns clamp the position. Rows clamp only the index, so an edge row is weighed, and truncated, twice.
    let position = if is_tensor_x { position.clamp(0.0, last) } else { position };
    let (before, fraction) = (position.floor(), position - position.floor());
    let tap = |index: f32, weight: f32| Tap {
        index: index.clamp(0.0, last) as u32,
        weight: (weight * BILINEAR_ONE as f32).round_ties_even() as i32,
    };
    [tap(before, 1.0 - fraction), tap(before + 1.0, fraction)]
}

fn linear(output: u32, from: u32, to: u32) -> [(u32, f64); 2] {
    let position = ((f64::from(output) + 0.5) * f64::from(from) / f64::from(to) - 0.5).clamp(0.0, (from - 1).into());
    let before = position as u32;
    [(before, 1.0 - position.fract()), ((before + 1).min(from - 1), position.fract())]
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

/// Keys' cubic with a = -0.5.
fn cubic(distance: f64) -> f64 {
    match distance {
        ..1.0 => (1.5 * distance - 2.5) * distance * distance + 1.0,
        ..2.0 => (((distance - 5.0) * distance + 8.0) * distance - 4.0) * -0.5,
        _ => 0.0,
    }
}
