//! Steps through a scan's blocks without decoding them, to see that the data holds exactly as many as it should.
//!
//! A block is 64 coefficients of one component: one DC, then 63 AC. A unit is the blocks that cover one patch of the
//! picture. ITU-T T.81 defines the coding, in annexes F and G.

use super::huffman::{Bits, SIXTEEN_ZEROES, Table};
use super::stretches::skip_most;
use crate::base::workers::Workers;

/// Why a scan's data is not that of its picture.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum Flaw {
    #[error("it is cut short, so part of the picture is missing: check the camera's cable and bandwidth")]
    Short,
    #[error("its data is damaged: check the camera's cable and bandwidth")]
    Damaged,
}

/// How one of a unit's blocks is coded. A progressive file sends bands of coefficients, their high bits first.
#[derive(Clone, Copy)]
pub(super) enum Coding<'a> {
    Whole { dc: &'a Table, ac: &'a Table },
    FirstDc(&'a Table),
    RefineDc,
    FirstAc(&'a Table, Band),
    RefineAc(&'a Table, Band),
}

/// The first and last coefficient.
pub(super) type Band = (u32, u32);

/// An unused buffer is filled with a pattern of at most this many bytes, such as a black pixel.
const LONGEST_PATTERN: usize = 4;
const MOST_STRAY_BYTES: usize = 256;

/// Checks the data between two markers. `nonzero` has a mask for each unit: its AC coefficients that are not 0 so far.
pub(super) fn check(
    data: &[u8],
    unit: &[Coding],
    nonzero: &mut [u64],
    ends_at_marker: bool,
    workers: &Workers,
) -> Result<(), Flaw> {
    let (skipped, mut bits) = skip_most(data, unit, nonzero.len(), workers);
    let mut empty_blocks = 0;
    for mask in &mut nonzero[skipped..] {
        let is_valid = skip_unit(&mut bits, unit, mask, &mut empty_blocks).is_some();
        if bits.is_past_end() {
            return Err(Flaw::Short);
        }
        if !is_valid {
            return Err(Flaw::Damaged);
        }
    }
    let end = bits.position.div_ceil(8);
    if ends_in_filler(data, end, ends_at_marker, bits.is_at_padding()) {
        return Err(Flaw::Short);
    }
    let rest = &data[end..];
    if (1..=LONGEST_PATTERN).any(|period| rest.len() >= 2 * period && repeats(rest, period))
        || rest.iter().all(|&it| it == 0)
    {
        return Ok(());
    }
    // Cameras often leave stray bytes here, but whole units come from another frame.
    let is_stray = match unit[0] {
        Coding::Whole { .. } => rest.len() <= MOST_STRAY_BYTES && !ends_with_whole_units(bits, unit, data.len()),
        // A progressive scan cannot be followed past its last unit.
        _ => rest.len() <= LONGEST_PATTERN,
    };
    if is_stray && bits.is_at_padding() { Ok(()) } else { Err(Flaw::Damaged) }
}

fn repeats(bytes: &[u8], period: usize) -> bool {
    bytes.iter().zip(&bytes[period..]).all(|(a, b)| a == b)
}

/// Whether the last units, which end at `end`, were read from whatever fills an unused buffer.
fn ends_in_filler(data: &[u8], end: usize, ends_at_marker: bool, is_at_padding: bool) -> bool {
    let around_end = end.checked_sub(LONGEST_PATTERN).and_then(|start| data.get(start..end + 2 * LONGEST_PATTERN));
    if around_end.is_some_and(|bytes| (1..=LONGEST_PATTERN).any(|period| repeats(bytes, period))) {
        return true;
    }
    // Zeroes are the usual filler, and real data ends in one at most, so those are judged more finely.
    let zeroes_go_on = data.get(end).map_or(!ends_at_marker, |&next| next == 0);
    let zeroes_read = data[..end].iter().rev().take_while(|&&byte| byte == 0).count();
    zeroes_go_on && zeroes_read > usize::from(is_at_padding)
}

fn ends_with_whole_units(mut bits: Bits, unit: &[Coding], bytes: usize) -> bool {
    while skip_unit(&mut bits, unit, &mut 0, &mut 0).is_some() {
        if bits.position.div_ceil(8) >= bytes {
            return !bits.is_past_end() && bits.is_at_padding();
        }
    }
    false
}

/// `empty_blocks` counts the coming blocks that have no new coefficient. Nothing is returned for an invalid code.
pub(super) fn skip_unit(reader: &mut Bits, unit: &[Coding], nonzero: &mut u64, empty_blocks: &mut u32) -> Option<()> {
    // A copy stays in registers.
    let mut bits = *reader;
    let result = unit.iter().try_for_each(|coding| match *coding {
        Coding::Whole { dc, ac } => bits.symbol(dc).and_then(|_| skip_whole_ac(&mut bits, ac)),
        Coding::FirstDc(table) => bits.symbol(table).map(drop),
        Coding::RefineDc => {
            bits.skip(1);
            Some(())
        }
        Coding::FirstAc(table, band) => skip_first_ac(&mut bits, table, band, nonzero, empty_blocks),
        Coding::RefineAc(table, band) => skip_refined_ac(&mut bits, table, band, nonzero, empty_blocks),
    });
    *reader = bits;
    result
}

#[inline]
fn skip_whole_ac(bits: &mut Bits, table: &Table) -> Option<()> {
    let (mut next, leaps) = (1, table.leaps());
    while next < 64 {
        let leap = bits.peek(leaps);
        // A block that is full has no end symbol, so a leap must not reach the last coefficient.
        if leap.bits > 0 && next + u32::from(leap.coefficients) < 64 {
            bits.skip(leap.bits.into());
            next += u32::from(leap.coefficients);
            if leap.ends_block {
                break;
            }
            continue;
        }
        match bits.symbol(table)? {
            (run, 0) if run != SIXTEEN_ZEROES => break,
            (run, _) => next += run + 1,
        }
    }
    (next <= 64).then_some(())
}

#[inline]
fn skip_first_ac(bits: &mut Bits, table: &Table, band: Band, nonzero: &mut u64, empty_blocks: &mut u32) -> Option<()> {
    let (mut next, last) = band;
    while next <= last && *empty_blocks == 0 {
        match bits.symbol(table)? {
            (run, 0) if run != SIXTEEN_ZEROES => *empty_blocks = (1 << run) + bits.take(run),
            (run, size) => {
                *nonzero |= u64::from(size > 0).checked_shl(next + run)?;
                next += run + 1;
            }
        }
    }
    *empty_blocks = empty_blocks.saturating_sub(1);
    Some(())
}

/// Each coefficient that is already not 0 has one more bit here, and does not count towards a run.
#[inline]
fn skip_refined_ac(
    bits: &mut Bits,
    table: &Table,
    band: Band,
    nonzero: &mut u64,
    empty_blocks: &mut u32,
) -> Option<()> {
    let (first, last) = band;
    let mut ahead = (u64::MAX << first) & (u64::MAX >> (63 - last));
    while ahead != 0 && *empty_blocks == 0 {
        match bits.symbol(table)? {
            (run, 0) if run != SIXTEEN_ZEROES => *empty_blocks = (1 << run) + bits.take(run),
            (run, size) => {
                let zeroes_left = (0..run).fold(ahead & !*nonzero, |zeroes, _| zeroes & zeroes.wrapping_sub(1));
                let place = 1_u64.checked_shl(zeroes_left.trailing_zeros())?;
                let passed = ahead & (place | (place - 1));
                bits.skip((passed & *nonzero).count_ones());
                *nonzero |= if size > 0 { place } else { 0 };
                ahead &= !passed;
            }
        }
    }
    bits.skip((ahead & *nonzero).count_ones());
    *empty_blocks = empty_blocks.saturating_sub(1);
    Some(())
}
