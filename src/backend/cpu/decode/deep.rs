//! Decodes chosen columns of a row of 16-bit samples, floats or a tensor into planes of floats.

use fearless_simd::Level;

use super::line::LineReader;
use super::mosaic::Mosaic;
use super::{Columns, DecodeMemory, gray, samples};
use crate::backend::Lines;
use crate::backend::cpu::row::{Planes, padded, room};
use crate::plan::{Decoding, Gray, LineRule, Pass, Samples, Source};

pub(in crate::backend::cpu) struct DeepDecoder {
    source: Source,
    rule: LineRule,
    samples: Samples,
    gray: Option<Gray>,
    reader: LineReader,
    mosaic: Option<Mosaic>,
    /// The pixels that are read, and those that are made.
    counts: [usize; 2],
}

impl DeepDecoder {
    /// A mosaic's columns must be a span.
    pub fn new(Pass { source, gray, .. }: &Pass, columns: &Columns) -> Self {
        let (samples, mosaic) = match source.decoding {
            Decoding::Deep { samples } => (samples, None),
            Decoding::DeepBayer { samples, red } => {
                (samples, Some(Mosaic::new(source, red, columns.span(source.width))))
            }
            _ => unreachable!("8-bit sources have a decoder of their own"),
        };
        let of_mosaic = mosaic.as_ref().map(|mosaic| Columns::Span(mosaic.columns_read()));
        let read = of_mosaic.as_ref().unwrap_or(columns);
        let reader = LineReader::new(read, source.pixel_bytes);
        let counts = [read.count(), columns.count()];
        Self { source: *source, rule: source.line_rule(), samples, gray: *gray, reader, mosaic, counts }
    }

    /// Decodes the first of two rows. The second is the one that will be read next.
    ///
    /// The planes get their `room`, and the float after the last pixel is finite too.
    pub fn decode(&self, level: Level, lines: Lines, rows: [u32; 2], memory: &mut DecodeMemory, out: &mut Planes) {
        let (numbers, upcoming) = (self.rule.lines(rows[0]), self.rule.lines(rows[1]));
        let [pixels_read, pixels] = self.counts;
        let (channels, samples) = (self.source.distinct_channels(), self.samples.with_range(lines.range));
        let DecodeMemory { lines: [line_memory, ..], mosaic_lines, .. } = memory;
        let mut convert_line = |n: usize, channel: usize, out: &mut [f32]| {
            let line = self.reader.read(level, lines, [numbers[n], upcoming[n]], line_memory);
            samples::of_plane(level, &samples, channel, line, out);
        };

        if let Some(mosaic) = &self.mosaic {
            // The demosaicing reads two columns past its last step.
            let count = padded(pixels_read - 2) + 8;
            for (n, &line) in numbers.iter().enumerate() {
                mosaic_lines.load(line, |planes| convert_line(n, 0, planes.0[0].sized(count)));
            }
            let line = |n: usize| mosaic_lines.get(numbers[n]).0[0].get::<f32>();
            mosaic.decode(level, [line(0), line(1), line(2)], numbers[1], out);
        } else if self.source.channels.bytes == [0; 3] {
            for (channel, plane) in out.0.iter_mut().enumerate().take(channels) {
                convert_line(channel, channel, &mut plane.sized(room(pixels))[..padded(pixels)]);
            }
        } else {
            let line = self.reader.read(level, lines, [numbers[0], upcoming[0]], line_memory);
            let Source { pixel_bytes, channels, .. } = self.source;
            let planes = out.sized_with_room(padded(pixels), room(pixels));
            samples::of_pixels(level, &samples, line, pixel_bytes as usize, channels.bytes, planes);
        }
        self.finish(level, out);
    }

    /// The bytes of this row that are worth asking for ahead. Of a mosaic's three lines, only the last is new.
    pub fn bytes_of<'a>(&self, lines: Lines<'a>, row: u32) -> &'a [u8] {
        self.reader.span_of(lines.starting_at(self.rule.lines(row)[2]))
    }

    /// As `decode`, for a row that the pass before has made and not stored.
    pub fn decode_planes(&self, level: Level, planes: [&[f32]; 3], memory: &mut DecodeMemory, out: &mut Planes) {
        let pixels = self.counts[1];
        for (channel, (plane, out)) in planes.iter().zip(&mut out.0).enumerate().take(self.source.distinct_channels()) {
            let line =
                self.reader.read(level, Lines::packed(bytemuck::cast_slice(plane), 0), [0, 0], &mut memory.lines[0]);
            samples::of_plane(level, &self.samples, channel, line, &mut out.sized(room(pixels))[..padded(pixels)]);
        }
        self.finish(level, out);
    }

    fn finish(&self, level: Level, out: &mut Planes) {
        let (pixels, channels) = (self.counts[1], self.source.distinct_channels());
        if let Some(gray) = &self.gray {
            gray::of_floats(level, gray, channels, out.sized(padded(pixels)));
        }
        // The filter loads pairs, and so reads one float past the row. That has no weight, but must be finite.
        for plane in &mut out.0[..channels] {
            plane.sized(room(pixels))[padded(pixels)] = 0.0_f32;
        }
    }
}
