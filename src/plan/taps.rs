//! Which source pixels make each output pixel along one axis, and with what weights.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tap {
    /// A column or row of the source.
    pub index: u32,
    /// An integer, or the bits of a float32, as the pass's filter has it.
    pub weight: i32,
}

impl Tap {
    /// Takes one pixel as it is.
    pub(super) fn whole(index: u32, is_float: bool) -> Self {
        Self { index, weight: if is_float { bytemuck::cast(1.0_f32) } else { 1 } }
    }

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

impl Taps {
    /// Each list is for one output.
    pub(super) fn from_lists<'a>(lists: impl Iterator<Item = &'a [Tap]> + Clone) -> Self {
        let per_output = lists.clone().map(<[Tap]>::len).max().unwrap_or(1);
        let mut all = Vec::new();
        for n in 0..per_output {
            let nth = |taps: &[Tap]| taps.get(n).copied().unwrap_or(Tap { weight: 0, ..taps[taps.len() - 1] });
            all.extend(lists.clone().map(nth));
        }
        Self { all, per_output }
    }

    pub(super) fn identity(indices: impl IntoIterator<Item = u32>, is_float: bool) -> Self {
        Self { all: indices.into_iter().map(|index| Tap::whole(index, is_float)).collect(), per_output: 1 }
    }

    pub fn outputs(&self) -> usize {
        self.all.len() / self.per_output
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

    pub fn indices(&self) -> impl Iterator<Item = u32> + '_ {
        self.all.iter().map(|tap| tap.index)
    }

    /// The smallest range that holds every index.
    pub fn span(&self) -> Range<u32> {
        self.indices().min().unwrap_or(0)..self.indices().max().map_or(0, |last| last + 1)
    }

    /// Makes this the table for a source that has only the indices with taps, and returns those.
    pub fn close_gaps(&mut self) -> Vec<u32> {
        let mut indices: Vec<u32> = self.indices().collect();
        indices.sort_unstable();
        indices.dedup();
        for tap in &mut self.all {
            tap.index = indices.partition_point(|&index| index < tap.index) as u32;
        }
        indices
    }

    /// Gives a table of single taps a second, empty one.
    pub(super) fn pad_to_pairs(&mut self) {
        if self.per_output == 1 {
            self.all.extend(self.all.clone().into_iter().map(|tap| Tap { weight: 0, ..tap }));
            self.per_output = 2;
        }
    }
}
