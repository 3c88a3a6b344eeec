//! Filters along the rows. Eight rows are filtered at once, one in each word of a vector, since they all have the same
//! weights.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, i16x16, mask32x8, prelude::*, u8x16, u16x16, u32x8};

use super::{BLOCK, Split, Sums, WeightPair, round};
use crate::backend::Lines;
use crate::backend::cpu::decode::{ByteDecoder, Columns};
use crate::backend::cpu::row::{Row, STEP};
use crate::backend::cpu::transpose::transpose;
use crate::backend::cpu::{RowFilter, Scratch};
use crate::backend::prefetch::prefetch;
use crate::plan::{Pass, Tap, Taps};

/// One load takes this many pixels of a row, which is two pairs.
const LOAD_PIXELS: usize = 4;
const LOAD_BYTES: usize = 16;

/// Two neighbouring pixels of every row: for each channel, the two levels of one row after another.
#[derive(Clone, Default)]
#[repr(align(32))]
struct PixelPair([[i16; 2 * BLOCK]; 3]);

/// The rows that a thread has filtered last.
#[derive(Default)]
pub(in crate::backend::cpu) struct RowBlock {
    pub rows: Range<usize>,
    pixels: Vec<[u32; BLOCK]>,
    /// What the group at hand reads.
    pairs: Vec<PixelPair>,
}

/// Eight outputs. The pixels that they read are few enough to stay in the nearest cache.
struct OutputGroup<const PARTS: usize> {
    /// Counted from the start of the span.
    loads: Range<usize>,
    /// The pair at which each output starts, counted from the first load.
    first_pairs: [usize; BLOCK],
    /// Where each output's weights start and end.
    bounds: [usize; BLOCK + 1],
    weights: Vec<WeightPair<PARTS>>,
}

impl<const PARTS: usize> OutputGroup<PARTS> {
    fn new(taps: &Taps, first_output: usize, origin: u32, split: Split<PARTS>) -> Self {
        let outputs: [_; BLOCK] = std::array::from_fn(|n| (first_output + n).min(taps.outputs() - 1));
        let pixel = |tap: Tap| (tap.index - origin) as usize;
        let [firsts, lasts] = [0, taps.per_output - 1].map(|n| outputs.map(|output| pixel(taps.nth(n)[output]) / 2));
        let first_pair = firsts.into_iter().fold(usize::MAX, usize::min);
        let last_pair = lasts.into_iter().fold(0, usize::max);
        let loads = first_pair / 2..last_pair / 2 + 1;

        let mut bounds = [0; BLOCK + 1];
        (0..BLOCK).for_each(|n| bounds[n + 1] = bounds[n] + lasts[n] - firsts[n] + 1);
        let mut weights = vec![WeightPair::ZERO; bounds[BLOCK]];
        for (n, output) in outputs.into_iter().enumerate() {
            for tap in taps.of(output) {
                weights[bounds[n] + pixel(tap) / 2 - firsts[n]].set(pixel(tap) % 2, tap.weight, split);
            }
        }
        Self { first_pairs: firsts.map(|pair| pair - loads.start * 2), loads, bounds, weights }
    }

    /// The `n`th output's pixel in each row.
    #[inline(always)]
    fn filter<S: Simd>(&self, simd: S, n: usize, pairs: &[PixelPair], split: Split<PARTS>) -> u32x8<S> {
        let weights = &self.weights[self.bounds[n]..self.bounds[n + 1]];
        let mut sums = Sums::new(simd);
        for (PixelPair([a, b, c]), weights) in pairs[self.first_pairs[n]..][..weights.len()].iter().zip(weights) {
            let channels = [i16x16::from_slice(simd, a), i16x16::from_slice(simd, b), i16x16::from_slice(simd, c)];
            sums.add(simd, channels, weights);
        }
        round(simd, [sums.total(0, split), sums.total(1, split), sums.total(2, split)])
    }
}

pub(super) struct AlongRows<const PARTS: usize> {
    /// Not needed for packed rows, which are read where they are.
    decoder: Option<ByteDecoder>,
    pixel_bytes: usize,
    /// The bytes of a row that the loads touch, which can be more than they use.
    loaded: Range<usize>,
    groups: Vec<OutputGroup<PARTS>>,
    split: Split<PARTS>,
    /// Turns a load of row `r` into four words. Word `w` has channel `w ^ r` of the pixels 0, 2, 1 and 3.
    patterns: [[u8; 32]; 4],
}

impl<const PARTS: usize> AlongRows<PARTS> {
    pub fn new(pass: &Pass, split: Split<PARTS>) -> Self {
        let (taps, span) = (&pass.columns, pass.columns.span());
        let groups =
            (0..taps.outputs()).step_by(BLOCK).map(|first| OutputGroup::new(taps, first, span.start, split)).collect();
        // A decoded row is made up to whole vectors, so it holds the last load too.
        let decoder =
            if pass.needs_no_decoding() { None } else { Some(ByteDecoder::new(pass, &Columns::Span(span.clone()))) };
        let (origin, pixel_bytes) =
            if decoder.is_some() { (0, 4) } else { (span.start as usize, pass.source.pixel_bytes as usize) };
        let last_load = origin + span.len().saturating_sub(1) / LOAD_PIXELS * LOAD_PIXELS;
        let loaded = origin * pixel_bytes..last_load * pixel_bytes + LOAD_BYTES;
        let place = |row: usize, byte: usize| [0, 2, 1, 3][byte % 4] * pixel_bytes + ((byte / 4 % 4) ^ row);
        let patterns = std::array::from_fn(|row| std::array::from_fn(|byte| place(row, byte) as u8));
        Self { decoder, pixel_bytes, loaded, groups, split, patterns }
    }

    #[inline(always)]
    fn filter<S: Simd>(&self, simd: S, [rows, upcoming]: [&[&[u8]; BLOCK]; 2], block: &mut RowBlock) {
        assert!(rows.iter().all(|row| row.len() >= self.loaded.end));
        let RowBlock { pixels, pairs, .. } = block;
        // The last row needs its room too.
        pixels.resize(BLOCK * self.groups.len() + 2 * STEP / BLOCK, [0; BLOCK]);
        for (index, group) in self.groups.iter().enumerate() {
            pairs.resize(pairs.len().max(group.loads.len() * 2), PixelPair::default());
            for (load, pairs) in group.loads.clone().zip(pairs.as_chunks_mut().0) {
                let offset = self.loaded.start + load * LOAD_PIXELS * self.pixel_bytes;
                // The rows take turns, so that each is asked for about once in a cache line.
                upcoming.as_chunks::<2>().0[load % 4].iter().for_each(|row| prefetch(row, offset));
                // SAFETY: `loaded` ends with the furthest load, and every row is that long.
                unsafe { self.load_pairs(simd, rows, offset, pairs) };
            }
            let mut vectors = [u32x8::splat(simd, 0); BLOCK];
            for (n, column) in vectors.iter_mut().enumerate() {
                *column = group.filter(simd, n, pairs, self.split);
            }
            transpose(&mut vectors);
            for (row, vector) in pixels.chunks_exact_mut(self.groups.len()).zip(&vectors) {
                vector.store_slice(&mut row[index]);
            }
        }
    }

    /// # Safety
    /// Every row must have [`LOAD_BYTES`] bytes from `offset` on.
    #[inline(always)]
    unsafe fn load_pairs<S: Simd>(&self, simd: S, rows: &[&[u8]; BLOCK], offset: usize, pairs: &mut [PixelPair; 2]) {
        // Rows 4 to 7 are in the vectors' upper halves, and go the way of rows 0 to 3.
        let mut words = [u32x8::splat(simd, 0); 4];
        for (row, words) in words.iter_mut().enumerate() {
            // SAFETY: the caller has checked that every row is this long.
            let load = |row: usize| unsafe { rows[row].get_unchecked(offset..offset + LOAD_BYTES) };
            let bytes = u8x16::from_slice(simd, load(row)).combine(u8x16::from_slice(simd, load(row + 4)));
            *words = bytes.swizzle_dyn_within_blocks(self.patterns[row]).bitcast();
        }
        // The rows have a channel in different words, so selecting gathers it. That is much cheaper than shuffling.
        let [is_odd, is_late] = [mask32x8::from_bitmask(simd, 0b1010_1010), mask32x8::from_bitmask(simd, 0b1100_1100)];
        for channel in 0..3 {
            let early = is_odd.select(words[1 ^ channel], words[channel]);
            let late = is_odd.select(words[3 ^ channel], words[2 ^ channel]);
            let in_row_order: [u8; 32] = std::array::from_fn(|byte| ((byte % 16) ^ (channel * 4)) as u8);
            let levels = is_late.select(late, early).swizzle_dyn_within_blocks(in_row_order).bitcast::<u16x16<S>>();
            (levels & 0xff).bitcast::<i16x16<S>>().store_slice(&mut pairs[0].0[channel]);
            (levels >> 8).bitcast::<i16x16<S>>().store_slice(&mut pairs[1].0[channel]);
        }
    }
}

impl<const PARTS: usize> RowFilter for AlongRows<PARTS> {
    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        let Scratch { block, source_rows, .. } = scratch;
        if !block.rows.contains(&output) {
            block.rows = output..output + BLOCK;
            let line = |n: usize| pass.rows.all()[(output + n).min(pass.rows.outputs() - 1)].index;
            let wanted = (0..BLOCK).map(|n| [line(n), line(n + 1)]);
            let rows = source_rows.read(level, lines, self.decoder.as_ref(), wanted, self.loaded.end);
            // A decoder does its own prefetching.
            let upcoming = |n| if self.decoder.is_some() { rows[n] } else { lines.starting_at(line(n + BLOCK)) };
            dispatch!(level, simd => self.filter(simd, [&rows, &std::array::from_fn(upcoming)], block));
        }
        Row::words(block.pixels[(output - block.rows.start) * self.groups.len()..].as_flattened())
    }
}
