//! Which source pixels make each output pixel along one axis, and with what weights.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::linear::Linear;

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
    table: Vec<Tap>,
    pub per_output: usize,
    outputs: usize,
}

impl Taps {
    pub(super) fn new(table: Vec<Tap>, per_output: usize) -> Self {
        Self { outputs: table.len() / per_output, table, per_output }
    }

    /// Each list is for one output.
    pub(super) fn from_lists<'a>(lists: impl ExactSizeIterator<Item = &'a [Tap]> + Clone) -> Self {
        let per_output = lists.clone().map(<[Tap]>::len).max().unwrap_or(1);
        let mut table = Vec::with_capacity(per_output * lists.len());
        for n in 0..per_output {
            let nth = |taps: &[Tap]| taps.get(n).copied().unwrap_or(Tap { weight: 0, ..taps[taps.len() - 1] });
            table.extend(lists.clone().map(nth));
        }
        Self::new(table, per_output)
    }

    pub(super) fn identity(indices: impl IntoIterator<Item = u32>, is_float: bool) -> Self {
        Self::new(indices.into_iter().map(|index| Tap::whole(index, is_float)).collect(), 1)
    }

    pub fn linear(linear: Linear) -> Self {
        let mut table = vec![Tap { index: 0, weight: 0 }; 2 * linear.content as usize];
        let (firsts, seconds) = table.split_at_mut(linear.content as usize);
        // The baseline of x86-64 has no instruction that rounds.
        dispatch!(Level::new(), _ => for (output, (first, second)) in firsts.iter_mut().zip(seconds).enumerate() {
            [(first.index, first.weight), (second.index, second.weight)] = linear.pair(output as i32);
        });
        Self::new(table, 2).trimmed()
    }

    /// Without the last taps, where no output has a weight for them.
    pub(super) fn trimmed(mut self) -> Self {
        while self.per_output > 1 && self.nth(self.per_output - 1).iter().all(|tap| tap.weight == 0) {
            self.per_output -= 1;
        }
        self.table.truncate(self.per_output * self.outputs);
        self
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// Every output's first tap, then every output's second: neighbours load neighbouring entries.
    #[inline]
    pub fn all(&self) -> &[Tap] {
        &self.table
    }

    /// Every output's `n`th tap.
    #[inline]
    pub fn nth(&self, n: usize) -> &[Tap] {
        &self.all()[n * self.outputs..][..self.outputs]
    }

    /// The index of the `n`th tap of the output after this one, or of the last.
    #[inline]
    pub fn upcoming(&self, n: usize, output: usize) -> u32 {
        self.nth(n)[(output + 1).min(self.outputs - 1)].index
    }

    /// The most indices that one output's taps reach over.
    pub fn widest_span(&self) -> usize {
        let ends = self.nth(0).iter().zip(self.nth(self.per_output - 1));
        ends.fold(0, |widest, (first, last)| first.index.abs_diff(last.index).max(widest)) as usize + 1
    }

    /// One output's taps.
    pub fn of(&self, output: usize) -> impl Iterator<Item = Tap> + Clone + '_ {
        let table = self.all();
        (0..self.per_output).map(move |n| table[n * self.outputs + output])
    }

    pub fn indices(&self) -> impl Iterator<Item = u32> + Clone + '_ {
        self.all().iter().map(|tap| tap.index)
    }

    /// The smallest range that holds every index.
    pub fn span(&self) -> Range<u32> {
        if self.outputs == 0 {
            return 0..0;
        }
        self.indices().fold(u32::MAX, u32::min)..self.indices().fold(0, u32::max) + 1
    }

    pub(super) fn renumber(&mut self, new_index: impl Fn(u32) -> u32) {
        self.table.iter_mut().for_each(|tap| tap.index = new_index(tap.index));
    }

    /// Makes this the table for a source that has only the indices with taps, and returns those.
    pub(super) fn close_gaps(&mut self) -> Vec<u32> {
        let span = self.span();
        let mut places = vec![None; span.len()];
        self.indices().for_each(|index| places[(index - span.start) as usize] = Some(0));
        let mut indices = Vec::new();
        for (index, place) in span.clone().zip(&mut places) {
            if let Some(place) = place {
                *place = indices.len() as u32;
                indices.push(index);
            }
        }
        self.renumber(|index| places[(index - span.start) as usize].unwrap_or_default());
        indices
    }

    /// Gives a table of single taps a second, empty one.
    pub(super) fn pad_to_pairs(&mut self) {
        if self.per_output == 1 {
            self.table.extend_from_within(..);
            self.table[self.outputs..].iter_mut().for_each(|tap| tap.weight = 0);
            self.per_output = 2;
        }
    }
}
