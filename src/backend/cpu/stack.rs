//! Puts the channels of several cameras side by side.

use fearless_simd::{Level, dispatch};

use crate::recipe::Dtype;

pub(super) fn interleave(level: Level, planes: &[u8], plane_bytes: usize, dtype: Dtype, entry: &mut [u8]) {
    match dtype.size() {
        1 => interleave_elements::<u8>(level, planes, plane_bytes, entry),
        2 => interleave_elements::<u16>(level, planes, plane_bytes, entry),
        _ => interleave_elements::<u32>(level, planes, plane_bytes, entry),
    }
}

fn interleave_elements<T: bytemuck::Pod>(level: Level, planes: &[u8], plane_bytes: usize, entry: &mut [u8]) {
    let planes: Vec<&[T]> = planes.chunks_exact(plane_bytes).map(bytemuck::cast_slice).collect();
    let entry = bytemuck::cast_slice_mut(entry);
    // The compiler makes shuffles of a loop whose number of channels it knows, so RGB-D and stereo have their own.
    match planes[..] {
        [a, b, c, d] => dispatch!(level, _ => interleave_fixed([a, b, c, d], entry)),
        [a, b, c, d, e, f] => dispatch!(level, _ => interleave_fixed([a, b, c, d, e, f], entry)),
        _ => {
            for (index, pixel) in entry.chunks_exact_mut(planes.len()).enumerate() {
                pixel.iter_mut().zip(&planes).for_each(|(element, plane)| *element = plane[index]);
            }
        }
    }
}

#[inline(always)]
fn interleave_fixed<T: Copy, const N: usize>(planes: [&[T]; N], entry: &mut [T]) {
    let pixels = entry.as_chunks_mut::<N>().0;
    assert!(planes.iter().all(|plane| plane.len() == pixels.len()));
    for (index, pixel) in pixels.iter_mut().enumerate() {
        for (element, plane) in pixel.iter_mut().zip(planes) {
            *element = plane[index];
        }
    }
}
