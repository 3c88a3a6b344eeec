//! Lets several threads step through one long baseline scan.
//!
//! Nobody knows where an MCU starts without reading all before it. But a reader that starts anywhere soon
//! synchronises with the codes. So each thread guesses where its chunk starts, and the guess counts only if the
//! chunk before ends at that very bit.

use super::huffman::BitReader;
use super::mcu::{Coding, skip_mcu};
use crate::base::workers::Workers;

/// A thread starts this far ahead of its chunk, to synchronise.
const SYNC_BYTES: usize = 4 << 10;
const SHORTEST_CHUNK_BYTES: usize = 4 * SYNC_BYTES;

/// Whole MCUs, from one bit to another.
#[derive(Clone, Copy, Default)]
struct ScanChunk {
    start: usize,
    end: usize,
    mcus: usize,
}

/// Some valid MCUs from the scan's start, fewer than `total`: their number, and the position of the bit after them.
pub(super) fn skip_in_parallel(data: &[u8], mcu: &[Coding], total: usize, workers: &Workers) -> (usize, usize) {
    let count = workers.threads().min(data.len() / SHORTEST_CHUNK_BYTES);
    if count < 2 || !matches!(mcu[0], Coding::Baseline { .. }) {
        return (0, 0);
    }
    // The scan's end is left to the caller, who has to judge it closely.
    let bound = |number: usize| (data.len() - SYNC_BYTES) * number / count * 8;
    let mut chunks = vec![ScanChunk::default(); count];
    workers.share(chunks.iter_mut().enumerate(), |(number, chunk)| {
        *chunk = scan_chunk(data, mcu, bound(number), bound(number + 1));
    });

    let (mut mcus, mut position) = (0, 0);
    for chunk in chunks {
        if chunk.start != position || mcus + chunk.mcus >= total {
            break;
        }
        (mcus, position) = (mcus + chunk.mcus, chunk.end);
    }
    (mcus, position)
}

/// From the first MCU that seems to start at `from` or later, to the first at `to` or later, or the first invalid one.
fn scan_chunk(data: &[u8], mcu: &[Coding], from: usize, to: usize) -> ScanChunk {
    let mut bits = BitReader::at(data, from.saturating_sub(SYNC_BYTES * 8));
    while bits.position < from {
        if skip_mcu(&mut bits, mcu, &mut 0, &mut 0).is_none() {
            bits.skip(1);
        }
    }
    let mut chunk = ScanChunk { start: bits.position, end: bits.position, mcus: 0 };
    while bits.position < to && skip_mcu(&mut bits, mcu, &mut 0, &mut 0).is_some() && !bits.is_past_end() {
        (chunk.end, chunk.mcus) = (bits.position, chunk.mcus + 1);
    }
    chunk
}

#[cfg(test)]
mod tests {
    use super::super::huffman::{HuffmanTable, standard_segment};
    use super::*;

    /// Noise is a scan too, up to its first invalid code. Flipping a bit there mends it.
    fn scan_of_noise(mcu: &[Coding], rng: &mut fastrand::Rng) -> Vec<u8> {
        let (mut data, mut position) = (vec![0; 100_000], 0);
        rng.fill(&mut data);
        while position / 8 < data.len() - 2000 {
            let mut bits = BitReader::at(&data, position);
            match skip_mcu(&mut bits, mcu, &mut 0, &mut 0) {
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
            HuffmanTable::take_from(&mut definitions).unwrap()
        });
        let (luma, chroma) =
            (Coding::Baseline { dc: &dc, ac: &ac }, Coding::Baseline { dc: &chroma_dc, ac: &chroma_ac });
        let (mcu, workers) = ([luma, luma, luma, luma, chroma, chroma], Workers::new(4));
        let (mut rng, mut nearly_whole) = (fastrand::Rng::with_seed(0), 0);
        for case in 0..30 {
            let mut data = scan_of_noise(&mcu, &mut rng);
            if case % 3 == 0 {
                rng.fill(&mut data[case * 3000..][..300]);
            }
            let total = if case % 5 == 0 { rng.usize(1..3000) } else { usize::MAX };
            let (mcus, after) = skip_in_parallel(&data, &mcu, total, &workers);
            let mut alone = BitReader::at(&data, 0);
            assert!((0..mcus).all(|_| skip_mcu(&mut alone, &mcu, &mut 0, &mut 0).is_some()));
            assert!(alone.position == after && mcus < total);
            nearly_whole += usize::from(after / 8 > 90_000);
        }
        assert!(nearly_whole >= 12, "the threads fell into step in only {nearly_whole} scans");
    }
}
