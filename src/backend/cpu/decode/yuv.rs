//! Turns a span of a YUV row into planes of RGB. Each lane works on two pixels, which mostly share their chroma.

use fearless_simd::{Level, Simd, dispatch, i16x32, i32x16, prelude::*, u8x32, u32x16};

use crate::backend::cpu::row::{STEP, steps_of};
use crate::backend::cpu::vectors::load_widened;
use crate::frame::{ChromaRows, YuvLayout};
use crate::plan::{YUV_BITS, YuvCoefficients};

/// The lines of luma, U and V start at the same even pixel. The planes' length is a number of whole steps.
pub(super) fn to_rgb(level: Level, layout: YuvLayout, k: YuvCoefficients, lines: [&[u8]; 3], planes: [&mut [u8]; 3]) {
    dispatch!(level, simd => convert(simd, layout, k, lines, planes));
}

/// The same for lines in which each pixel has a byte of its own.
pub(super) fn picked_to_rgb(level: Level, k: YuvCoefficients, [luma, u, v]: [&[u8]; 3], planes: [&mut [u8]; 3]) {
    dispatch!(level, simd => for (x, out) in steps_of::<_, STEP>(planes) {
        let luma = load_widened::<_, 2>(simd, &luma[x..]);
        let (u, v) = (load_widened::<_, 2>(simd, &u[x..]), load_widened::<_, 2>(simd, &v[x..]));
        let chroma = [chroma_terms(k, byte(u, 0), byte(v, 0)), chroma_terms(k, byte(u, 1), byte(v, 1))];
        store(k, [byte(luma, 0), byte(luma, 1)], chroma, out);
    });
}

#[inline(always)]
fn convert<S: Simd>(simd: S, layout: YuvLayout, k: YuvCoefficients, [luma, u, v]: [&[u8]; 3], planes: [&mut [u8]; 3]) {
    let YuvLayout { luma_offset, u_offset, v_offset, .. } = layout;
    let steps = steps_of::<_, STEP>(planes).map(|(_, out)| out);
    match layout.chroma_rows {
        ChromaRows::Interleaved => {
            for (out, groups) in steps.zip(luma.chunks_exact(2 * STEP)) {
                let groups = load_widened::<S, 4>(simd, groups);
                let chroma = chroma_terms(k, byte(groups, u_offset), byte(groups, v_offset));
                store(k, [byte(groups, luma_offset), byte(groups, luma_offset + 2)], [chroma; 2], out);
            }
        }
        ChromaRows::HalfHeight => {
            for ((out, luma), groups) in steps.zip(luma.chunks_exact(STEP)).zip(u.chunks_exact(STEP)) {
                let (luma, groups) = (load_widened::<S, 2>(simd, luma), load_widened::<S, 2>(simd, groups));
                let chroma = chroma_terms(k, byte(groups, u_offset), byte(groups, v_offset));
                store(k, [byte(luma, 0), byte(luma, 1)], [chroma; 2], out);
            }
        }
        ChromaRows::DoubleWidth => {
            for ((out, luma), groups) in steps.zip(luma.chunks_exact(STEP)).zip(u.chunks_exact(2 * STEP)) {
                let (luma, groups) = (load_widened::<S, 2>(simd, luma), load_widened::<S, 4>(simd, groups));
                let even = chroma_terms(k, byte(groups, u_offset), byte(groups, v_offset));
                let odd = chroma_terms(k, byte(groups, u_offset + 2), byte(groups, v_offset + 2));
                store(k, [byte(luma, 0), byte(luma, 1)], [even, odd], out);
            }
        }
        ChromaRows::Planar { .. } => {
            let chroma = u.chunks_exact(STEP / 2).zip(v.chunks_exact(STEP / 2));
            for ((out, luma), (u, v)) in steps.zip(luma.chunks_exact(STEP)).zip(chroma) {
                let luma = load_widened::<S, 2>(simd, luma);
                let chroma =
                    chroma_terms(k, load_widened::<S, 1>(simd, u).bitcast(), load_widened::<S, 1>(simd, v).bitcast());
                store(k, [byte(luma, 0), byte(luma, 1)], [chroma; 2], out);
            }
        }
    }
}

#[inline(always)]
fn byte<S: Simd>(words: u32x16<S>, index: u32) -> i32x16<S> {
    (words >> (8 * index) & 0xff).bitcast()
}

/// What is added to the luma's term for red, green and blue.
///
/// It includes the rounding and the black level. It also takes 128 off the level, so that a signed byte saturates it.
#[inline(always)]
fn chroma_terms<S: Simd>(k: YuvCoefficients, u: i32x16<S>, v: i32x16<S>) -> [i32x16<S>; 3] {
    let constant = (1 << (YUV_BITS - 1)) - (128 << YUV_BITS) - k.black * k.luma;
    [
        v * k.red_v + (constant - 128 * k.red_v),
        u * k.green_u + v * k.green_v + (constant - 128 * (k.green_u + k.green_v)),
        u * k.blue_u + (constant - 128 * k.blue_u),
    ]
}

/// Each array has the even pixels first, and then the odd ones.
#[inline(always)]
fn store<S: Simd>(k: YuvCoefficients, luma: [i32x16<S>; 2], chroma: [[i32x16<S>; 3]; 2], out: [&mut [u8; STEP]; 3]) {
    let luma = [luma[0].max(k.black) * k.luma, luma[1].max(k.black) * k.luma];
    for (channel, out) in out.into_iter().enumerate() {
        let even = (luma[0] + chroma[0][channel]).bitcast::<u32x16<S>>();
        let odd = (luma[1] + chroma[1][channel]).bitcast::<u32x16<S>>();
        let (low, high) = ((even >> 16 | odd & 0xffff_0000).bitcast::<i16x32<S>>() >> (YUV_BITS - 16)).split();
        (low.saturating_narrow(high).bitcast::<u8x32<S>>() ^ 0x80).store_slice(out);
    }
}
