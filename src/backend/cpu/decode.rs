//! Decodes chosen columns of an 8-bit row into 32-bit words, with a channel in each of the low three bytes.
//!
//! The loops over words are plain, and are compiled to vector code for each instruction set.

use fearless_simd::{Level, Simd, dispatch};

use super::gather::Gather;
use super::{RowFilter, Scratch};
use crate::backend::Lines;
use crate::frame::YuvLayout;
use crate::plan::{Decoding, GRAY_BITS, Gray, Pass, Source, YUV_BITS, YuvCoefficients};

/// Rows of words are padded to a multiple of this, so that vector loops have no remainder.
pub(super) const VECTOR: usize = 16;

/// Memory for the second and third line that a row is decoded from.
pub(super) type SpareRows = [Vec<u32>; 2];

pub(super) struct RowDecoder {
    source: Source,
    gray: Option<Gray>,
    columns: Vec<u32>,
    /// Packed pixels, luma, or a mosaic's pixel with its left and right neighbours.
    main: Gather,
    chroma: Gather,
}

impl RowDecoder {
    pub fn new(pass: &Pass, columns: impl IntoIterator<Item = u32>) -> Self {
        let source = pass.source;
        let mut columns: Vec<u32> = columns.into_iter().map(|x| source.column(x)).collect();
        columns.resize(columns.len().next_multiple_of(VECTOR), columns.last().copied().unwrap_or(0));
        let gather = |offset: &dyn Fn(u32) -> u32| Gather::new(columns.iter().copied().map(offset).collect());
        let (main, chroma) = match source.decoding {
            Decoding::Yuv { layout, .. } => (
                gather(&|x| x * layout.luma_stride + layout.luma_offset),
                gather(&|x| (x >> layout.chroma_shift) * layout.chroma_stride),
            ),
            Decoding::Bayer { .. } => (gather(&|x| x - 1), Gather::new(Vec::new())),
            _ => (gather(&|x| x * source.pixel_bytes), Gather::new(Vec::new())),
        };
        Self { source, gray: pass.gray, columns, main, chroma }
    }

    /// Decodes the first of two `rows` into `words`, which it sizes, and prefetches the second.
    pub fn decode(&self, level: Level, lines: Lines, rows: [u32; 2], words: &mut Vec<u32>, spare: &mut SpareRows) {
        for row in std::iter::once(&mut *words).chain(&mut *spare) {
            row.resize(self.columns.len(), 0);
        }
        dispatch!(level, simd => self.decode_with(simd, lines, rows, words, spare));
    }

    #[inline(always)]
    fn decode_with<S: Simd>(&self, simd: S, lines: Lines, rows: [u32; 2], words: &mut [u32], spare: &mut SpareRows) {
        let [numbers, upcoming] = [self.source.lines(rows[0]), self.source.lines(rows[1])];
        let line = |n: usize| [lines.starting_at(numbers[n]), lines.starting_at(upcoming[n])];
        let [second_words, third_words] = spare;
        self.main.run(simd, line(0), words);
        match self.source.decoding {
            Decoding::Yuv { layout, coefficients } => {
                self.chroma.run(simd, line(1), second_words);
                if self.source.is_planar_yuv() {
                    self.chroma.run(simd, line(2), third_words);
                    for (group, &second_plane) in second_words.iter_mut().zip(&*third_words) {
                        *group = byte_of(*group, 0) | second_plane << 8;
                    }
                }
                yuv_to_rgb(words, second_words, layout, coefficients);
            }
            Decoding::Bayer { red: [red_x, red_y] } => {
                self.main.run(simd, line(1), second_words);
                self.main.run(simd, line(2), third_words);
                let is_red_row = numbers[1] % 2 == red_y;
                demosaic(words, second_words, third_words, &self.columns, red_x ^ u32::from(!is_red_row), is_red_row);
            }
            _ => {}
        }
        if let Some(Gray { integer: [a, b, c], .. }) = self.gray {
            for word in words {
                let sum = byte_of(*word, 0) * a + byte_of(*word, 1) * b + byte_of(*word, 2) * c;
                *word = (sum + (1 << (GRAY_BITS - 1))) >> GRAY_BITS;
            }
        }
    }
}

/// With one tap for each output, decoding is all that there is to do.
impl RowFilter for RowDecoder {
    type Pixel = u32;

    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines, output: usize, scratch: &'a mut Scratch) -> &'a [u32] {
        let rows = [pass.rows.all[output].index, pass.rows.upcoming(0, output)];
        self.decode(level, lines, rows, &mut scratch.words, &mut scratch.spare);
        &scratch.words
    }
}

#[inline(always)]
pub(super) fn byte_of(word: u32, index: u32) -> u32 {
    (word >> (8 * index)) & 0xff
}

#[inline(always)]
fn yuv_to_rgb(words: &mut [u32], chroma: &[u32], layout: YuvLayout, k: YuvCoefficients) {
    for (word, &chroma) in words.iter_mut().zip(chroma) {
        let luma = (byte_of(*word, 0) as i32 - k.black).max(0) * k.luma + (1 << (YUV_BITS - 1));
        let (u, v) = (byte_of(chroma, layout.u_offset) as i32 - 128, byte_of(chroma, layout.v_offset) as i32 - 128);
        let level = |chroma: i32| ((luma + chroma) >> YUV_BITS).clamp(0, 255) as u32;
        *word = level(k.red_v * v) | level(k.green_u * u + k.green_v * v) << 8 | level(k.blue_u * u) << 16;
    }
}

/// OpenCV's bilinear demosaicing. `words` holds the row above on entry. This row's red or blue
/// samples are in the columns of this `parity`.
#[inline(always)]
fn demosaic(words: &mut [u32], row: &[u32], below: &[u32], columns: &[u32], parity: u32, is_red_row: bool) {
    let (own_shift, other_shift) = if is_red_row { (0, 16) } else { (16, 0) };
    let sides = |word| byte_of(word, 0) + byte_of(word, 2);
    for (((word, &row), &below), &x) in words.iter_mut().zip(row).zip(below).zip(columns) {
        let (center, horizontal, vertical) = (byte_of(row, 1), sides(row), byte_of(*word, 1) + byte_of(below, 1));
        let is_green = x % 2 != parity;
        let own = if is_green { (horizontal + 1) >> 1 } else { center };
        let green = if is_green { center } else { (horizontal + vertical + 2) >> 2 };
        let other = if is_green { (vertical + 1) >> 1 } else { (sides(*word) + sides(below) + 2) >> 2 };
        *word = own << own_shift | green << 8 | other << other_shift;
    }
}
