//! The first pass over a file, which skips the pixels where it can.

use std::io::{self, Read};

use anyhow::{Context, Result, ensure};

use super::MAGIC;
use super::catalog::Catalog;
use super::chunk::Chunk;
use super::record::{self, Body, Record, Zeros};
use super::source::Source;
use crate::bag::storage::Storage;
use crate::bag::{Damage, as_damage};

/// A chunk, or a message outside the chunks.
#[derive(Clone, Copy)]
pub(super) struct Block {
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
pub(super) struct Layout {
    pub catalog: Catalog,
    /// The blocks that may hold messages of the topics that were asked for.
    pub blocks: Vec<Block>,
    pub damage: Damage,
}

#[derive(Clone, Copy, PartialEq)]
enum Chunks {
    Skip,
    Open,
}

impl Layout {
    pub fn of(storage: &Storage, topics: &[&str]) -> Result<Self> {
        let layout = Self::scan(storage, topics, Chunks::Skip)?;
        if layout.catalog.is_summarised() { Ok(layout) } else { Self::scan(storage, topics, Chunks::Open) }
    }

    fn scan(storage: &Storage, topics: &[&str], chunks: Chunks) -> Result<Self> {
        let (mut layout, mut source) = (Self::default(), Source::open(storage)?);
        let walked = layout.walk(&mut source, topics, chunks).and_then(|()| check_end(&mut source));
        if let (Err(error), Some(last)) = (&walked, layout.blocks.last_mut())
            && error.is::<Zeros>()
        {
            last.ending = Ending::Zeros;
        }
        layout.damage = walked.err().map(as_damage).transpose()?;
        Ok(layout)
    }

    /// Goes from record to record, up to the footer or the first fault.
    fn walk(&mut self, source: &mut Source, topics: &[&str], chunks: Chunks) -> Result<()> {
        source.go_to(MAGIC.len() as u64)?;
        loop {
            let offset = source.position();
            let (record, mut body) = record::next(source)?.context("it has no end")?;
            let earliest = match &record {
                Record::Chunk(chunk) if chunks == Chunks::Open => Some(self.look_into(chunk, &mut body)),
                Record::Chunk(chunk) => Some(chunk.start_time),
                Record::Message { channel, time } => {
                    let is_wanted = self.catalog.topic_of(*channel).is_none_or(|name| topics.contains(&name));
                    is_wanted.then_some(*time)
                }
                _ => None,
            };
            let rest = body.limit();
            let skipped = source.go_to(source.position().saturating_add(rest));
            let ending = if skipped.is_ok() { Ending::Whole } else { Ending::Cut };
            self.blocks.extend(earliest.map(|earliest| Block { offset, earliest, ending }));
            skipped?;
            match record {
                Record::Footer => return Ok(()),
                record => self.catalog.note(record)?,
            }
        }
    }

    /// Notes what a chunk holds, and returns the time of its earliest message.
    fn look_into(&mut self, chunk: &Chunk, body: &mut Body) -> i64 {
        let mut earliest = None::<i64>;
        let on_record = |record, _: &mut Body| {
            if let Record::Message { time, .. } = record {
                earliest = Some(earliest.map_or(time, |earliest| earliest.min(time)));
            }
            self.catalog.note(record)
        };
        // A fault is met again, and reported, when the chunk is loaded.
        chunk.for_each_record(body, on_record).ok();
        // A chunk without messages keeps its place, so that a compressed file can still be read straight through.
        earliest.or(self.blocks.last().map(|block| block.earliest)).unwrap_or(0)
    }
}

fn check_end(source: &mut Source) -> Result<()> {
    let mut end = Vec::new();
    source.take(2 * MAGIC.len() as u64).read_to_end(&mut end)?;
    let after_end = end.strip_prefix(MAGIC).context("it has no end")?;
    ensure!(after_end != MAGIC, "a second MCAP file is joined to its end");
    // The checksum of a compressed file comes last.
    io::copy(source, &mut io::sink())?;
    Ok(())
}
