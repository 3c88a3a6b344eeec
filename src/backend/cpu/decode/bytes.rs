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
    /// A mosaic is decoded a whole span at a time, which is so much quicker that the picking comes afterwards.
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
    /// A reader for each of Y, U and V, which gives every chosen pixel a sample of its own.
    PickedYuv([LineReader; 3], YuvCoefficients),
    Bayer(LineReader, Mosaic),
}

impl ByteDecoder {
    pub fn new(Pass { source, gray, target, .. }: &Pass, columns: &Columns) -> Self {
        let are_single = matches!(columns, Columns::Runs { length: 1, .. });
        let span = columns.span(source.width);
        let reading = match source.decoding {
            // The store makes floats straight from words, and single pixels are picked as those at no more cost.
            Decoding::Packed if source.pixel_bytes == 3 && are_single && target.elements.dtype().size() > 1 => {
                Reading::Packed { reader: LineReader::at(columns.iter().map(|x| x * 3), 4), pixel_bytes: 4 }
            }
            Decoding::Packed => {
                let pixel_bytes = source.pixel_bytes;
                Reading::Packed { reader: LineReader::new(columns, pixel_bytes), pixel_bytes: pixel_bytes as usize }
            }
            Decoding::Planar => Reading::Planar(LineReader::new(columns, 1)),
            Decoding::Yuv { layout, coefficients } if matches!(columns, Columns::Runs { .. }) => {
                let luma = LineReader::at(columns.iter().map(|x| x * layout.luma_stride + layout.luma_offset), 1);
                let group = |x: u32| (x >> layout.chroma_shift) * layout.chroma_stride;
                let chroma = |offset: u32| LineReader::at(columns.iter().map(|x| group(x) + offset), 1);
                Reading::PickedYuv([luma, chroma(layout.u_offset), chroma(layout.v_offset)], coefficients)
            }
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
            (Reading::Bayer(..), Columns::Runs { starts, length }) => {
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
                Row::Planes([&red[skipped..], &green[skipped..], &blue[skipped..]])
            }
            Reading::PickedYuv([y, u, v], coefficients) => {
                let samples = [read(y, 0, first), read(u, 1, second), read(v, 2, third)];
                let out = planes.sized_with_room(padded(self.pixels), room(self.pixels));
                yuv::picked_to_rgb(level, *coefficients, samples, out);
                Row::Planes(planes.get(3))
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

    fn prefetch(&self, pass: &Pass, lines: Lines, output: usize) {
        if let (Reading::Packed { reader, .. }, Some(tap)) = (&self.reading, pass.rows.all().get(output)) {
            reader.prefetch_parts(lines.starting_at(self.rule.lines(tap.index)[0]));
        }
    }
}
