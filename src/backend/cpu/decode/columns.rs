//! Which of a row's pixels are decoded for a filter.

use std::ops::Range;

use crate::plan::Taps;

/// A filter that skips more than half of the pixels gets only its own.
const SPARSE: u32 = 2;
/// Only the narrow filters skip any.
const LONGEST_RUN: u32 = 4;

pub(in crate::backend::cpu) enum Columns {
    Span(Range<u32>),
    /// For each output, so many neighbours from its own start on. The last ones may lie beyond the row's end.
    Runs {
        starts: Vec<u32>,
        length: u32,
    },
}

impl Columns {
    /// One pixel for each output of these single taps.
    pub fn of_outputs(taps: &Taps) -> Self {
        let span = taps.span();
        if taps.indices().eq(span.clone()) {
            Self::Span(span)
        } else {
            Self::Runs { starts: taps.indices().collect(), length: 1 }
        }
    }

    /// Among these, the first taps of neighbouring outputs are at most twice a run's length apart.
    pub fn of_taps(taps: &Taps) -> Self {
        let mut starts: Vec<u32> = taps.nth(0).iter().map(|tap| tap.index).collect();
        let mut ends = starts.clone();
        for n in 1..taps.per_output {
            for ((start, end), tap) in starts.iter_mut().zip(&mut ends).zip(taps.nth(n)) {
                (*start, *end) = (tap.index.min(*start), tap.index.max(*end));
            }
        }
        let longest = starts.iter().zip(&ends).fold(0, |longest, (start, end)| (end - start + 1).max(longest));
        let length = longest.max(taps.per_output as u32);
        if length <= LONGEST_RUN && longest_step(&starts) > SPARSE * length {
            return Self::Runs { starts, length };
        }
        Self::Span(starts.into_iter().fold(u32::MAX, u32::min)..ends.into_iter().fold(0, u32::max) + 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        let (starts, length) = match self {
            Self::Span(span) => (std::slice::from_ref(&span.start), span.len() as u32),
            Self::Runs { starts, length } => (&starts[..], *length),
        };
        starts.iter().flat_map(move |&start| start..start + length)
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::Runs { starts, length } => starts.len() * *length as usize,
        }
    }

    /// From the first of them to the last, in a row of this width.
    pub fn span(&self, width: u32) -> Range<u32> {
        match self {
            Self::Span(span) => span.clone(),
            Self::Runs { starts, length } => {
                let (first, last) = starts.iter().fold((u32::MAX, 0), |(first, last), &x| (x.min(first), x.max(last)));
                first..(last + length).min(width)
            }
        }
    }

    /// Where a tap of this output finds its column among the decoded ones.
    pub fn position(&self, output: usize, column: u32) -> u32 {
        match self {
            Self::Span(span) => column - span.start,
            Self::Runs { starts, length } => output as u32 * length + column - starts[output],
        }
    }
}

fn longest_step(places: &[u32]) -> u32 {
    places.iter().zip(places.iter().skip(1)).fold(0, |longest, (a, b)| a.abs_diff(*b).max(longest))
}
