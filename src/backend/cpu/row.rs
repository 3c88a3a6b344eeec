//! A row of pixels on its way from a decoder, through a filter, to the store.

use bytemuck::{Pod, Zeroable};

/// Loops work on so many pixels at a time, and have no remainder.
pub(super) const STEP: usize = 32;

/// So many pixels, made up to whole steps.
pub(super) fn padded(pixels: usize) -> usize {
    pixels.next_multiple_of(STEP)
}

/// What may be read of a row of so many pixels. The last load of a loop reaches past its last step.
pub(super) fn room(pixels: usize) -> usize {
    padded(pixels) + STEP
}

/// So many samples of three planes at a time, each with the column at which they start.
#[inline(always)]
pub(super) fn steps_of<T, const N: usize>([a, b, c]: [&mut [T]; 3]) -> impl Iterator<Item = (usize, [&mut [T; N]; 3])> {
    let steps = a.as_chunks_mut().0.iter_mut().zip(b.as_chunks_mut().0).zip(c.as_chunks_mut().0);
    steps.enumerate().map(|(step, ((a, b), c))| (step * N, [a, b, c]))
}

/// Each stage passes on the form that it makes most cheaply, which may be the frame's own bytes.
///
/// It has [`room`] for its pixels. A grey row has its level in the first sample of a pixel, or in each plane.
#[derive(Clone, Copy)]
pub(super) enum Row<'a> {
    /// Three or four bytes a pixel, of which the fourth is arbitrary.
    Packed {
        bytes: &'a [u8],
        pixel_bytes: usize,
    },
    Planes([&'a [u8]; 3]),
    Floats([&'a [f32]; 3]),
}

impl<'a> Row<'a> {
    pub fn words(words: &'a [u32]) -> Self {
        Self::Packed { bytes: bytemuck::cast_slice(words), pixel_bytes: 4 }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Memory for a row of any type. It only ever grows, and no vector in it lies across two cache lines.
#[derive(Clone, Default)]
pub(super) struct RowBuffer(Vec<CacheLine>);

impl RowBuffer {
    #[inline(always)]
    pub fn sized<T: Pod>(&mut self, count: usize) -> &mut [T] {
        if size_of_val(self.0.as_slice()) < count * size_of::<T>() {
            self.grow(count * size_of::<T>());
        }
        &mut bytemuck::cast_slice_mut(&mut self.0)[..count]
    }

    #[cold]
    fn grow(&mut self, bytes: usize) {
        self.0.resize(bytes.div_ceil(size_of::<CacheLine>()), CacheLine::zeroed());
    }

    pub fn get<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

/// The same for each channel.
#[derive(Clone, Default)]
pub(super) struct Planes(pub [RowBuffer; 3]);

impl Planes {
    #[inline(always)]
    pub fn sized<T: Pod>(&mut self, count: usize) -> [&mut [T]; 3] {
        self.sized_with_room(count, count)
    }

    /// The first `count` samples of planes that have `room`.
    #[inline(always)]
    pub fn sized_with_room<T: Pod>(&mut self, count: usize, room: usize) -> [&mut [T]; 3] {
        let [a, b, c] = &mut self.0;
        [&mut a.sized(room)[..count], &mut b.sized(room)[..count], &mut c.sized(room)[..count]]
    }

    /// With one channel, the first plane stands for all three.
    #[inline(always)]
    pub fn get<T: Pod>(&self, channels: usize) -> [&[T]; 3] {
        let [a, b, c] = &self.0;
        if channels == 1 { [a.get(); 3] } else { [a.get(), b.get(), c.get()] }
    }
}
