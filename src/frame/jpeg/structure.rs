//! Follows a JPEG's segments until its scans have given every coefficient of the picture.

use super::huffman::{self, HuffmanTable};
use super::mcu::{AcBand, Coding};
use super::scan::{self, JpegError};
use crate::frame::FrameError;
use crate::frame::format::check_size;

const BASELINE: u8 = 0xc0;
const PROGRESSIVE: u8 = 0xc2;
const HUFFMAN_TABLES: u8 = 0xc4;
pub(super) const FIRST_RESTART: u8 = 0xd0;
const END_OF_IMAGE: u8 = 0xd9;
const START_OF_SCAN: u8 = 0xda;
const QUANTISATION_TABLES: u8 = 0xdb;
const RESTART_INTERVAL: u8 = 0xdd;

/// Encoders write about ten, and each one costs a pass over the picture.
const MOST_SCANS: usize = 100;

pub(super) struct ColorComponent {
    pub id: u8,
    /// Its blocks in an MCU, across and down.
    pub sampling: [usize; 2],
    /// The number of its table.
    pub quantisation: u8,
    /// The coefficients whose last bit has been sent.
    complete: u64,
    /// For each block, the AC coefficients that are not 0. Only a progressive file needs these.
    nonzero: Vec<u64>,
}

#[derive(Default)]
pub(super) struct SegmentReader<'a> {
    pub rest: &'a [u8],
    pub uses_standard_tables: bool,
    size: [usize; 2],
    pub is_progressive: bool,
    pub components: Vec<ColorComponent>,
    /// For DC and for AC, by number.
    pub tables: [[Option<HuffmanTable>; 4]; 2],
    /// The segments that define them. The check has no use for their values.
    pub quantisation: Vec<&'a [u8]>,
    /// MCUs from one restart marker to the next, or 0 for no such markers.
    pub restart_interval: usize,
}

impl From<JpegError> for FrameError {
    fn from(error: JpegError) -> Self {
        FrameError::undecodable(error)
    }
}

/// Reads to the end of the last scan.
pub(super) fn check(data: &[u8]) -> Result<SegmentReader<'_>, FrameError> {
    let mut reader = SegmentReader::new(data);
    for _ in 0..MOST_SCANS {
        let header = reader.next_scan()?;
        reader.check_scan(header)?;
        if reader.components.iter().all(|component| component.complete == u64::MAX) {
            return Ok(reader);
        }
    }
    reader.next_scan()?;
    Err(JpegError::TooManyScans(MOST_SCANS).into())
}

/// Moves on to the next marker and names it, if there is one. `keep` gets the bytes on the way, unstuffed.
pub(super) fn read_to_marker(rest: &mut &[u8], mut keep: impl FnMut(&[u8])) -> Option<u8> {
    loop {
        let plain = memchr::memchr(0xff, rest).unwrap_or(rest.len());
        let is_stuffed = rest.get(plain + 1) == Some(&0);
        keep(rest.split_off(..plain + usize::from(is_stuffed))?);
        match **rest {
            [0, ..] | [_, 0xff, ..] | [_] => *rest = &rest[1..],
            [_, marker, ..] => return Some(marker),
            [] => return None,
        }
    }
}

impl<'a> SegmentReader<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self { rest: data, ..Default::default() }
    }

    /// Reads up to the next scan's data, and returns that scan's header.
    pub fn next_scan(&mut self) -> Result<&'a [u8], FrameError> {
        loop {
            match self.next_segment().ok_or(JpegError::Short)? {
                (marker @ BASELINE..=PROGRESSIVE, header) => self.start_picture(header, marker == PROGRESSIVE)?,
                (HUFFMAN_TABLES, definitions) => self.define_tables(definitions).ok_or(JpegError::Damaged)?,
                (0xc3..=0xcf, _) => return Err(JpegError::Unsupported.into()),
                (QUANTISATION_TABLES, definitions) => self.quantisation.push(definitions),
                (RESTART_INTERVAL, &[high, low]) => self.restart_interval = u16::from_be_bytes([high, low]).into(),
                (START_OF_SCAN, header) => {
                    if self.tables.as_flattened().iter().all(Option::is_none) {
                        self.uses_standard_tables = self.define_tables(&huffman::standard_segment()[4..]).is_some();
                    }
                    return Ok(header);
                }
                _ => {}
            }
        }
    }

    /// `class` is 0 for DC and 1 for AC.
    pub fn table(&self, class: usize, number: u8) -> Option<&HuffmanTable> {
        self.tables[class].get(usize::from(number))?.as_ref()
    }

    /// Nothing, at the end of the file.
    fn next_segment(&mut self) -> Option<(u8, &'a [u8])> {
        let marker = read_to_marker(&mut self.rest, |_| ()).filter(|&marker| marker != END_OF_IMAGE)?;
        self.rest.split_off(..2)?;
        if (FIRST_RESTART..END_OF_IMAGE).contains(&marker) {
            return Some((marker, &[]));
        }
        let length = u16::from_be_bytes(*self.rest.first_chunk()?);
        Some((marker, self.rest.split_off(..usize::from(length))?.get(2..)?))
    }

    fn start_picture(&mut self, header: &[u8], is_progressive: bool) -> Result<(), FrameError> {
        let &[_, height_high, height_low, width_high, width_low, 1..=4, ref components @ ..] = header else {
            return Err(JpegError::Damaged.into());
        };
        let [width, height] = [[width_high, width_low], [height_high, height_low]].map(u16::from_be_bytes);
        check_size(width.into(), height.into())?;
        // A second picture here means that the first was cut short.
        if !self.components.is_empty() {
            return Err(JpegError::Damaged.into());
        }
        for &[id, sampling, quantisation] in components.as_chunks().0.iter().take(4) {
            let sampling @ [1..=4, 1..=4] = [sampling >> 4, sampling & 15].map(usize::from) else {
                return Err(JpegError::Damaged.into());
            };
            self.components.push(ColorComponent { id, sampling, quantisation, complete: 0, nonzero: Vec::new() });
        }
        self.size = [width.into(), height.into()];
        self.is_progressive = is_progressive;
        Ok(())
    }

    fn define_tables(&mut self, mut definitions: &[u8]) -> Option<()> {
        while let Some(&name) = definitions.split_off_first() {
            let place = self.tables.get_mut(usize::from(name >> 4))?.get_mut(usize::from(name & 15))?;
            *place = Some(HuffmanTable::take_from(&mut definitions)?);
        }
        Some(())
    }

    /// The MCUs in a scan: of one component with this sampling, or of all together for `[1, 1]`.
    fn mcus(&self, blocks: [usize; 2]) -> usize {
        let along = |axis: usize| {
            let most = self.components.iter().map(|component| component.sampling[axis]).fold(1, usize::max);
            (self.size[axis] * blocks[axis]).div_ceil(8 * most)
        };
        along(0) * along(1)
    }

    fn check_scan(&mut self, header: &[u8]) -> Result<(), JpegError> {
        let &[1..=4, ref selectors @ .., first, last, precision] = header else { return Err(JpegError::Damaged) };
        let (first, last, precision) = if self.is_progressive { (first, last, precision) } else { (0, 63, 0) };
        let selectors = selectors.as_chunks::<2>().0;
        let is_alone = selectors.len() == 1;
        if first > last || last > 63 || !(1..=4).contains(&selectors.len()) || (first > 0 && !is_alone) {
            return Err(JpegError::Damaged);
        }
        let is_refining = precision >> 4 > 0;
        let is_last_bit = precision & 15 == 0;
        let band = |table| AcBand { table, first: first.into(), last: last.into() };

        let (mut mcu, mut members) = (Vec::new(), Vec::<usize>::new());
        for &[id, numbers] in selectors {
            let is_next = |index: &usize| self.components[*index].id == id && !members.contains(index);
            let index = (0..self.components.len()).find(is_next).ok_or(JpegError::Damaged)?;
            let table = |class: usize, number: u8| self.tables[class].get(usize::from(number))?.as_ref();
            let dc = table(0, numbers >> 4).ok_or(JpegError::Damaged);
            let ac = table(1, numbers & 15).ok_or(JpegError::Damaged);
            let coding = match (first, is_refining) {
                _ if !self.is_progressive => Coding::Baseline { dc: dc?, ac: ac? },
                (0, false) => Coding::FirstDc(dc?),
                (0, true) => Coding::RefineDc,
                (_, false) => Coding::FirstAc(band(ac?)),
                (_, true) => Coding::RefineAc(band(ac?)),
            };
            let component = &mut self.components[index];
            mcu.extend(std::iter::repeat_n(coding, if is_alone { 1 } else { component.sampling.iter().product() }));
            component.complete |= if is_last_bit { (u64::MAX << first) & (u64::MAX >> (63 - last)) } else { 0 };
            members.push(index);
        }

        let mcus = self.mcus(if is_alone { self.components[members[0]].sampling } else { [1, 1] });
        let mut unused = Vec::new();
        let nonzero = if first > 0 { &mut self.components[members[0]].nonzero } else { &mut unused };
        nonzero.resize(mcus, 0);
        let interval = if self.restart_interval == 0 { mcus } else { self.restart_interval };
        let mut data = Vec::new();
        for (number, nonzero) in nonzero.chunks_mut(interval).enumerate() {
            data.clear();
            let marker = read_to_marker(&mut self.rest, |bytes| data.extend(bytes));
            scan::check(&data, &mcu, nonzero, marker.is_some())?;
            if (number + 1) * interval < mcus {
                match marker {
                    Some(marker) if marker == FIRST_RESTART + (number % 8) as u8 => self.rest = &self.rest[2..],
                    Some(END_OF_IMAGE) | None => return Err(JpegError::Short),
                    Some(_) => return Err(JpegError::Damaged),
                }
            }
        }
        Ok(())
    }
}
