//! Small operations on vectors that several filters share.

use fearless_simd::{Simd, f32x8, i16x32, mask32x8, prelude::*, u8x16, u8x32, u8x64, u16x32, u32x8, u32x16, u64x4};

/// Multiplies the 16-bit halves of each word, and adds the two products.
#[inline(always)]
pub(super) fn dot<S: Simd>(a: u32x16<S>, b: u32x16<S>) -> u32x16<S> {
    a.bitcast::<i16x32<S>>().pairwise_dot_product(b.bitcast::<i16x32<S>>()).bitcast()
}

/// The upper half of each product.
#[inline(always)]
pub(super) fn high_product<S: Simd>(mut values: u16x32<S>, factors: &[u16; 32]) -> u16x32<S> {
    // The compiler makes one instruction of this loop, unless it has widened the factors outside the caller's loop.
    for (value, factor) in values.as_mut_slice().iter_mut().zip(std::hint::black_box(factors)) {
        *value = ((u32::from(*value) * u32::from(*factor)) >> 16) as u16;
    }
    values
}

/// Sixteen bytes from each of four offsets.
#[inline(always)]
pub(super) fn load_blocks<S: Simd>(simd: S, bytes: &[u8], [a, b, c, d]: [usize; 4]) -> u8x64<S> {
    let low = u8x16::from_slice(simd, &bytes[a..a + 16]).combine(u8x16::from_slice(simd, &bytes[b..b + 16]));
    let high = u8x16::from_slice(simd, &bytes[c..c + 16]).combine(u8x16::from_slice(simd, &bytes[d..d + 16]));
    low.combine(high)
}

/// Sixteen numbers of `N` bytes, each in a word.
#[inline(always)]
pub(super) fn load_widened<S: Simd, const N: usize>(simd: S, bytes: &[u8]) -> u32x16<S> {
    let (numbers, mut words) = (&bytes.as_chunks::<N>().0[..16], [0; 16]);
    for (word, number) in words.iter_mut().zip(numbers) {
        *word = match number[..] {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]),
            _ => unreachable!("no number has another size"),
        };
    }
    words.simd_into(simd)
}

/// Each level must fit a byte.
#[inline(always)]
pub(super) fn to_bytes<S: Simd>(levels: u16x32<S>) -> u8x32<S> {
    let (low, high) = levels.split();
    low.relaxed_narrow(high)
}

/// The floats at eight indices, and those that follow them.
///
/// # Safety
/// The plane must have two floats from each index on.
#[inline(always)]
pub(super) unsafe fn load_neighbours<S: Simd>(simd: S, plane: &[f32], indices: &[u32; 8]) -> [f32x8<S>; 2] {
    let mut pairs = [[0; 4]; 2];
    for (n, &index) in indices.iter().enumerate() {
        // SAFETY: that is this function's condition.
        pairs[n % 2][n / 2] = unsafe { plane.as_ptr().add(index as usize).cast::<u64>().read_unaligned() };
    }
    let (even, odd) = (u64x4::simd_from(simd, pairs[0]), u64x4::simd_from(simd, pairs[1]));
    let is_odd = mask32x8::from_bitmask(simd, 0b1010_1010);
    let firsts = is_odd.select((odd << 32).bitcast::<u32x8<S>>(), even.bitcast::<u32x8<S>>());
    let seconds = is_odd.select(odd.bitcast::<u32x8<S>>(), (even >> 32).bitcast::<u32x8<S>>());
    [firsts.bitcast(), seconds.bitcast()]
}
