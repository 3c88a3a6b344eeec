//! Decodes chosen columns of an 8-bit row.

use fearless_simd::Level;

use super::line::LineReader;
use super::mosaic::Mosaic;
use super::pick::Picker;
use super::{Columns, DecodeMemory, gray, yuv};
use crate::backend::Lines;
use crate::backend::cpu::row::{Planes, Row, padded, room};
use crate::backend::cpu::{RowFilter, Scratch};
use crate::frame::YuvLayout;
use crate::plan::{Decoding, Gray, LineRule, Pass, YuvCoefficients};

pub(in crate::backend::cpu) struct ByteDecoder {
    rule: LineRule,
    reading: Reading,
    /// YUV and mosaics are decoded a whole span at a time, which is so much quicker that the picking comes afterwards.
    picker: Option<Picker>,
    gray: Option<Gray>,
    /// Those of the result.
    pub pixels: usize,
}

enum Reading {
    Packed {
        reader: LineReader,
        pixel_bytes: usize,
    },
    Planar(LineReader),
    /// The readers start at an even column, so `skipped` pixels come before the span.
    Yuv {
        luma: LineReader,
        chroma: LineReader,
        layout: YuvLayout,
        coefficients: YuvCoefficients,
        skipped: usize,
        pixels: usize,
    },
    Bayer(LineReader, Mosaic),
}

impl ByteDecoder {
    pub fn new(Pass { source, gray, .. }: &Pass, columns: &Columns) -> Self {
        let span = columns.span(source.width);
        let reading = match source.decoding {
            Decoding::Packed => {
                let pixel_bytes = source.pixel_bytes;
                Reading::Packed { reader: LineReader::new(columns, pixel_bytes), pixel_bytes: pixel_bytes as usize }
            }
            Decoding::Planar => Reading::Planar(LineReader::new(columns, 1)),
            Decoding::Yuv { layout, coefficients } => {
                let even = span.start / 2 * 2..span.end;
                let groups = even.start >> layout.chroma_shift..(even.end + 1) >> layout.chroma_shift;
                Reading::Yuv {
                    luma: LineReader::new(&Columns::Span(even.clone()), layout.luma_stride),
                    chroma: LineReader::new(&Columns::Span(groups), layout.chroma_stride),
                    layout,
                    coefficients,
                    skipped: span.start as usize % 2,
                    pixels: even.len(),
                }
            }
            Decoding::Bayer { red } => {
                let mosaic = Mosaic::new(source, red, span.clone());
                Reading::Bayer(LineReader::new(&Columns::Span(mosaic.columns_read()), 1), mosaic)
            }
            Decoding::Deep { .. } | Decoding::DeepBayer { .. } => {
                unreachable!("deep sources have a decoder of their own")
            }
        };
        let picker = match (&reading, columns) {
            (Reading::Yuv { .. } | Reading::Bayer(..), Columns::Runs { starts, length }) => {
                Some(Picker::new(starts.iter().map(|x| x - span.start).collect(), *length as usize))
            }
            _ => None,
        };
        Self { rule: source.line_rule(), reading, picker, gray: *gray, pixels: columns.count() }
    }

    /// Decodes the first of two rows. The second is the one that will be read next.
    pub fn decode<'a>(&self, level: Level, lines: Lines<'a>, rows: [u32; 2], memory: &'a mut DecodeMemory) -> Row<'a> {
        let DecodeMemory { lines: [first, second, third], planes, picked, gray: gray_memory, .. } = memory;
        let (numbers, upcoming) = (self.rule.lines(rows[0]), self.rule.lines(rows[1]));
        let read = |reader: &LineReader, n: usize, memory| reader.read(level, lines, [numbers[n], upcoming[n]], memory);
        let row = match &self.reading {
            Reading::Packed { reader, pixel_bytes: 1 } => Row::Planes([read(reader, 0, first); 3]),
            &Reading::Packed { ref reader, pixel_bytes } => Row::Packed { bytes: read(reader, 0, first), pixel_bytes },
            Reading::Planar(reader) => {
                Row::Planes([read(reader, 0, first), read(reader, 1, second), read(reader, 2, third)])
            }
            &Reading::Yuv { ref luma, ref chroma, layout, coefficients, skipped, pixels } => {
                let lines = [read(luma, 0, first), read(chroma, 1, second), read(chroma, 2, third)];
                let out = planes.sized_with_room(padded(pixels), room(pixels) + skipped);
                yuv::to_rgb(level, layout, coefficients, lines, out);
                let [red, green, blue] = planes.get(3);
                self.pick(level, [&red[skipped..], &green[skipped..], &blue[skipped..]], picked)
            }
            Reading::Bayer(reader, mosaic) => {
                let lines = [read(reader, 0, first), read(reader, 1, second), read(reader, 2, third)];
                mosaic.decode(level, lines, numbers[1], planes);
                self.pick(level, planes.get(3), picked)
            }
        };
        let Some(gray) = &self.gray else { return row };
        let plane = gray_memory.sized(room(self.pixels));
        gray::of_bytes(level, gray, row, &mut plane[..padded(self.pixels)]);
        Row::Planes([plane; 3])
    }

    fn pick<'a>(&self, level: Level, planes: [&'a [u8]; 3], memory: &'a mut Planes) -> Row<'a> {
        let Some(picker) = &self.picker else { return Row::Planes(planes) };
        for (plane, out) in planes.into_iter().zip(memory.sized(room(self.pixels).max(picker.bytes_stored()))) {
            picker.run(level, plane, plane, out);
        }
        Row::Planes(memory.get(3))
    }
}

/// With one tap for each output, decoding is all that there is to do.
impl RowFilter for ByteDecoder {
    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        self.decode(level, lines, [pass.rows.all()[output].index, pass.rows.upcoming(0, output)], &mut scratch.decoding)
    }
}
