//! Turns the stored lines of a row into pixels, for the columns that a filter reads.

mod bytes;
mod columns;
mod deep;
mod gray;
mod line;
mod mosaic;
mod pick;
mod samples;
mod yuv;

pub(super) use self::bytes::ByteDecoder;
pub(super) use self::columns::Columns;
pub(super) use self::deep::DeepDecoder;
use self::line::LineMemory;
pub(super) use self::pick::Picker;
use super::row::{Planes, RowBuffer};
use super::row_cache::RowCache;

/// A thread's memory for each step of decoding.
#[derive(Default)]
pub(super) struct DecodeMemory {
    lines: [LineMemory; 3],
    planes: Planes,
    picked: Planes,
    gray: RowBuffer,
    /// The levels of a deep mosaic's lines, each of which serves three rows.
    mosaic_lines: RowCache,
}

impl DecodeMemory {
    pub fn forget_frame(&mut self) {
        self.mosaic_lines.reset(3);
    }
}
