//! Writes pixels and padding as tensor elements.

mod arithmetic;

use std::sync::Arc;

use fearless_simd::{Level, dispatch};

use self::arithmetic::{Affine, Arithmetic, Dividing, Levels, Multiplying, OfWords, Run};
use super::interleave::{byte_planes, join, pack, split};
use super::row::{Planes, Row, RowBuffer, padded, room};
use crate::plan::{Elements, Target};
use crate::recipe::{Dtype, Layout, Normalization};

pub(super) struct Store {
    elements: Elements,
    arithmetic: Arithmetic,
    for_bytes: ByteConversion,
    /// Whether every channel makes the same element of a level.
    are_channels_alike: bool,
}

/// The quickest way that gives each 8-bit level the element that the table has for it.
#[derive(Clone, Copy, PartialEq)]
enum ByteConversion {
    /// The elements are bytes, and this is added to each level.
    Shift(u8),
    Affine,
    Multiplying,
    Table,
}

#[derive(Default)]
pub(super) struct StoreMemory {
    planes: Planes,
    interleaved: RowBuffer,
}

impl Store {
    pub fn new(level: Level, elements: &Elements) -> Self {
        let normalization @ Normalization { mean, std, dtype, .. } = elements.values.normalization;
        let table = &elements.values.table;
        let mut store = Self {
            elements: elements.clone(),
            arithmetic: Arithmetic::new(normalization),
            for_bytes: ByteConversion::Table,
            are_channels_alike: mean == [mean[0]; 3]
                && std == [std[0]; 3]
                && table[1] == table[0]
                && table[2] == table[0],
        };
        let expected = store.convert_every_level(level);
        let shift = (dtype.size() == 1).then_some(ByteConversion::Shift(expected[0]));
        // The arithmetic knows nothing of a fourth channel.
        let formulas =
            [ByteConversion::Affine, ByteConversion::Multiplying].into_iter().filter(|_| elements.channels < 4);
        for conversion in shift.into_iter().chain(formulas).chain([ByteConversion::Table]) {
            store.for_bytes = conversion;
            if store.convert_every_level(level) == expected {
                break;
            }
        }
        store
    }

    /// The elements of one channel after another.
    fn convert_every_level(&self, level: Level) -> Vec<u8> {
        let (levels, run_bytes) = (Vec::from_iter(0..=255), 256 * self.elements.dtype().size());
        let mut elements = vec![0; 3 * run_bytes];
        for (plane, out) in elements.chunks_mut(run_bytes).enumerate() {
            self.convert_bytes(level, &levels, Run::Plane(plane), out);
        }
        elements
    }

    pub fn is_for(&self, Elements { channels, layout, source_channels, values }: &Elements) -> bool {
        let own = &self.elements;
        (own.channels, own.layout, own.source_channels) == (*channels, *layout, *source_channels)
            && (Arc::ptr_eq(&own.values, values) || own.values == *values)
    }

    /// Writes so many pixels of a row, to a run in each of the tensor's planes.
    pub fn write(&self, level: Level, row: Row, pixels: usize, memory: &mut StoreMemory, out: [&mut [u8]; 3]) {
        let &Elements { channels, layout, source_channels, .. } = &self.elements;
        if layout == Layout::Nchw {
            return self.write_planes(level, row, pixels, &mut memory.planes, out);
        }
        let [out, ..] = out;
        match row {
            Row::Floats(floats) => self.write_float_pixels(level, floats, pixels, &mut memory.planes, out),
            _ if self.for_bytes == ByteConversion::Shift(0) => pack(level, row, source_channels, channels, out),
            Row::Packed { bytes, pixel_bytes: 3 } if channels == 3 && source_channels == [0, 1, 2] => {
                self.convert_bytes(level, bytes, Run::Interleaved, out);
            }
            _ => {
                let levels = memory.interleaved.sized::<u8>(room(pixels) * channels);
                pack(level, row, source_channels, channels, &mut levels[..pixels * channels]);
                self.convert_bytes(level, levels, Run::Interleaved, out);
            }
        }
    }

    /// Whether all the channels have the first one's elements, as they may for a grey frame.
    fn repeats_first_channel(&self) -> bool {
        self.are_channels_alike && self.elements.source_channels == [0; 3]
    }

    fn write_planes(&self, level: Level, row: Row, pixels: usize, memory: &mut Planes, out: [&mut [u8]; 3]) {
        let &Elements { channels, source_channels, .. } = &self.elements;
        let computes = matches!(self.for_bytes, ByteConversion::Affine | ByteConversion::Multiplying);
        let is_unchanged = self.for_bytes == ByteConversion::Shift(0) && source_channels != [0; 3];
        let row = match row {
            Row::Packed { bytes, pixel_bytes: 3 } if is_unchanged => {
                let [a, b, c] = out;
                return split(level, bytes, if source_channels[0] == 0 { [a, b, c] } else { [c, b, a] });
            }
            Row::Packed { pixel_bytes: 4, .. } if computes => row,
            Row::Packed { .. } => {
                Row::Planes(byte_planes(level, row, pixels, if source_channels == [0; 3] { 1 } else { 3 }, memory))
            }
            _ => row,
        };
        let write = |plane: usize, out: &mut [u8]| match row {
            Row::Floats(floats) => self.convert_floats(level, floats[source_channels[plane]], plane, out),
            Row::Planes(planes) => self.convert_bytes(level, planes[source_channels[plane]], Run::Plane(plane), out),
            Row::Packed { bytes, .. } => {
                self.compute(level, OfWords(bytes, source_channels[plane]), Run::Plane(plane), out)
            }
        };
        let [first, second, third] = out;
        write(0, first);
        for (plane, out) in (1..channels).zip([second, third]) {
            if self.repeats_first_channel() { out.copy_from_slice(first) } else { write(plane, out) }
        }
    }

    /// The elements are made a plane at a time, and only then interleaved, since they are often narrower than floats.
    fn write_float_pixels(
        &self,
        level: Level,
        floats: [&[f32]; 3],
        pixels: usize,
        memory: &mut Planes,
        out: &mut [u8],
    ) {
        let Elements { channels, source_channels, values, .. } = &self.elements;
        let (size, mut planes) = (self.elements.dtype().size(), [&[][..]; 3]);
        for (plane, memory) in memory.0.iter_mut().enumerate() {
            planes[plane] = if values.is_plain && size == 4 {
                bytemuck::cast_slice(floats[source_channels[plane]])
            } else if plane > 0 && self.repeats_first_channel() {
                planes[0]
            } else {
                let elements = memory.sized(padded(pixels) * size);
                self.convert_floats(level, floats[source_channels[plane]], plane, elements);
                elements
            };
        }
        let alpha = (*channels == 4).then_some(values.alpha());
        match size {
            1 => join(level, planes, alpha.map(|it| it as u8), out),
            2 => join(level, planes, alpha.map(|it| it as u16), out),
            _ => join(level, planes, alpha, out),
        }
    }

    fn convert_floats(&self, level: Level, levels: &[f32], plane: usize, out: &mut [u8]) {
        if self.elements.values.is_plain && self.elements.dtype() == Dtype::Float32 {
            return out.copy_from_slice(&bytemuck::cast_slice(levels)[..out.len()]);
        }
        self.arithmetic.run::<Dividing, _>(level, levels, Run::Plane(plane), out);
    }

    fn convert_bytes(&self, level: Level, levels: &[u8], run: Run, out: &mut [u8]) {
        match self.for_bytes {
            ByteConversion::Shift(0) => out.copy_from_slice(&levels[..out.len()]),
            ByteConversion::Shift(shift) => dispatch!(level, _ => for (element, level) in out.iter_mut().zip(levels) {
                *element = level.wrapping_add(shift);
            }),
            ByteConversion::Affine | ByteConversion::Multiplying => self.compute(level, levels, run, out),
            ByteConversion::Table => match self.elements.dtype() {
                Dtype::Float32 => self.look_up::<4>(levels, run, out),
                Dtype::Float16 => self.look_up::<2>(levels, run, out),
                Dtype::Uint8 | Dtype::Int8 => self.look_up::<1>(levels, run, out),
            },
        }
    }

    fn compute(&self, level: Level, levels: impl Levels, run: Run, out: &mut [u8]) {
        match self.for_bytes {
            ByteConversion::Affine => self.arithmetic.run::<Affine, _>(level, levels, run, out),
            _ => self.arithmetic.run::<Multiplying, _>(level, levels, run, out),
        }
    }

    fn look_up<const SIZE: usize>(&self, levels: &[u8], run: Run, out: &mut [u8]) {
        let Elements { channels, values, .. } = &self.elements;
        let element = |channel: usize, level: u8| -> [u8; SIZE] {
            std::array::from_fn(|byte| values.table[channel][usize::from(level)].to_le_bytes()[byte])
        };
        let out = out.as_chunks_mut::<SIZE>().0;
        if let Run::Plane(plane) = run {
            return out.iter_mut().zip(levels).for_each(|(out, &level)| *out = element(plane, level));
        }
        for (out, pixel) in out.chunks_exact_mut(*channels).zip(levels.chunks_exact(*channels)) {
            out[..3].copy_from_slice(&[element(0, pixel[0]), element(1, pixel[1]), element(2, pixel[2])]);
        }
    }
}

/// Writes everything but the content. `line` is memory for a row of padding.
pub(super) fn pad(target: &Target, line: &mut Vec<u8>, entry: &mut [u8]) {
    if target.columns.len() == target.width && target.rows.len() == target.height {
        return;
    }
    let Elements { values, channels, .. } = &target.elements;
    let (size, pixel_bytes) = (target.elements.dtype().size(), target.elements.pixel_bytes());
    let [a, b, c] = values.padding;
    for (plane, rows) in entry.chunks_exact_mut(target.plane_bytes()).enumerate() {
        line.clear();
        for element in &[a, b, c, values.alpha()][plane..][..channels / target.elements.planes()] {
            line.extend(&element.to_le_bytes()[..size]);
        }
        while line.len() < target.row_bytes() {
            line.extend_from_within(..line.len().min(target.row_bytes() - line.len()));
        }
        for (y, row) in rows.chunks_exact_mut(target.row_bytes()).enumerate() {
            let content = if target.rows.contains(&y) { target.columns.clone() } else { 0..0 };
            let (start, end) = (content.start * pixel_bytes, content.end * pixel_bytes);
            row[..start].copy_from_slice(&line[..start]);
            row[end..].copy_from_slice(&line[end..]);
        }
    }
}
