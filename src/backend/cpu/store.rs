//! Writes pixels and padding as tensor elements.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x16};

use super::decode::byte_of;
use super::float::Color;
use crate::plan::{Elements, Target};
use crate::recipe::{Dtype, Layout};

pub(super) trait Pixel: bytemuck::Pod + Send + Sync {
    /// Fills `row`, a run of this `plane`, from the start of `pixels`.
    fn store(level: Level, elements: &Elements, plane: usize, pixels: &[Self], row: &mut [u8]);
}

impl Pixel for u32 {
    fn store(level: Level, elements: &Elements, plane: usize, words: &[u32], row: &mut [u8]) {
        let is_plain = elements.is_plain;
        match (elements.dtype(), elements.layout) {
            (Dtype::Float32, Layout::Nchw) if is_plain => {
                dispatch!(level, _ => store_floats(words, elements.source_channels[plane] as u32, row));
            }
            (Dtype::Uint8, _) if is_plain => dispatch!(level, simd => store_bytes(simd, elements, plane, words, row)),
            (Dtype::Uint8, _) if elements.channels == 4 => store_levels(elements, words, row),
            _ => store_each(elements, plane, bytemuck::cast_slice(words), row, |pixel: &[u8; 4], channel| {
                elements.table[channel][usize::from(pixel[elements.source_channels[channel]])]
            }),
        }
    }
}

impl Pixel for Color {
    fn store(_: Level, elements: &Elements, plane: usize, colors: &[Color], row: &mut [u8]) {
        let level = |color: &Color, channel: usize| color[elements.source_channels[channel]];
        let normalization = elements.normalization;
        if elements.is_plain && elements.dtype() == Dtype::Float32 {
            store_each(elements, plane, colors, row, |color, channel| level(color, channel).to_bits());
        } else {
            store_each(elements, plane, colors, row, |color, channel| {
                normalization.element(channel, level(color, channel))
            });
        }
    }
}

#[inline(always)]
fn store_floats(words: &[u32], channel: u32, row: &mut [u8]) {
    for (element, &word) in row.as_chunks_mut().0.iter_mut().zip(words) {
        *element = (byte_of(word, channel) as f32).to_le_bytes();
    }
}

/// Leaves a camera's changed levels for the next pass, a word at a time.
fn store_levels(Elements { table, source_channels, .. }: &Elements, words: &[u32], row: &mut [u8]) {
    for (out, &word) in row.as_chunks_mut().0.iter_mut().zip(words) {
        let level = |channel: usize| table[channel][byte_of(word, source_channels[channel] as u32) as usize];
        *out = (level(0) | level(1) << 8 | level(2) << 16).to_le_bytes();
    }
}

/// 8-bit pixels have four channels only between two passes, where they are stored as they are.
#[inline(always)]
fn store_bytes<S: Simd>(simd: S, elements: &Elements, plane: usize, words: &[u32], mut row: &mut [u8]) {
    let pixel_bytes = elements.pixel_bytes();
    let mut bytes = bytemuck::cast_slice::<u32, u8>(words);
    if pixel_bytes == 4 {
        return row.copy_from_slice(&bytes[..row.len()]);
    }
    let mut pattern = [0; 16];
    for (pixel, places) in pattern.chunks_exact_mut(pixel_bytes).take(4).enumerate() {
        for (place, channel) in places.iter_mut().zip(&elements.source_channels[plane..]) {
            *place = (pixel * 4 + channel) as u8;
        }
    }
    // Each store spills into the next pixels' place, and the next store overwrites that.
    while row.len() >= 16 {
        u8x16::from_slice(simd, &bytes[..16]).swizzle_dyn(pattern).store_slice(&mut row[..16]);
        (bytes, row) = (&bytes[16..], &mut row[4 * pixel_bytes..]);
    }
    for (elements, pixel) in row.chunks_exact_mut(pixel_bytes).zip(bytes.chunks_exact(4)) {
        elements.iter_mut().zip(pattern).for_each(|(element, channel)| *element = pixel[usize::from(channel)]);
    }
}

/// Stores `element(pixel, channel)` for each channel of this plane.
#[inline(always)]
fn store_each<P>(elements: &Elements, plane: usize, pixels: &[P], row: &mut [u8], element: impl Fn(&P, usize) -> u32) {
    match elements.dtype().size() {
        1 => store_sized::<1, P>(elements, plane, pixels, row, element),
        2 => store_sized::<2, P>(elements, plane, pixels, row, element),
        _ => store_sized::<4, P>(elements, plane, pixels, row, element),
    }
}

#[inline(always)]
fn store_sized<const SIZE: usize, P>(
    elements: &Elements,
    plane: usize,
    pixels: &[P],
    row: &mut [u8],
    element: impl Fn(&P, usize) -> u32,
) {
    let bytes = |element: u32| std::array::from_fn(|byte| element.to_le_bytes()[byte]);
    let row = row.as_chunks_mut::<SIZE>().0;
    if elements.layout == Layout::Nchw {
        return row.iter_mut().zip(pixels).for_each(|(out, pixel)| *out = bytes(element(pixel, plane)));
    }
    for (out, pixel) in row.chunks_exact_mut(elements.channels).zip(pixels) {
        out[..3].copy_from_slice(&[bytes(element(pixel, 0)), bytes(element(pixel, 1)), bytes(element(pixel, 2))]);
        out[3..].fill(bytes(elements.alpha()));
    }
}

/// Writes everything but the content.
pub(super) fn pad(target: &Target, entry: &mut [u8]) {
    let elements = &target.elements;
    let nothing = vec![(); target.width];
    for (plane, rows) in entry.chunks_exact_mut(target.plane_bytes()).enumerate() {
        let fill = |run: &mut [u8]| store_each(elements, plane, &nothing, run, |(), channel| elements.padding[channel]);
        for (y, row) in rows.chunks_exact_mut(target.row_bytes()).enumerate() {
            let content = if target.rows.contains(&y) { target.columns.clone() } else { 0..0 };
            fill(&mut row[..content.start * elements.pixel_bytes()]);
            fill(&mut row[content.end * elements.pixel_bytes()..]);
        }
    }
}
