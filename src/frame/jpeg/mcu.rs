//! Steps over one minimum coded unit (MCU): the blocks that cover one patch of the picture.
//!
//! A block is 64 coefficients of one component: one DC, then 63 AC. ITU-T T.81 defines the coding, in annexes F and G.

use super::huffman::{BitReader, HuffmanTable, SIXTEEN_ZEROES};

/// How one of an MCU's blocks is coded. A progressive file sends bands of coefficients, their high bits first.
#[derive(Clone, Copy)]
pub(super) enum Coding<'a> {
    Baseline { dc: &'a HuffmanTable, ac: &'a HuffmanTable },
    FirstDc(&'a HuffmanTable),
    RefineDc,
    FirstAc(AcBand<'a>),
    RefineAc(AcBand<'a>),
}

/// The coefficients from `first` to `last`, and their codes.
#[derive(Clone, Copy)]
pub(super) struct AcBand<'a> {
    pub table: &'a HuffmanTable,
    pub first: u32,
    pub last: u32,
}

/// `empty_blocks` counts the coming blocks that have no new coefficient. Nothing is returned for an invalid code.
pub(super) fn skip_mcu(
    reader: &mut BitReader,
    mcu: &[Coding],
    nonzero: &mut u64,
    empty_blocks: &mut u32,
) -> Option<()> {
    // A copy stays in registers.
    let mut bits = *reader;
    let result = mcu.iter().try_for_each(|coding| match *coding {
        Coding::Baseline { dc, ac } => bits.symbol(dc).and_then(|_| skip_baseline_ac(&mut bits, ac)),
        Coding::FirstDc(table) => bits.symbol(table).map(drop),
        Coding::RefineDc => {
            bits.skip(1);
            Some(())
        }
        Coding::FirstAc(band) => skip_first_ac(&mut bits, band, nonzero, empty_blocks),
        Coding::RefineAc(band) => skip_refined_ac(&mut bits, band, nonzero, empty_blocks),
    });
    *reader = bits;
    result
}

#[inline]
fn skip_baseline_ac(bits: &mut BitReader, table: &HuffmanTable) -> Option<()> {
    let (mut next, skips) = (1, table.skips());
    while next < 64 {
        let skip = bits.peek(skips);
        // A block that is full has no end symbol, so a skip must not reach the last coefficient.
        if skip.bits > 0 && next + u32::from(skip.coefficients) < 64 {
            bits.skip(skip.bits.into());
            next += u32::from(skip.coefficients);
            if skip.ends_block {
                break;
            }
            continue;
        }
        match bits.symbol(table)? {
            // Decoders also take sixteen zeroes for the block's end, if it has fewer left.
            (run, 0) if run != SIXTEEN_ZEROES || next + run >= 64 => break,
            (run, _) => next += run + 1,
        }
    }
    (next <= 64).then_some(())
}

#[inline]
fn skip_first_ac(bits: &mut BitReader, band: AcBand, nonzero: &mut u64, empty_blocks: &mut u32) -> Option<()> {
    let AcBand { table, first: mut next, last } = band;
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
fn skip_refined_ac(bits: &mut BitReader, band: AcBand, nonzero: &mut u64, empty_blocks: &mut u32) -> Option<()> {
    let AcBand { table, first, last } = band;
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
