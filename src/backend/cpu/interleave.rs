//! Moves samples between planes and pixels. The plain loops are compiled to vector code for each instruction set.

use bytemuck::{Pod, pod_read_unaligned};
use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x16};

use super::row::{Planes, Row, STEP, padded, room};
use super::vectors::{load_widened, to_bytes};

/// The planes of an 8-bit row of so many pixels, and so many distinct channels.
pub(super) fn byte_planes<'a>(
    level: Level,
    row: Row<'a>,
    pixels: usize,
    channels: usize,
    memory: &'a mut Planes,
) -> [&'a [u8]; 3] {
    match row {
        Row::Planes(planes) => return planes,
        Row::Packed { bytes, pixel_bytes: 4 } => {
            for (channel, plane) in memory.0.iter_mut().enumerate().take(channels) {
                let plane = &mut plane.sized::<u8>(room(pixels))[..padded(pixels)];
                dispatch!(level, simd => take_byte(simd, bytes, channel as u32, plane));
            }
        }
        Row::Packed { bytes, .. } => split(level, bytes, memory.sized_with_room(padded(pixels), room(pixels))),
        Row::Floats(_) => unreachable!("it is an 8-bit row"),
    }
    memory.get(channels)
}

/// Fills the planes from pixels of three bytes.
pub(super) fn split(level: Level, pixels: &[u8], [a, b, c]: [&mut [u8]; 3]) {
    dispatch!(level, _ => for (((a, b), c), pixel) in a.iter_mut().zip(b).zip(c).zip(pixels.as_chunks().0) {
        [*a, *b, *c] = *pixel;
    });
}

#[inline(always)]
fn take_byte<S: Simd>(simd: S, words: &[u8], byte: u32, plane: &mut [u8]) {
    for (out, words) in plane.chunks_exact_mut(STEP).zip(words.chunks_exact(4 * STEP)) {
        let first = load_widened::<S, 4>(simd, words) >> (8 * byte) & 0xff;
        let second = load_widened::<S, 4>(simd, &words[2 * STEP..]) >> (8 * byte) & 0xff;
        to_bytes(first.relaxed_narrow(second)).store_slice(out);
    }
}

/// Fills `out` with pixels of three or four samples of this type, which need not be aligned. The fourth is `alpha`.
pub(super) fn join<T: Pod>(level: Level, planes: [&[u8]; 3], alpha: Option<T>, out: &mut [u8]) {
    match alpha {
        None => dispatch!(level, _ => join_pixels::<T, 3>(planes, T::zeroed(), out)),
        Some(alpha) => dispatch!(level, _ => join_pixels::<T, 4>(planes, alpha, out)),
    }
}

#[inline(always)]
fn join_pixels<T: Pod, const SAMPLES: usize>([a, b, c]: [&[u8]; 3], alpha: T, out: &mut [u8]) {
    let size = size_of::<T>();
    let samples = a.chunks_exact(size).zip(b.chunks_exact(size)).zip(c.chunks_exact(size));
    for (pixel, ((a, b), c)) in out.chunks_exact_mut(SAMPLES * size).zip(samples) {
        let samples = [pod_read_unaligned(a), pod_read_unaligned(b), pod_read_unaligned(c), alpha];
        for (out, sample) in pixel.chunks_exact_mut(size).zip(&samples) {
            out.copy_from_slice(bytemuck::bytes_of(sample));
        }
    }
}

/// Fills `out` with pixels of three or four bytes, which have these channels of an 8-bit row. The fourth is arbitrary.
pub(super) fn pack(level: Level, row: Row, channels: [usize; 3], out_bytes: usize, out: &mut [u8]) {
    match row {
        Row::Packed { bytes, pixel_bytes } if pixel_bytes == out_bytes && channels == [0, 1, 2] => {
            out.copy_from_slice(&bytes[..out.len()]);
        }
        Row::Packed { bytes, pixel_bytes } => dispatch!(level, simd => match (pixel_bytes, out_bytes) {
            (3, 3) => repack::<_, 3, 3>(simd, bytes, channels, out),
            (3, _) => repack::<_, 3, 4>(simd, bytes, channels, out),
            (_, 3) => repack::<_, 4, 3>(simd, bytes, channels, out),
            _ => repack::<_, 4, 4>(simd, bytes, channels, out),
        }),
        Row::Planes(planes) => {
            let planes = [planes[channels[0]], planes[channels[1]], planes[channels[2]]];
            join(level, planes, (out_bytes == 4).then_some(0_u8), out);
        }
        Row::Floats(_) => unreachable!("it is an 8-bit row"),
    }
}

#[inline(always)]
fn repack<S: Simd, const FROM: usize, const TO: usize>(
    simd: S,
    mut from: &[u8],
    channels: [usize; 3],
    mut to: &mut [u8],
) {
    let pixels = 16 / FROM.max(TO);
    let channel = |byte: usize| channels[(byte % TO).min(2)];
    let pattern = u8x16::from_fn(simd, |byte| (byte / TO * FROM + channel(byte)) as u8);
    // Each store may spill into the next pixels' place, and the next store overwrites that.
    while to.len() >= 64 {
        let (loaded, stored) = (&from[..64], &mut to[..64]);
        for n in 0..4 {
            let block = u8x16::from_slice(simd, &loaded[n * pixels * FROM..][..16]);
            block.swizzle_dyn(pattern).store_slice(&mut stored[n * pixels * TO..][..16]);
        }
        (from, to) = (&from[4 * pixels * FROM..], &mut to[4 * pixels * TO..]);
    }
    while to.len() >= 16 {
        u8x16::from_slice(simd, &from[..16]).swizzle_dyn(pattern).store_slice(&mut to[..16]);
        (from, to) = (&from[pixels * FROM..], &mut to[pixels * TO..]);
    }
    for (to, start) in to.chunks_mut(pixels * TO).zip((0..).step_by(pixels * FROM)) {
        let block = u8x16::from_slice(simd, &from[start..][..16]).swizzle_dyn(pattern);
        to.copy_from_slice(&block.as_slice()[..to.len()]);
    }
}
