//! JPEG's Huffman codes, and the bits that they are read from.

use std::sync::OnceLock;

use crate::frame::last_bytes;

/// Codes of up to this many bits are found with one look-up.
const LOOKUP_BITS: u32 = 10;

/// One look-up skips the AC symbols whose codes lie within this many bits.
const SKIP_BITS: u32 = 12;
/// The AC symbol with this run and size 0 stands for sixteen zeroes. Any other of size 0 ends the block.
pub(crate) const SIXTEEN_ZEROES: u32 = 15;

/// Several AC symbols of a baseline file as one step, which halves the time of a check.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
pub(super) struct AcSkip {
    /// With the numbers that follow the codes. It is 0 where the first code is too long.
    pub bits: u8,
    pub coefficients: u8,
    pub ends_block: bool,
}

pub(super) type AcSkips = [AcSkip; 1 << SKIP_BITS];

/// A code, which stands for the runs of 16 bits from the end of the code before it up to its own `end`.
#[derive(Clone, Copy)]
pub(crate) struct Code {
    pub end: u32,
    pub length: u8,
    pub symbol: u8,
}

pub(super) struct HuffmanTable {
    /// For each run of [`LOOKUP_BITS`], the length of the code that it starts with, or 0, and its symbol.
    lookup: Box<[(u8, u8); 1 << LOOKUP_BITS]>,
    pub codes: Vec<Code>,
    skips: OnceLock<Box<AcSkips>>,
}

impl HuffmanTable {
    /// Reads a table as a file defines it: the number of codes of each length, then their symbols.
    pub fn take_from(definition: &mut &[u8]) -> Option<Self> {
        let counts = definition.split_off(..16)?;
        let mut table = Self { lookup: Box::new([(0, 0); _]), codes: Vec::new(), skips: OnceLock::new() };
        let mut start = 0;
        for (length, &count) in (1..=16).zip(counts) {
            for &symbol in definition.split_off(..usize::from(count))? {
                let end = start + (1 << (16 - length));
                if u32::from(length) <= LOOKUP_BITS {
                    let shift = 16 - LOOKUP_BITS;
                    table.lookup.get_mut(start >> shift..end >> shift)?.fill((length, symbol));
                }
                table.codes.push(Code { end: end as u32, length, symbol });
                start = end;
            }
        }
        Some(table)
    }

    pub fn skips(&self) -> &AcSkips {
        let skip_for = |bits: usize| self.skip_for((bits as u32) << (32 - SKIP_BITS));
        self.skips.get_or_init(|| Box::new(std::array::from_fn(skip_for)))
    }

    fn skip_for(&self, window: u32) -> AcSkip {
        let mut skip = AcSkip::default();
        while !skip.ends_block {
            let (length, symbol) = self.lookup[(window << skip.bits >> (32 - LOOKUP_BITS)) as usize];
            if length == 0 || u32::from(skip.bits + length) > SKIP_BITS {
                break;
            }
            let (run, size) = (symbol >> 4, symbol & 15);
            skip.bits += length + size;
            skip.ends_block = size == 0 && u32::from(run) != SIXTEEN_ZEROES;
            skip.coefficients += if skip.ends_block { 0 } else { run + 1 };
        }
        skip
    }

    #[cold]
    fn long_code(&self, bits: u32) -> Option<(u8, u8)> {
        let code = self.codes.get(self.codes.partition_point(|code| code.end <= bits))?;
        Some((code.length, code.symbol))
    }
}

/// The segment that defines the tables of ITU-T T.81, annex K, which Motion JPEG takes for granted.
pub(crate) fn standard_segment() -> Vec<u8> {
    const DC_COUNTS: [[u8; 16]; 2] =
        [[0, 1, 5, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0], [0, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0]];
    const AC_COUNTS: [[u8; 16]; 2] =
        [[0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125], [0, 2, 1, 2, 4, 4, 3, 4, 7, 5, 4, 4, 0, 1, 2, 119]];
    /// The symbols whose codes are shorter than 16 bits. The others follow in ascending order.
    const COMMON_AC_SYMBOLS: [&[u8]; 2] = [
        b"\x01\x02\x03\x00\x04\x11\x05\x12\x21\x31\x41\x06\x13\x51\x61\x07\x22\x71\x14\x32\x81\x91\xa1\x08\x23\x42\
          \xb1\xc1\x15\x52\xd1\xf0\x24\x33\x62\x72\x82",
        b"\x00\x01\x02\x03\x11\x04\x05\x21\x31\x06\x12\x41\x51\x07\x61\x71\x13\x22\x32\x81\x08\x14\x42\x91\xa1\xb1\
          \xc1\x09\x23\x33\x52\xf0\x15\x62\x72\xd1\x0a\x16\x24\x34\xe1\x25\xf1",
    ];
    let mut tables = Vec::new();
    for (id, common) in COMMON_AC_SYMBOLS.into_iter().enumerate() {
        tables.push(id as u8);
        tables.extend(DC_COUNTS[id]);
        tables.extend(0..12);
        tables.push(0x10 | id as u8);
        tables.extend(AC_COUNTS[id]);
        tables.extend(common);
        tables.extend((0..=255).filter(|symbol| (1..=10).contains(&(symbol & 15)) && !common.contains(symbol)));
    }
    [&[0xff, 0xc4][..], &(tables.len() as u16 + 2).to_be_bytes(), &tables].concat()
}

/// Reads from the top bit down. Past the end it gives zeroes, so callers compare [`position`](Self::position).
#[derive(Clone, Copy)]
pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> BitReader<'a> {
    pub fn at(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    pub fn is_past_end(&self) -> bool {
        self.position > self.bytes.len() * 8
    }

    /// Whether the rest of the current byte is ones, with which an encoder ends a scan.
    pub fn is_at_padding(mut self) -> bool {
        let count = (self.position.next_multiple_of(8) - self.position) as u32;
        self.take(count).count_ones() == count
    }

    /// The coming bits, at the top. Loading them anew each time is quicker than a branch that is hard to predict.
    #[inline]
    fn window(&self) -> u64 {
        let start = self.position / 8;
        let whole = self.bytes.get(start..start + 8).and_then(<[u8]>::first_chunk).copied();
        u64::from_be_bytes(whole.unwrap_or_else(|| last_bytes(self.bytes, start))) << (self.position % 8)
    }

    #[inline]
    pub fn skip(&mut self, count: u32) {
        self.position += count as usize;
    }

    /// The next bits, up to 16 of them, as a number.
    pub fn take(&mut self, count: u32) -> u32 {
        let number = (self.window() >> 48) as u32 >> (16 - count);
        self.skip(count);
        number
    }

    /// The symbols that could be skipped from here.
    #[inline]
    pub fn peek(&self, skips: &AcSkips) -> AcSkip {
        skips[(self.window() >> (64 - SKIP_BITS)) as usize]
    }

    /// The next symbol's two halves. The lower is the size of a number that follows, and that is skipped.
    #[inline]
    pub fn symbol(&mut self, table: &HuffmanTable) -> Option<(u32, u32)> {
        let window = self.window();
        let (length, symbol) = match table.lookup[(window >> (64 - LOOKUP_BITS)) as usize] {
            (0, _) => table.long_code((window >> 48) as u32)?,
            found => found,
        };
        let (run, size) = (u32::from(symbol >> 4), u32::from(symbol & 15));
        self.skip(u32::from(length) + size);
        Some((run, size))
    }
}
