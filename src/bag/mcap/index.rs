//! The first pass over a file, which skips the pixels where it can.

use std::io::{self, Read};

use anyhow::{Context, Result, ensure};

use super::catalog::Catalog;
use super::cursor::FileCursor;
use super::record::{self, Body, Chunk, McapRecord, Zeros};
use crate::bag::file::{BagFile, MCAP_MAGIC};
use crate::bag::{Damage, as_damage};

/// A chunk, or a message outside the chunks.
#[derive(Clone, Copy)]
pub(super) struct DataBlock {
    pub offset: u64,
    /// No message in it is earlier.
    pub earliest: i64,
    pub ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Whole,
    /// The file ends within the block.
    Cut,
    /// Zeros follow the block, and may have begun within it.
    Zeros,
}

#[derive(Default)]
pub(super) struct Index {
    pub catalog: Catalog,
    /// The blocks that may hold messages of the topics that were asked for.
    pub blocks: Vec<DataBlock>,
    pub damage: Damage,
}

#[derive(Clone, Copy, PartialEq)]
enum Chunks {
    Skip,
    Open,
}

impl Index {
    pub fn of(file: &BagFile, topics: &[&str]) -> Result<Self> {
        let index = Self::scan(file, topics, Chunks::Skip)?;
        if index.catalog.is_summarised() { Ok(index) } else { Self::scan(file, topics, Chunks::Open) }
    }

    fn scan(file: &BagFile, topics: &[&str], chunks: Chunks) -> Result<Self> {
        let mut index = Self::default();
        if let Err(error) = index.walk(&mut FileCursor::open(file)?, topics, chunks) {
            if error.is::<Zeros>()
                && let Some(last) = index.blocks.last_mut()
            {
                last.ending = Ending::Zeros;
            }
            index.damage = Some(as_damage(error)?);
        }
        Ok(index)
    }

    /// Goes from record to record, up to the end or the first fault.
    fn walk(&mut self, cursor: &mut FileCursor, topics: &[&str], chunks: Chunks) -> Result<()> {
        cursor.go_to(MCAP_MAGIC.len() as u64)?;
        loop {
            let offset = cursor.position;
            let (record, mut body) = record::next(cursor)?.context("it has no end")?;
            let earliest = match &record {
                McapRecord::Chunk(chunk) if chunks == Chunks::Open => Some(self.scan_chunk(chunk, &mut body)),
                McapRecord::Chunk(chunk) => Some(chunk.start_time),
                McapRecord::Message { channel, time } => {
                    let is_wanted = self.catalog.topic_of(*channel).is_none_or(|name| topics.contains(&name));
                    is_wanted.then_some(*time)
                }
                _ => None,
            };
            let rest = body.limit();
            let skipped = cursor.go_to(cursor.position.saturating_add(rest));
            let ending = if skipped.is_ok() { Ending::Whole } else { Ending::Cut };
            if let Some(earliest) = earliest {
                self.blocks.push(DataBlock { offset, earliest, ending });
            }
            skipped?;
            match record {
                McapRecord::Footer => return check_end(cursor),
                record => self.catalog.note(record)?,
            }
        }
    }

    /// Notes what a chunk holds, and returns the time of its earliest message.
    fn scan_chunk(&mut self, chunk: &Chunk, body: &mut Body) -> i64 {
        let mut earliest = None::<i64>;
        let on_record = |record, _: &mut Body| {
            if let McapRecord::Message { time, .. } = record {
                earliest = Some(time.min(earliest.unwrap_or(time)));
            }
            self.catalog.note(record)
        };
        // A fault is met again, and reported, when the chunk is loaded.
        chunk.for_each_record(body, on_record).ok();
        // A chunk without messages keeps its place, so that a compressed file can still be read straight through.
        earliest.or(self.blocks.last().map(|block| block.earliest)).unwrap_or(0)
    }
}

fn check_end(cursor: &mut FileCursor) -> Result<()> {
    let mut end = Vec::new();
    cursor.take(2 * MCAP_MAGIC.len() as u64).read_to_end(&mut end)?;
    let after_end = end.strip_prefix(MCAP_MAGIC).context("it has no end")?;
    ensure!(after_end != MCAP_MAGIC, "a second MCAP file is joined to its end");
    // The checksum of a compressed file comes last.
    io::copy(cursor, &mut io::sink())?;
    Ok(())
}
