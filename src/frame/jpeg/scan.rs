//! Steps through a scan's blocks without decoding them, to see that the data holds exactly as many as it should.
//!
//! A block is 64 coefficients of one component: one DC, then 63 AC. A unit is the blocks that cover one patch of the
//! picture. ITU-T T.81 defines the coding, in annexes F and G.

use super::huffman::{Bits, Table};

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

/// Real data can end in this many zero bytes. More, with zeroes after them, are an empty buffer read as a picture.
const ZEROES_AT_END: usize = 1;
/// A progressive scan cannot be followed past its last unit, so only this much may come after that.
const STRAY_BYTES: usize = 4;

/// Checks the data between two markers. `nonzero` has a mask for each unit: its AC coefficients that are not 0 so far.
pub(super) fn check(data: &[u8], unit: &[Coding], nonzero: &mut [u64], ends_at_marker: bool) -> Result<(), Flaw> {
    let mut bits = Bits::new(data);
    let mut empty_blocks = 0;
    for mask in nonzero {
        let is_valid = skip_unit(&mut bits, unit, mask, &mut empty_blocks).is_some();
        if bits.is_past_end() {
            return Err(Flaw::Short);
        }
        if !is_valid {
            return Err(Flaw::Damaged);
        }
    }
    let (used, rest) = data.split_at(bits.position.div_ceil(8));
    if rest.iter().any(|&byte| byte != 0) {
        // Cameras often leave stray bytes here, but whole units come from another frame.
        let is_from_another_frame = match unit[0] {
            Coding::Whole { .. } => ends_with_whole_units(bits, unit, data.len()),
            _ => rest.len() > STRAY_BYTES,
        };
        return if is_from_another_frame { Err(Flaw::Damaged) } else { Ok(()) };
    }
    let zeroes_read = used.iter().rev().take_while(|&&byte| byte == 0).count();
    let may_be_filler = !rest.is_empty() || !ends_at_marker;
    let is_filler = zeroes_read > ZEROES_AT_END || (zeroes_read > 0 && !bits.is_at_padding());
    if may_be_filler && is_filler { Err(Flaw::Short) } else { Ok(()) }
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
fn skip_unit(reader: &mut Bits, unit: &[Coding], nonzero: &mut u64, empty_blocks: &mut u32) -> Option<()> {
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

/// The symbol with this run and size 0 stands for sixteen zeroes. Any other of size 0 ends the block.
const SIXTEEN_ZEROES: u32 = 15;

#[inline]
fn skip_whole_ac(bits: &mut Bits, table: &Table) -> Option<()> {
    let mut next = 1;
    while next < 64 {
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
