//! Filters along the rows. Eight rows are filtered at once, one in each word of a vector, since they all have the same
//! weights.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, i16x16, mask32x8, prelude::*, u8x16, u16x16, u32x8};

use super::{BLOCK, Precision, SourceRows, Sums, WeightPair};
use crate::backend::Lines;
use crate::backend::cpu::decode::{ByteDecoder, Columns};
use crate::backend::cpu::row::{Row, STEP};
use crate::backend::cpu::transpose::transpose;
use crate::backend::cpu::{RowFilter, Scratch};
use crate::backend::prefetch::{CACHE_LINE, prefetch};
use crate::plan::{Pass, Tap, Taps};

/// One load takes this many pixels of a row, which is two pairs.
const LOAD_PIXELS: usize = 4;
const LOAD_BYTES: usize = 16;
/// The pixels that so many outputs read are few enough to stay in the nearest cache.
const STRIP_OUTPUTS: usize = 4 * BLOCK;

/// Two neighbouring pixels of every row: for each channel, the two levels of one row after another.
#[derive(Clone, Default)]
#[repr(align(32))]
struct PixelPair([[i16; 2 * BLOCK]; 3]);

/// Eight rows that have been filtered.
#[derive(Default)]
struct RowBlock {
    /// Which eight of the pass's rows they are.
    number: Option<usize>,
    pixels: Vec<[u32; BLOCK]>,
}

/// The blocks that a thread has filtered last.
#[derive(Default)]
pub(in crate::backend::cpu) struct RowBlocks {
    blocks: Vec<RowBlock>,
    /// A block's place is its number with this mask.
    mask: usize,
    /// What the strip at hand reads.
    pairs: Vec<PixelPair>,
}

impl RowBlocks {
    /// Forgets the rows, and makes room for any so many neighbouring ones.
    pub fn reset(&mut self, rows_held: usize) {
        let count = (rows_held + BLOCK - 1).div_ceil(BLOCK).next_power_of_two();
        self.blocks.resize_with(self.blocks.len().max(count), RowBlock::default);
        self.blocks[..count].iter_mut().for_each(|block| block.number = None);
        self.mask = count - 1;
    }

    fn place_of(&self, row: usize) -> usize {
        (row / BLOCK) & self.mask
    }
}

/// Some neighbouring outputs, made up to whole vectors. They are filtered two at a time.
struct Strip<const PARTS: usize> {
    /// Counted from the start of the span.
    loads: Range<usize>,
    /// The pair at which each output starts, counted from the first load.
    first_pairs: Vec<usize>,
    /// How many pairs every output weighs. Those past its taps have no weight, so they may hold anything.
    steps: usize,
    /// For each two outputs, the weights of one step after another.
    weights: Vec<[WeightPair<PARTS>; 2]>,
}

impl<const PARTS: usize> Strip<PARTS> {
    fn new(taps: &Taps, first_output: usize, origin: u32, precision: Precision<PARTS>) -> Self {
        let end = (first_output + STRIP_OUTPUTS).min(taps.outputs().next_multiple_of(BLOCK));
        let outputs = (first_output..end).map(|output| output.min(taps.outputs() - 1));
        let pixel = |tap: Tap| (tap.index - origin) as usize;
        let [firsts, lasts] =
            [0, taps.per_output - 1].map(|n| outputs.clone().map(move |output| pixel(taps.nth(n)[output]) / 2));
        let loads = firsts.clone().fold(usize::MAX, usize::min) / 2..lasts.clone().fold(0, usize::max) / 2 + 1;
        let steps = firsts.clone().zip(lasts).map(|(first, last)| last - first + 1).fold(0, usize::max);

        let mut weights = vec![[WeightPair::ZERO; 2]; outputs.len() / 2 * steps];
        for (n, (output, first)) in outputs.zip(firsts.clone()).enumerate() {
            for tap in taps.of(output) {
                weights[n / 2 * steps + pixel(tap) / 2 - first][n % 2].set(pixel(tap) % 2, tap.weight, precision);
            }
        }
        Self { first_pairs: firsts.map(|pair| pair - loads.start * 2).collect(), loads, steps, weights }
    }

    fn pairs_read(&self) -> usize {
        self.loads.len() * 2 + self.steps
    }

    /// Writes each row's pixels, with `stride` vectors from one row to the next.
    #[inline(always)]
    fn filter<S: Simd>(
        &self,
        simd: S,
        pairs: &[PixelPair],
        precision: Precision<PARTS>,
        pixels: &mut [[u32; BLOCK]],
        stride: usize,
    ) {
        assert!(pairs.len() >= self.pairs_read());
        let mut weights = self.weights.chunks_exact(self.steps);
        for (index, first_pairs) in self.first_pairs.as_chunks::<BLOCK>().0.iter().enumerate() {
            let mut columns = [u32x8::splat(simd, 0); BLOCK];
            let by_twos = first_pairs.as_chunks::<2>().0.iter().zip(columns.as_chunks_mut::<2>().0);
            for ((first_pairs, columns), weights) in by_twos.zip(&mut weights) {
                let mut sums = [Sums::new(simd, precision); 2];
                for (step, weights) in weights.iter().enumerate() {
                    for n in 0..2 {
                        // SAFETY: each output starts within the loads, and `pairs_read` allows for all its steps.
                        let PixelPair([a, b, c]) = unsafe { pairs.get_unchecked(first_pairs[n] + step) };
                        let levels =
                            [i16x16::from_slice(simd, a), i16x16::from_slice(simd, b), i16x16::from_slice(simd, c)];
                        sums[n].add(simd, levels, &weights[n]);
                    }
                }
                *columns = [sums[0].pixels(precision), sums[1].pixels(precision)];
            }
            transpose(&mut columns);
            for (row, vector) in columns.iter().enumerate() {
                vector.store_slice(&mut pixels[row * stride + index]);
            }
        }
    }
}

pub(super) struct AlongRows<const PARTS: usize> {
    /// Not needed for packed rows, which are read where they are.
    decoder: Option<ByteDecoder>,
    pixel_bytes: usize,
    /// The bytes of a row that the loads touch, which can be more than they use.
    loaded: Range<usize>,
    /// For each row of the result, that of the source.
    rows: Vec<u32>,
    strips: Vec<Strip<PARTS>>,
    /// In a row of the result.
    vectors: usize,
    precision: Precision<PARTS>,
    /// Turns a load of row `r` into four words. Word `w` has channel `w ^ r` of the pixels 0, 2, 1 and 3.
    patterns: [[u8; 32]; 4],
}

impl<const PARTS: usize> AlongRows<PARTS> {
    pub fn new(pass: &Pass, precision: Precision<PARTS>) -> Self {
        let (taps, span) = (&pass.columns, pass.columns.span());
        let strip = |first_output| Strip::new(taps, first_output, span.start, precision);
        let strips = (0..taps.outputs()).step_by(STRIP_OUTPUTS).map(strip).collect();
        // A decoded row is made up to whole vectors, so it holds the last load too.
        let decoder =
            if pass.needs_no_decoding() { None } else { Some(ByteDecoder::new(pass, &Columns::Span(span.clone()))) };
        let (origin, pixel_bytes) =
            if decoder.is_some() { (0, 4) } else { (span.start as usize, pass.source.pixel_bytes as usize) };
        let last_load = origin + span.len().saturating_sub(1) / LOAD_PIXELS * LOAD_PIXELS;
        let loaded = origin * pixel_bytes..last_load * pixel_bytes + LOAD_BYTES;
        let place = |row: usize, byte: usize| [0, 2, 1, 3][byte % 4] * pixel_bytes + ((byte / 4 % 4) ^ row);
        let patterns = std::array::from_fn(|row| std::array::from_fn(|byte| place(row, byte) as u8));
        let rows = pass.rows.indices().collect();
        Self {
            decoder,
            pixel_bytes,
            loaded,
            rows,
            strips,
            vectors: taps.outputs().div_ceil(BLOCK),
            precision,
            patterns,
        }
    }

    /// Filters the block that this row is in, unless it is held already.
    pub fn load(&self, level: Level, lines: Lines, row: usize, held: &mut RowBlocks, source_rows: &mut SourceRows) {
        let place = held.place_of(row);
        let RowBlock { number, pixels } = &mut held.blocks[place];
        if number.replace(row / BLOCK) == Some(row / BLOCK) {
            return;
        }
        let line = |n: usize| self.rows[(row / BLOCK * BLOCK + n).min(self.rows.len() - 1)];
        let wanted = (0..BLOCK).map(|n| [line(n), line(n + 1)]);
        let rows = source_rows.read(level, lines, self.decoder.as_ref(), wanted, self.loaded.end);
        // A decoder does its own prefetching.
        let upcoming = |n| if self.decoder.is_some() { rows[n] } else { lines.starting_at(line(n + BLOCK)) };
        self.filter(level, [&rows, &std::array::from_fn(upcoming)], &mut held.pairs, pixels);
    }

    /// The pixels of a row that has been loaded.
    pub fn get<'a>(&self, row: usize, held: &'a RowBlocks) -> &'a [u32] {
        held.blocks[held.place_of(row)].pixels[row % BLOCK * self.vectors..].as_flattened()
    }

    fn filter(
        &self,
        level: Level,
        [rows, upcoming]: [&[&[u8]; BLOCK]; 2],
        pairs: &mut Vec<PixelPair>,
        pixels: &mut Vec<[u32; BLOCK]>,
    ) {
        // The last row needs its room too.
        pixels.resize(BLOCK * self.vectors + 2 * STEP / BLOCK, [0; BLOCK]);
        for (index, strip) in self.strips.iter().enumerate() {
            pairs.resize(pairs.len().max(strip.pairs_read()), PixelPair::default());
            let (later_rows, next) =
                self.strips.get(index + 1).map_or((upcoming, &self.strips[0]), |next| (rows, next));
            for offset in self.bytes_of(next).step_by(CACHE_LINE) {
                later_rows.iter().for_each(|row| prefetch(row, offset));
            }
            dispatch!(level, simd => self.load_strip(simd, *rows, strip, pairs));
            let pixels = &mut pixels[index * STRIP_OUTPUTS / BLOCK..];
            dispatch!(level, simd => strip.filter(simd, pairs, self.precision, pixels, self.vectors));
        }
    }

    /// Where a strip's loads start in each row.
    fn bytes_of(&self, strip: &Strip<PARTS>) -> Range<usize> {
        let start_of = |load: usize| self.loaded.start + load * LOAD_PIXELS * self.pixel_bytes;
        start_of(strip.loads.start)..start_of(strip.loads.end)
    }

    #[inline(always)]
    fn load_strip<S: Simd>(&self, simd: S, rows: [&[u8]; BLOCK], strip: &Strip<PARTS>, pairs: &mut [PixelPair]) {
        assert!(rows.iter().all(|row| row.len() >= self.loaded.end));
        let (patterns, advance) = (self.patterns, LOAD_PIXELS * self.pixel_bytes);
        let mut offset = self.bytes_of(strip).start;
        for pairs in &mut pairs.as_chunks_mut().0[..strip.loads.len()] {
            // SAFETY: `loaded` ends with the furthest load, and every row is that long.
            unsafe { Self::load_pairs(simd, &rows, offset, &patterns, pairs) };
            offset += advance;
        }
    }

    /// # Safety
    /// Every row must have [`LOAD_BYTES`] bytes from `offset` on.
    #[inline(always)]
    unsafe fn load_pairs<S: Simd>(
        simd: S,
        rows: &[&[u8]; BLOCK],
        offset: usize,
        patterns: &[[u8; 32]; 4],
        pairs: &mut [PixelPair; 2],
    ) {
        // Rows 4 to 7 are in the vectors' upper halves, and go the way of rows 0 to 3.
        let mut words = [u32x8::splat(simd, 0); 4];
        for (row, words) in words.iter_mut().enumerate() {
            // SAFETY: the caller has checked that every row is this long.
            let load = |row: usize| unsafe { rows[row].get_unchecked(offset..offset + LOAD_BYTES) };
            let bytes = u8x16::from_slice(simd, load(row)).combine(u8x16::from_slice(simd, load(row + 4)));
            *words = bytes.swizzle_dyn_within_blocks(patterns[row]).bitcast();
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
    fn row<'a>(&self, level: Level, _: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        self.load(level, lines, output, &mut scratch.blocks, &mut scratch.source_rows);
        Row::words(self.get(output, &scratch.blocks))
    }
}
