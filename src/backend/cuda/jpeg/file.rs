//! What the kernels are told of a JPEG. `kernels/jpeg/file.cuh` declares the same structs, and explains their fields.

use bytemuck::{Pod, Zeroable};

use crate::frame::jpeg::Baseline;
use crate::frame::jpeg::huffman::{Code, SIXTEEN_ZEROES};

pub(super) const SLOTS: usize = 64;
pub(super) const FAN_IN: usize = 16;
pub(super) const LINK_BYTES: usize = 12;
const TABLE_CODES: usize = 2816;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Interval {
    pub first_piece: u32,
    pub first_word: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct File {
    pub words: u64,
    pub codes: u64,
    pub intervals: u64,
    pub ends: u64,
    pub coefficients: u64,
    pub states: u64,
    pub links: u64,
    pub guesses: u64,
    pub pieces: u32,
    pub piece_words: u32,
    pub levels: u32,
    pub interval_count: u32,
    interval_blocks: u32,
    blocks: u32,
    width: u32,
    height: u32,
    components: u32,
    mcus_across: u32,
    pub mcu_blocks: u32,
    subsampling: [u16; 2],
    across: [u32; 2],
    down: [u32; 2],
    quantisation: [[u16; 64]; 3],
}

/// A header, in the forms that the host and the kernels need.
pub(crate) struct Header {
    pub baseline: Baseline,
    /// Without what depends on the scan's data.
    pub(super) file: File,
    pub(super) codes: Vec<u16>,
}

impl Header {
    pub fn new(baseline: Baseline) -> Self {
        let [luma, chroma] = baseline.sampling;
        let file = File {
            interval_count: baseline.intervals() as u32,
            interval_blocks: baseline.interval_blocks() as u32,
            blocks: baseline.blocks() as u32,
            width: baseline.format.width(),
            height: baseline.format.height(),
            components: baseline.quantisation.len() as u32,
            mcus_across: baseline.mcus()[0] as u32,
            mcu_blocks: baseline.mcu_blocks() as u32,
            subsampling: [0, 1].map(|axis| luma[axis].checked_div(chroma[axis]).unwrap_or(1) as u16),
            across: baseline.sampling.map(|[across, _]| across as u32),
            down: baseline.sampling.map(|[_, down]| down as u32),
            quantisation: [0, 1, 2].map(|component| *baseline.quantisation.get(component).unwrap_or(&[0; 64])),
            ..File::zeroed()
        };
        let tables = baseline.codes().map(|[dc, ac]| [lookup_table(dc, dc_entry), lookup_table(ac, ac_entry)]);
        Self { baseline, file, codes: tables.as_flattened().concat() }
    }
}

/// The entry for a code that stands for no symbol. It passes more coefficients than any block has.
const INVALID: u16 = 1 | 127 << 5;
const END_OF_BLOCK: u16 = 64;

/// `Reader::read` in `kernels/jpeg/reader.cuh` takes it apart.
fn entry(code: &Code, coefficients: u16) -> u16 {
    let value_bits = u16::from(code.symbol & 15);
    (u16::from(code.length) + value_bits) | coefficients << 5 | value_bits << 12
}

fn dc_entry(code: &Code) -> u16 {
    if code.symbol < 16 { entry(code, 1) } else { INVALID }
}

fn ac_entry(code: &Code) -> u16 {
    let zeroes = code.symbol >> 4;
    let ends_block = code.symbol & 15 == 0 && u32::from(zeroes) != SIXTEEN_ZEROES;
    entry(code, if ends_block { END_OF_BLOCK } else { u16::from(zeroes) + 1 })
}

/// As `code_index` in `kernels/jpeg/reader.cuh`.
fn code_index(top: u32) -> usize {
    (top >> 6).max((top >> 3).saturating_sub(6272)).max(top.saturating_sub(62720)) as usize
}

/// A code that would have to share its entry counts as invalid, so a file that uses one goes to the CPU.
fn lookup_table(codes: &[Code], entry_of: fn(&Code) -> u16) -> Vec<u16> {
    let mut table = vec![INVALID; TABLE_CODES];
    let mut start = 0;
    for code in codes {
        let starts_entry = |top: u32| top == 0 || code_index(top - 1) < code_index(top);
        if starts_entry(start)
            && starts_entry(code.end)
            && let Some(entries) = table.get_mut(code_index(start)..code_index(code.end))
        {
            entries.fill(entry_of(code));
        }
        start = code.end;
    }
    table
}
