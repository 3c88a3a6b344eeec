//! The kind of JPEG that cameras send: grey or YCbCr, in one baseline scan. The GPU decodes only these.

use std::ops::Range;

use zune_jpeg::zune_core::colorspace::ColorSpace;

use super::huffman::{Code, HuffmanTable};
use super::mcu::Coding;
use super::structure::{FIRST_RESTART, SegmentReader, read_to_marker};
use super::{is_jpeg, orientation, read_headers, scan, with_tables};
use crate::frame::compressed::meaning;
use crate::frame::{Encoding, Frame, FrameError, FrameFormat, Orientation, Plane};

/// ITU-T T.81 allows no more.
const MOST_MCU_BLOCKS: usize = 10;
/// libjpeg does not interpolate the chroma of a narrower picture.
const NARROWEST: u32 = 5;

/// All that such a file says before its scan's data.
pub(crate) struct Baseline {
    /// These very bytes, since a camera's next file mostly starts with the same.
    pub header: Vec<u8>,
    /// Grey or RGB.
    pub format: FrameFormat,
    /// The blocks in an MCU, across and down, of the luma and of each chroma component.
    pub sampling: [[usize; 2]; 2],
    /// For each component, in zigzag order.
    pub quantisation: Vec<[u16; 64]>,
    restart_interval: usize,
    tables: [[Option<HuffmanTable>; 4]; 2],
    /// The numbers of the DC and the AC table, for the luma and for the chroma.
    table_numbers: [[usize; 2]; 2],
    orientation: Orientation,
}

/// Where a scan's data was put, without its stuffing and markers.
pub(crate) struct Unstuffed {
    /// Each starts at a multiple of four.
    pub intervals: Vec<Range<usize>>,
    ends_at_marker: bool,
}

impl Baseline {
    /// Nothing for a file of another kind, or with a header that the CPU's decoder would refuse.
    pub fn read(data: &[u8]) -> Option<Self> {
        let mut reader = SegmentReader::new(Some(data).filter(|data| is_jpeg(data))?);
        let [_, selectors @ .., _, _, _] = reader.next_scan().ok()? else { return None };
        let selectors = selectors.as_chunks::<2>().0;
        let ids = reader.components.iter().map(|component| component.id);
        if reader.is_progressive || !selectors.iter().map(|&[id, _]| id).eq(ids) {
            return None;
        }
        let (sampling, numbers) = match (&reader.components[..], selectors) {
            ([_], &[[_, only]]) => ([[1, 1], [0, 0]], [only; 2]),
            ([luma, blue, red], &[[_, of_luma], [_, of_blue], [_, of_red]])
                if blue.sampling == red.sampling && of_blue == of_red && is_usual(luma.sampling, blue.sampling) =>
            {
                ([luma.sampling, blue.sampling], [of_luma, of_blue])
            }
            _ => return None,
        };

        let header = &data[..data.len() - reader.rest.len()];
        let completed = with_tables(header, &reader);
        let (decoder, format) = read_headers(&completed).ok()?;
        let color_space = if selectors.len() == 1 { ColorSpace::Luma } else { ColorSpace::YCbCr };
        if decoder.input_colorspace()? != color_space || format.width < NARROWEST {
            return None;
        }
        let steps = quantisation_tables(&reader.quantisation)?;
        let quantisation = reader.components.iter().map(|it| *steps.get(usize::from(it.quantisation))?);
        let baseline = Self {
            header: header.into(),
            format,
            sampling,
            quantisation: quantisation.collect::<Option<_>>()?,
            restart_interval: reader.restart_interval,
            tables: reader.tables,
            table_numbers: numbers.map(|both| [both >> 4, both & 15].map(usize::from)),
            orientation: orientation(&decoder),
        };
        baseline.mcu().is_some().then_some(baseline)
    }

    /// Across and down.
    pub fn mcus(&self) -> [usize; 2] {
        let [across, down] = self.sampling[0];
        [(self.format.width as usize).div_ceil(8 * across), (self.format.height as usize).div_ceil(8 * down)]
    }

    pub fn mcu_blocks(&self) -> usize {
        let [luma, chroma] = self.sampling.map(|[across, down]| across * down);
        luma + 2 * chroma
    }

    pub fn blocks(&self) -> usize {
        self.mcus().iter().product::<usize>() * self.mcu_blocks()
    }

    /// The blocks from one restart marker to the next.
    pub fn interval_blocks(&self) -> usize {
        if self.restart_interval == 0 { self.blocks() } else { self.restart_interval * self.mcu_blocks() }
    }

    pub fn intervals(&self) -> usize {
        self.blocks().div_ceil(self.interval_blocks())
    }

    /// The codes for DC and for AC, of the luma and then of the chroma.
    pub fn codes(&self) -> [[&[Code]; 2]; 2] {
        [0, 1].map(|kind| [0, 1].map(|class| self.table(kind, class).map_or(&[][..], |table| &table.codes)))
    }

    fn table(&self, kind: usize, class: usize) -> Option<&HuffmanTable> {
        self.tables[class].get(self.table_numbers[kind][class])?.as_ref()
    }

    /// Nothing, if a table is missing.
    fn mcu(&self) -> Option<Vec<Coding<'_>>> {
        let luma_blocks = self.sampling[0].iter().product();
        let kinds = (0..self.mcu_blocks()).map(|block| usize::from(block >= luma_blocks));
        kinds.map(|kind| Some(Coding::Baseline { dc: self.table(kind, 0)?, ac: self.table(kind, 1)? })).collect()
    }

    /// The room that [`unstuff`](Self::unstuff) may need for this file.
    pub fn most_unstuffed_bytes(&self, file: &[u8]) -> usize {
        file.len() - self.header.len() + 4 * self.intervals()
    }

    /// Copies the scan of a file with this header to `out`. Gives nothing if an interval is missing.
    pub fn unstuff(&self, file: &[u8], out: &mut [u8]) -> Option<Unstuffed> {
        let (mut rest, count) = (&file[self.header.len()..], self.intervals());
        let (mut intervals, mut end) = (Vec::with_capacity(count), 0_usize);
        loop {
            let start = end.next_multiple_of(4);
            end = start;
            let marker = read_to_marker(&mut rest, |bytes| {
                out[end..][..bytes.len()].copy_from_slice(bytes);
                end += bytes.len();
            });
            let restart = FIRST_RESTART + (intervals.len() % 8) as u8;
            intervals.push(Some(start..end).filter(|interval| !interval.is_empty())?);
            if intervals.len() == count {
                return Some(Unstuffed { intervals, ends_at_marker: marker.is_some() });
            }
            marker.filter(|&marker| marker == restart)?;
            rest = &rest[2..];
        }
    }

    /// Whether the CPU would accept a scan whose codes are all valid, and whose intervals' last blocks end at these bits
    /// of `data`. Stray bytes before a restart marker are left to the CPU, whose decoder has its own way with them.
    pub fn ends_well(&self, scan: &Unstuffed, data: &[u8], ends: &[u32]) -> bool {
        let ([others @ .., last], [other_ends @ .., end]) = (&scan.intervals[..], ends) else { return false };
        let (start, end) = (last.start * 8, *end as usize);
        let check_end = |mcu: Vec<Coding>| scan::check_end(&data[last.clone()], end - start, &mcu, scan.ends_at_marker);
        others.iter().zip(other_ends).all(|(interval, end)| end.div_ceil(8) as usize == interval.end)
            && (start + 1..=last.end * 8).contains(&end)
            && self.mcu().is_some_and(|mcu| check_end(mcu).is_ok())
    }

    /// The frame that the file's pixels are. `label` is its message's `format`.
    pub fn frame<'a>(
        &self,
        pixels: Plane<'a>,
        label: &str,
        input_encoding: Option<Encoding>,
    ) -> Result<Frame<'a>, FrameError> {
        let (format, encoding_origin) = meaning(self.format, label, input_encoding)?;
        let orientation = self.orientation;
        Ok(Frame { format, first: pixels, chroma: None, stated_step: None, encoding_origin, orientation })
    }
}

/// 4:4:4, 4:2:2, 4:4:0, 4:2:0, 4:1:1 and 4:1:0, however their factors are written.
fn is_usual(luma: [usize; 2], chroma: [usize; 2]) -> bool {
    let blocks = luma[0] * luma[1] + 2 * chroma[0] * chroma[1];
    matches!(luma, [1 | 2 | 4, 1 | 2])
        && (0..2).all(|axis| luma[axis].is_multiple_of(chroma[axis]))
        && blocks <= MOST_MCU_BLOCKS
}

/// The tables that these segments define, by number. Nothing, if one is malformed or has a step of 0.
fn quantisation_tables(segments: &[&[u8]]) -> Option<[Option<[u16; 64]>; 4]> {
    let mut tables = [None; 4];
    for mut definitions in segments.iter().copied() {
        while let Some(&name) = definitions.split_off_first() {
            let step_bytes = *[1, 2].get(usize::from(name >> 4))?;
            let bytes = definitions.split_off(..64 * step_bytes)?;
            let step = |n: usize| {
                bytes[n * step_bytes..][..step_bytes].iter().fold(0, |high, &low| high << 8 | u16::from(low))
            };
            let steps: [u16; 64] = std::array::from_fn(step);
            *tables.get_mut(usize::from(name & 15))? = Some(Some(steps).filter(|steps| !steps.contains(&0))?);
        }
    }
    Some(tables)
}
