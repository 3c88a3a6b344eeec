//! Copies a few bytes from each of a list of offsets, with byte shuffles where the offsets lie close together.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x16};

use crate::backend::prefetch::prefetch;

const SHUFFLE_BYTES: usize = 16;

pub(in crate::backend::cpu) struct Picker {
    /// Where each load starts.
    starts: Vec<u32>,
    /// For each load, which of its bytes to take. It is empty if a load has only one item.
    patterns: Vec<[u8; SHUFFLE_BYTES]>,
    /// A load and its store move this much, of which the next store overwrites all but `advance`.
    moved_bytes: usize,
    advance: usize,
    /// How many bytes of a line the loads touch, which can be more than they use.
    pub bytes_loaded: usize,
}

impl Picker {
    /// An item has at most 64 bytes.
    pub fn new(offsets: Vec<u32>, item_bytes: usize) -> Self {
        let items = (2..=SHUFFLE_BYTES / item_bytes).rev().find(|&items| fit_loads(&offsets, items, item_bytes));
        let items = items.unwrap_or(1);
        let mut patterns = Vec::new();
        let (starts, moved_bytes) = if items == 1 {
            (offsets, item_bytes.next_power_of_two())
        } else {
            let starts: Vec<u32> =
                offsets.chunks(items).map(|group| group.iter().fold(u32::MAX, |a, &b| a.min(b))).collect();
            patterns.resize(starts.len(), [0; SHUFFLE_BYTES]);
            for ((pattern, start), group) in patterns.iter_mut().zip(&starts).zip(offsets.chunks(items)) {
                for (item, offset) in pattern.chunks_exact_mut(item_bytes).zip(group) {
                    item.iter_mut().zip((offset - start) as u8..).for_each(|(place, byte)| *place = byte);
                }
            }
            (starts, SHUFFLE_BYTES)
        };
        let bytes_loaded = starts.iter().fold(0, |a, &b| a.max(b)) as usize + moved_bytes;
        Self { starts, patterns, moved_bytes, advance: items * item_bytes, bytes_loaded }
    }

    /// About where the loads lie in a line.
    pub fn bytes_read(&self) -> Range<usize> {
        let (first, last) = (self.starts.first(), self.starts.last());
        first.min(last).map_or(0, |&start| start as usize)..self.bytes_loaded
    }

    /// How many bytes the stores touch.
    pub fn bytes_stored(&self) -> usize {
        self.starts.len() * self.advance + self.moved_bytes
    }

    /// The same places of the `upcoming` line are prefetched.
    pub fn run(&self, level: Level, line: &[u8], upcoming: &[u8], out: &mut [u8]) {
        match self.moved_bytes {
            _ if !self.patterns.is_empty() => dispatch!(level, simd => self.shuffle(simd, line, upcoming, out)),
            1 => self.copy::<1>(line, upcoming, out),
            2 => self.copy::<2>(line, upcoming, out),
            4 => self.copy::<4>(line, upcoming, out),
            8 => self.copy::<8>(line, upcoming, out),
            16 => self.copy::<16>(line, upcoming, out),
            32 => self.copy::<32>(line, upcoming, out),
            _ => self.copy::<64>(line, upcoming, out),
        }
    }

    #[inline(always)]
    fn shuffle<S: Simd>(&self, simd: S, line: &[u8], upcoming: &[u8], out: &mut [u8]) {
        self.move_each(
            line,
            upcoming,
            out,
            self.patterns.iter(),
            #[inline(always)]
            |pattern, bytes| u8x16::simd_from(simd, bytes).swizzle_dyn(*pattern).into(),
        );
    }

    #[inline(never)]
    fn copy<const N: usize>(&self, line: &[u8], upcoming: &[u8], out: &mut [u8]) {
        self.move_each::<N, _>(line, upcoming, out, self.starts.iter(), |_, bytes| bytes);
    }

    /// `change` gets each load with its own item of `extras`.
    #[inline(always)]
    fn move_each<const N: usize, T>(
        &self,
        line: &[u8],
        upcoming: &[u8],
        out: &mut [u8],
        extras: impl Iterator<Item = T>,
        change: impl Fn(T, [u8; N]) -> [u8; N],
    ) {
        assert!(N == self.moved_bytes && line.len() >= self.bytes_loaded && out.len() >= self.bytes_stored());
        let (advance, out) = (self.advance, out.as_mut_ptr());
        for (load, (&start, extra)) in self.starts.iter().zip(extras).enumerate() {
            prefetch(upcoming, start as usize);
            // SAFETY: the two lengths that were just checked cover the furthest load and the last store.
            unsafe {
                let bytes = line.as_ptr().add(start as usize).cast::<[u8; N]>().read();
                out.add(load * advance).cast::<[u8; N]>().write(change(extra, bytes));
            }
        }
    }
}

/// Whether every so many items lie within one load.
fn fit_loads(offsets: &[u32], items: usize, item_bytes: usize) -> bool {
    offsets.chunks(items).all(|group| {
        let (first, last) = group.iter().fold((u32::MAX, 0), |(first, last), &it| (it.min(first), it.max(last)));
        (last - first) as usize + item_bytes <= SHUFFLE_BYTES
    })
}
