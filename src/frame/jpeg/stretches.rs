//! Lets several threads step through one long baseline scan.
//!
//! Nobody knows where a unit starts without reading all before it. But a reader that starts anywhere soon falls into
//! step with the codes. So each thread guesses where its stretch starts, and the guess counts only if the stretch before
//! ends at that very bit.

use super::huffman::Bits;
use super::scan::{Coding, skip_unit};
use crate::base::workers::Workers;

/// A thread starts this far ahead of its stretch, to fall into step.
const RUN_UP_BYTES: usize = 4 << 10;
const SHORTEST_STRETCH_BYTES: usize = 4 * RUN_UP_BYTES;

/// Whole units, from one bit to another.
#[derive(Clone, Copy, Default)]
struct Stretch {
    start: usize,
    end: usize,
    units: usize,
}

/// Some valid units from the scan's start, fewer than `total`: their number, and the bits after them.
pub(super) fn skip_most<'a>(data: &'a [u8], unit: &[Coding], total: usize, workers: &Workers) -> (usize, Bits<'a>) {
    let count = workers.threads().min(data.len() / SHORTEST_STRETCH_BYTES);
    if count < 2 || !matches!(unit[0], Coding::Whole { .. }) {
        return (0, Bits::at(data, 0));
    }
    // The scan's end is left to the caller, who has to judge it closely.
    let bound = |number: usize| (data.len() - RUN_UP_BYTES) * number / count * 8;
    let mut stretches = vec![Stretch::default(); count];
    workers.share(stretches.iter_mut().enumerate(), |(number, stretch)| {
        *stretch = follow(data, unit, bound(number), bound(number + 1));
    });

    let (mut units, mut position) = (0, 0);
    for stretch in stretches {
        if stretch.start != position || units + stretch.units >= total {
            break;
        }
        (units, position) = (units + stretch.units, stretch.end);
    }
    (units, Bits::at(data, position))
}

/// From the first unit that seems to start at `from` or later, to the first at `to` or later, or the first invalid one.
fn follow(data: &[u8], unit: &[Coding], from: usize, to: usize) -> Stretch {
    let mut bits = Bits::at(data, from.saturating_sub(RUN_UP_BYTES * 8));
    while bits.position < from {
        if skip_unit(&mut bits, unit, &mut 0, &mut 0).is_none() {
            bits.skip(1);
        }
    }
    let mut stretch = Stretch { start: bits.position, end: bits.position, units: 0 };
    while bits.position < to && skip_unit(&mut bits, unit, &mut 0, &mut 0).is_some() && !bits.is_past_end() {
        (stretch.end, stretch.units) = (bits.position, stretch.units + 1);
    }
    stretch
}

#[cfg(test)]
mod tests {
    use super::super::huffman::{Table, standard_segment};
    use super::*;

    /// Noise is a scan too, up to its first invalid code. Flipping a bit there mends it.
    fn scan_of_noise(unit: &[Coding], rng: &mut fastrand::Rng) -> Vec<u8> {
        let (mut data, mut position) = (vec![0; 100_000], 0);
        rng.fill(&mut data);
        while position / 8 < data.len() - 2000 {
            let mut bits = Bits::at(&data, position);
            match skip_unit(&mut bits, unit, &mut 0, &mut 0) {
                Some(()) => position = bits.position,
                None => {
                    let culprit = rng.usize(position..=bits.position);
                    data[culprit / 8] ^= 0x80 >> (culprit % 8);
                }
            }
        }
        data
    }

    #[test]
    fn threads_skip_only_what_one_reader_would() {
        let segment = standard_segment();
        let mut definitions = &segment[4..];
        let [dc, ac, chroma_dc, chroma_ac] = [(); 4].map(|()| {
            definitions = &definitions[1..];
            Table::take_from(&mut definitions).unwrap()
        });
        let (luma, chroma) = (Coding::Whole { dc: &dc, ac: &ac }, Coding::Whole { dc: &chroma_dc, ac: &chroma_ac });
        let (unit, workers) = ([luma, luma, luma, luma, chroma, chroma], Workers::new(4));
        let (mut rng, mut nearly_whole) = (fastrand::Rng::with_seed(0), 0);
        for case in 0..30 {
            let mut data = scan_of_noise(&unit, &mut rng);
            if case % 3 == 0 {
                rng.fill(&mut data[case * 3000..][..300]);
            }
            let total = if case % 5 == 0 { rng.usize(1..3000) } else { usize::MAX };
            let (units, after) = skip_most(&data, &unit, total, &workers);
            let mut alone = Bits::at(&data, 0);
            assert!((0..units).all(|_| skip_unit(&mut alone, &unit, &mut 0, &mut 0).is_some()));
            assert!(alone.position == after.position && units < total);
            nearly_whole += usize::from(after.position / 8 > 90_000);
        }
        assert!(nearly_whole >= 12, "the threads fell into step in only {nearly_whole} scans");
    }
}
