//! Steps through a scan's blocks without decoding them, to see that the data holds exactly as many as it should.

use super::huffman::BitReader;
use super::mcu::{Coding, skip_mcu};

/// Why a file does not give its whole picture.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum JpegError {
    #[error("it is cut short, so part of the picture is missing: check the camera's cable and bandwidth")]
    Short,
    #[error("its data is damaged: check the camera's cable and bandwidth")]
    Damaged,
    #[error("it is a lossless or arithmetic JPEG: send a baseline one, or PNG")]
    Unsupported,
    #[error("it has over {0} scans")]
    TooManyScans(usize),
}

/// An unused buffer is filled with a pattern of at most this many bytes, such as a black pixel.
const LONGEST_PATTERN: usize = 4;
const MOST_STRAY_BYTES: usize = 256;

/// Checks the data between two markers. `nonzero` has a mask for each MCU: its AC coefficients that are not 0 so far.
pub(super) fn check(data: &[u8], mcu: &[Coding], nonzero: &mut [u64], ends_at_marker: bool) -> Result<(), JpegError> {
    let mut bits = BitReader::at(data, 0);
    let mut empty_blocks = 0;
    for mask in nonzero {
        let is_valid = skip_mcu(&mut bits, mcu, mask, &mut empty_blocks).is_some();
        if bits.is_past_end() {
            return Err(JpegError::Short);
        }
        if !is_valid {
            return Err(JpegError::Damaged);
        }
    }
    check_end(data, bits.position, mcu, ends_at_marker)
}

/// Checks what follows the last MCU, which ends at this bit.
pub(super) fn check_end(data: &[u8], position: usize, mcu: &[Coding], ends_at_marker: bool) -> Result<(), JpegError> {
    let (bits, end) = (BitReader::at(data, position), position.div_ceil(8));
    if ends_in_filler(data, end, ends_at_marker, bits.is_at_padding()) {
        return Err(JpegError::Short);
    }
    let rest = &data[end..];
    let is_pattern = (1..=LONGEST_PATTERN).any(|period| rest.len() >= 2 * period && repeats(rest, period));
    if is_pattern || rest.iter().all(|&byte| byte == 0) {
        return Ok(());
    }
    // Cameras often leave stray bytes here, but whole MCUs come from another frame.
    let is_stray = match mcu[0] {
        Coding::Baseline { .. } => rest.len() <= MOST_STRAY_BYTES && !ends_with_whole_mcus(bits, mcu, data.len()),
        // A progressive scan cannot be followed past its last MCU.
        _ => rest.len() <= LONGEST_PATTERN,
    };
    if is_stray && bits.is_at_padding() { Ok(()) } else { Err(JpegError::Damaged) }
}

fn repeats(bytes: &[u8], period: usize) -> bool {
    bytes.iter().zip(&bytes[period..]).all(|(a, b)| a == b)
}

/// Whether the last MCUs, which end at `end`, were read from whatever fills an unused buffer.
fn ends_in_filler(data: &[u8], end: usize, ends_at_marker: bool, is_at_padding: bool) -> bool {
    if end >= LONGEST_PATTERN
        && let Some(around_end) = data.get(end - LONGEST_PATTERN..end + 2 * LONGEST_PATTERN)
        && (1..=LONGEST_PATTERN).any(|period| repeats(around_end, period))
    {
        return true;
    }
    // Zeroes are the usual filler, and real data ends in one at most, so those are judged more finely.
    let zeroes_go_on = data.get(end).map_or(!ends_at_marker, |&next| next == 0);
    let zeroes_read = data[..end].iter().rev().take_while(|&&byte| byte == 0).count();
    zeroes_go_on && zeroes_read > usize::from(is_at_padding)
}

fn ends_with_whole_mcus(mut bits: BitReader, mcu: &[Coding], bytes: usize) -> bool {
    while skip_mcu(&mut bits, mcu, &mut 0, &mut 0).is_some() {
        if bits.position.div_ceil(8) >= bytes {
            return !bits.is_past_end() && bits.is_at_padding();
        }
    }
    false
}
