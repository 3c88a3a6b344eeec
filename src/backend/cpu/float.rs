//! Sums in float32. The kernels do the same operations in the same order.

use fearless_simd::{Level, dispatch};
use half::f16;

use super::decode::{RowDecoder, byte_of};
use super::{RowFilter, Scratch};
use crate::backend::Lines;
use crate::plan::{Decoding, Gray, Number, Pass, Samples, Source, Tap};

/// Three channels, and a fourth that fills a vector register.
pub(super) type Color = [f32; 4];

pub(super) struct Float {
    /// The distinct columns that have taps.
    columns: Vec<u32>,
    /// Each output's taps, side by side. Their indices are positions in `columns`.
    taps: Vec<Tap>,
    eight_bit: Option<RowDecoder>,
}

impl Float {
    pub fn new(pass: &Pass) -> Self {
        let mut table = pass.columns.clone();
        let columns = table.close_gaps();
        let taps = (0..table.outputs()).flat_map(|output| table.of(output)).collect();
        let eight_bit = if pass.source.is_deep() { None } else { Some(RowDecoder::new(pass, columns.iter().copied())) };
        Self { columns, taps, eight_bit }
    }

    fn decode_deep(&self, pass: &Pass, lines: Lines, y: u32, colors: &mut Vec<Color>) {
        let source = &pass.source;
        let line_numbers = source.lines(y);
        let rows = line_numbers.map(|line| lines.starting_at(line));
        let columns = self.columns.iter().map(|&x| source.column(x));
        match &source.decoding {
            Decoding::DeepBayer { samples, red } => {
                colors.extend(columns.map(|x| demosaic(samples, rows, [x, line_numbers[1]], *red)));
            }
            Decoding::Deep { samples, .. } => colors.extend(columns.map(|x| unpack(source, samples, rows, x))),
            _ => unreachable!("8-bit sources have a decoder"),
        }
        if let Some(Gray { float: [a, b, c], .. }) = pass.gray {
            colors.iter_mut().for_each(|color| color[0] = color[0] * a + color[1] * b + color[2] * c);
        }
    }
}

impl RowFilter for Float {
    type Pixel = Color;

    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines, output: usize, scratch: &'a mut Scratch) -> &'a [Color] {
        let Scratch { filtered, spare, words, colors: [decoded, sums], .. } = scratch;
        let mut filter_along_row = |y: u32, row: &mut Vec<Color>| {
            decoded.clear();
            match &self.eight_bit {
                Some(decoder) => {
                    decoder.decode(level, lines, [y, pass.rows.upcoming(0, output)], words, spare);
                    let float = |word: u32, index| byte_of(word, index) as f32;
                    decoded.extend(words.iter().map(|&it| [float(it, 0), float(it, 1), float(it, 2), float(it, 3)]));
                }
                None => self.decode_deep(pass, lines, y, decoded),
            }
            let weigh = |sum, tap: &Tap| add_weighted(sum, decoded[tap.index as usize], tap.float_weight());
            row.clear();
            row.extend(self.taps.chunks(pass.columns.per_output).map(|taps| taps.iter().fold([0.0; 4], weigh)));
        };
        sums.clear();
        sums.resize(pass.columns.outputs(), [0.0; 4]);
        for tap in pass.rows.of(output) {
            filtered.load(tap.index, |row| filter_along_row(tap.index, row));
            for (sum, &color) in sums.iter_mut().zip(filtered.get(tap.index)) {
                *sum = add_weighted(*sum, color, tap.float_weight());
            }
        }
        if let Some(scale) = pass.rounding_scale() {
            // Adding zero turns the -0 of a small negative sum into 0.
            dispatch!(level, _ => for sum in sums.as_flattened_mut() {
                *sum = (*sum * scale).round_ties_even() + 0.0;
            });
        }
        if pass.saturates() {
            sums.as_flattened_mut().iter_mut().for_each(|level| *level = level.clamp(0.0, 255.0));
        }
        sums
    }
}

#[inline(always)]
fn add_weighted([a, b, c, d]: Color, color: Color, weight: f32) -> Color {
    [a + color[0] * weight, b + color[1] * weight, c + color[2] * weight, d + color[3] * weight]
}

#[inline]
fn sample(samples: &Samples, channel: usize, bytes: &[u8]) -> f32 {
    let short = || [u16::from_le_bytes, u16::from_be_bytes][usize::from(samples.big_endian)]([bytes[0], bytes[1]]);
    let number = match samples.number {
        Number::F32 if samples.big_endian => f32::from_be_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]),
        Number::F32 => f32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]),
        Number::F16 => f16::from_bits(short()).to_f32(),
        Number::U16 => short().into(),
        Number::U8 => bytes[0].into(),
        Number::I8 => (bytes[0] as i8).into(),
    };
    let level = (number - samples.black) * samples.gain[channel] / samples.divisor + samples.bias[channel];
    if level.is_nan() { 0.0 } else { level.clamp(samples.range[0], samples.range[1]) }
}

fn unpack(source: &Source, samples: &Samples, rows: [&[u8]; 3], x: u32) -> Color {
    let (start, stride) = (x as usize * source.pixel_bytes as usize, source.channel_stride() as usize);
    let level = |channel: usize| sample(samples, channel, &rows[channel][start + channel * stride..]);
    [level(0), level(1), level(2), 0.0]
}

fn demosaic(samples: &Samples, rows: [&[u8]; 3], [x, y]: [u32; 2], [red_x, red_y]: [u32; 2]) -> Color {
    let at = |row: usize, x: u32| sample(samples, 0, &rows[row][x as usize * samples.number.size()..]);
    let sides = |row| at(row, x - 1) + at(row, x + 1);
    let (center, horizontal, vertical) = (at(1, x), sides(1), at(0, x) + at(2, x));
    let is_red_row = y % 2 == red_y;
    let is_green = (x % 2 == red_x) != is_red_row;
    let [own, green, other] = match is_green {
        false => [center, (horizontal + vertical) * 0.25, (sides(0) + sides(2)) * 0.25],
        true => [horizontal * 0.5, center, vertical * 0.5],
    };
    if is_red_row { [own, green, other, 0.0] } else { [other, green, own, 0.0] }
}
