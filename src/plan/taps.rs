//! Which source pixels make each output pixel along one axis, and with what weights.

use std::ops::Range;

use super::geometry::Axis;
use super::method::{Method, outputs};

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

/// The same number of taps for every output. Spare ones repeat an index with no weight.
///
/// Integer taps are by ascending index, and float taps in the order in which they are added.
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

    pub fn one(self) -> i32 {
        if self == Self::Float { bytemuck::cast(1.0_f32) } else { 1 }
    }
}

impl Taps {
    pub(super) fn new(axis: &Axis, method: Method, is_tensor_x: bool) -> Self {
        let from = axis.length;
        // A box of a new size comes with every frame, so all the outputs share these three lists.
        let (mut taps, mut listed, mut ends) = (Vec::new(), Vec::new(), vec![0]);
        for output in outputs([from, axis.resized]).skip(axis.skipped as usize).take(axis.content as usize) {
            method.find_taps(output, [from, axis.resized], is_tensor_x, &mut taps);
            // A pixel with no weight need not be read, nor its row uploaded.
            taps.retain(|tap| tap.weight != 0);
            for tap in &mut taps {
                tap.index = axis.origin + if axis.reversed { from - 1 - tap.index } else { tap.index };
            }
            if !method.depends_on_order() {
                taps.sort_by_key(|tap| tap.index);
            }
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
