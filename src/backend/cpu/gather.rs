//! Picks four bytes at each of a list of offsets, with byte shuffles where the offsets lie close together.

use fearless_simd::{Simd, prelude::*, u8x16};

use crate::backend::prefetch::prefetch;
use crate::frame::last_bytes;

/// Words that one shuffle yields.
const GROUP: usize = 4;

pub(super) struct Gather {
    offsets: Vec<u32>,
    /// For each group: where its bytes start, and which to take from there.
    shuffles: Vec<(u32, [u8; 16])>,
    /// The most bytes that a group spans.
    widest_group: u32,
}

impl Gather {
    /// The number of offsets must be a multiple of four.
    pub fn new(offsets: Vec<u32>) -> Self {
        let mut widest_group = 0;
        let mut shuffles = Vec::with_capacity(offsets.len() / GROUP);
        for group in offsets.as_chunks::<GROUP>().0 {
            let start = group.iter().copied().fold(u32::MAX, u32::min);
            let end = group.iter().copied().fold(0, u32::max) + 4;
            widest_group = widest_group.max(end - start);
            shuffles.push((start, std::array::from_fn(|byte| (group[byte / 4] - start + byte as u32 % 4) as u8)));
        }
        Self { offsets, shuffles, widest_group }
    }

    /// Bytes past the end of `line` read as zero. The same places of the `upcoming` line are prefetched.
    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, [line, upcoming]: [&[u8]; 2], words: &mut [u32]) {
        let groups = bytemuck::cast_slice_mut::<u32, u8>(words).as_chunks_mut::<16>().0;
        let groups = groups.iter_mut().zip(&self.shuffles).zip(self.offsets.as_chunks::<GROUP>().0);
        // Three loops, so that the choice is not made again for every group.
        if self.widest_group <= 16 {
            for ((group, &(start, pattern)), offsets) in groups {
                prefetch(upcoming, start as usize);
                match line.get(start as usize..start as usize + 16) {
                    Some(bytes) => u8x16::from_slice(simd, bytes).swizzle_dyn(pattern).store_slice(group),
                    None => pick(line, offsets, group),
                }
            }
        } else if self.widest_group <= 32 {
            for ((group, &(start, pattern)), offsets) in groups {
                prefetch(upcoming, start as usize);
                match line.get(start as usize..start as usize + 32) {
                    Some(bytes) => {
                        let low = u8x16::from_slice(simd, &bytes[..16]);
                        let high = u8x16::from_slice(simd, &bytes[16..]);
                        low.concat_swizzle_dyn(high, pattern).store_slice(group);
                    }
                    None => pick(line, offsets, group),
                }
            }
        } else {
            for ((group, &(start, _)), offsets) in groups {
                prefetch(upcoming, start as usize);
                pick(line, offsets, group);
            }
        }
    }
}

#[inline(always)]
fn pick(line: &[u8], offsets: &[u32; GROUP], group: &mut [u8; 16]) {
    for (word, &offset) in group.as_chunks_mut::<4>().0.iter_mut().zip(offsets) {
        *word = match line.get(offset as usize..offset as usize + 4) {
            Some(&[a, b, c, d]) => [a, b, c, d],
            _ => last_bytes(line, offset as usize),
        };
    }
}
