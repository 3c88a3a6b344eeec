//! The NAL units of an Annex B stream, and the numbers in them. Both codecs write these alike.

use memchr::memmem;

use super::{Result, VideoError};

pub(super) const START_CODE: [u8; 3] = [0, 0, 1];

const OUT_OF_RANGE: VideoError = VideoError::Damaged("a number in its headers is out of range");

/// Any number of zeroes may come before the first start code.
pub(super) fn is_annex_b(data: &[u8]) -> bool {
    data.iter().position(|&byte| byte != 0).is_some_and(|first| first >= 2 && data[first] == 1)
}

/// Each unit, without its start code and without the zeroes before the next one. None is empty.
pub(super) fn nal_units(data: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut codes = memmem::find_iter(data, &START_CODE).peekable();
    let units = std::iter::from_fn(move || {
        let start = codes.next()? + START_CODE.len();
        Some(&data[start..codes.peek().copied().unwrap_or(data.len())])
    });
    units.filter_map(|unit| Some(&unit[..=unit.iter().rposition(|&byte| byte != 0)?]))
}

/// Reads a unit's bits, without the bytes that keep start codes out of it.
pub(super) struct Bits<'a> {
    rest: std::slice::Iter<'a, u8>,
    /// The last three bytes, of which the lowest is being read.
    recent: u32,
    unread: u32,
}

impl<'a> Bits<'a> {
    pub fn new(unit: &'a [u8]) -> Self {
        Self { rest: unit.iter(), recent: u32::MAX, unread: 0 }
    }

    pub fn flag(&mut self) -> Result<bool> {
        const ESCAPE: u32 = 0x00_00_03;
        while self.unread == 0 {
            let &byte = self.rest.next().ok_or(VideoError::Damaged("it ends within a header"))?;
            self.recent = (self.recent << 8 | u32::from(byte)) & 0xff_ff_ff;
            self.unread = if self.recent == ESCAPE { 0 } else { 8 };
        }
        self.unread -= 1;
        Ok((self.recent >> self.unread) & 1 == 1)
    }

    /// The standards' u(n), of up to 32 bits.
    pub fn fixed(&mut self, bits: u32) -> Result<u32> {
        (0..bits).try_fold(0, |value, _| Ok(value << 1 | u32::from(self.flag()?)))
    }

    pub fn skip(&mut self, bits: u32) -> Result<()> {
        (0..bits).try_for_each(|_| self.flag().map(drop))
    }

    /// The standards' ue(v), an Exp-Golomb code.
    pub fn unsigned(&mut self) -> Result<u32> {
        for zeroes in 0..32 {
            if self.flag()? {
                return Ok((1 << zeroes) - 1 + self.fixed(zeroes)?);
            }
        }
        Err(OUT_OF_RANGE)
    }

    pub fn unsigned_up_to(&mut self, most: u32) -> Result<u32> {
        Some(self.unsigned()?).filter(|&value| value <= most).ok_or(OUT_OF_RANGE)
    }

    /// The standards' se(v).
    pub fn signed(&mut self) -> Result<i64> {
        let code = i64::from(self.unsigned()?);
        Ok(if code % 2 == 1 { (code + 1) / 2 } else { -code / 2 })
    }

    /// Skips so many Exp-Golomb codes, signed or not.
    pub fn skip_codes(&mut self, count: u32) -> Result<()> {
        (0..count).try_for_each(|_| self.unsigned().map(drop))
    }

    /// The item whose index follows, in as few bits as this list needs.
    pub fn choose<'l, T>(&mut self, list: &'l [T]) -> Result<&'l T> {
        let index = self.fixed(list.len().next_power_of_two().ilog2())?;
        list.get(index as usize).ok_or(OUT_OF_RANGE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_lose_their_start_codes_and_escapes() {
        let data = [0, 0, 0, 1, 9, 0, 0, 3, 1, 0, 0, 0, 1, 0, 0, 1, 0b1010_0110, 0b0100_0000];
        let units: Vec<_> = nal_units(&data).collect();
        assert_eq!(units, [&data[4..9], &data[16..]]);
        assert_eq!(Bits::new(units[0]).fixed(32), Ok(0x0900_0001));
        let mut bits = Bits::new(units[1]);
        assert_eq!((bits.unsigned(), bits.unsigned(), bits.signed(), bits.signed()), (Ok(0), Ok(1), Ok(-1), Ok(2)));
        assert!(bits.unsigned().is_err());
    }
}
