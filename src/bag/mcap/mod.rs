//! MCAP storage. A file needs no index and no end.
//!
//! A first pass finds the blocks, which are the chunks and the messages outside chunks. Each block is then read
//! once, when its earliest message is due, and its frames wait on a shelf for their turn.

mod catalog;
mod chunk;
mod layout;
mod record;
mod shelf;
mod source;

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result};

use self::catalog::Catalog;
use self::layout::{Block, Ending, Layout};
use self::record::{Body, Record};
use self::shelf::{Shelf, Shelved};
use self::source::Source;
use super::storage::{Messages, Storage};
use super::{Damage, OnMessage, Topic, as_damage};

pub(super) const MAGIC: &[u8; 8] = b"\x89MCAP0\r\n";

pub(super) fn topics(storage: &Storage) -> Result<Vec<Topic>> {
    Ok(Layout::of(storage, &[])?.catalog.topics())
}

/// Orders messages as rosbag2 does: by log time, then by their place in the file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    time: i64,
    block_offset: u64,
    place_in_block: usize,
}

pub(super) struct Reader<'a> {
    topics: &'a [&'a str],
    source: Source<'a>,
    catalog: Catalog,
    unread: VecDeque<Block>,
    /// Each message with its topic's place in `topics`.
    waiting: BTreeMap<Turn, (usize, Shelved)>,
    shelf: Shelf,
    delivered_until: i64,
    damage: Damage,
}

impl<'a> Reader<'a> {
    pub fn open(storage: &'a Storage, topics: &'a [&'a str]) -> Result<Self> {
        let Layout { catalog, mut blocks, damage } = Layout::of(storage, topics)?;
        blocks.sort_by_key(first_turn);
        Ok(Self {
            topics,
            source: Source::open(storage)?,
            catalog,
            unread: blocks.into(),
            waiting: BTreeMap::new(),
            shelf: Shelf::default(),
            delivered_until: 0,
            damage,
        })
    }

    /// A block's frames count only once all of it has proved sound, and a damaged block costs no others.
    fn load(&mut self, block: Block) -> Result<()> {
        let mut frames = Vec::new();
        // A chunk that was cut short has no checksum to hold, but the messages before the cut are whole.
        if let Err(error) = self.shelve_frames(block, &mut frames) {
            let cause = as_damage(error)?;
            self.damage.get_or_insert(format!("the chunk at byte {} is left out: {cause}", block.offset));
            if block.ending != Ending::Cut {
                return frames.into_iter().try_for_each(|(_, (_, frame))| self.shelf.take(frame).map(drop));
            }
        }
        for (place_in_block, (time, frame)) in frames.into_iter().enumerate() {
            if time < self.delivered_until {
                self.damage.get_or_insert(format!("the chunk at byte {} misstates its start time", block.offset));
            }
            self.waiting.insert(Turn { time, block_offset: block.offset, place_in_block }, frame);
        }
        Ok(())
    }

    fn shelve_frames(&mut self, block: Block, frames: &mut Vec<(i64, (usize, Shelved))>) -> Result<()> {
        let mut on_record = |record, body: &mut Body| {
            let Record::Message { channel, time } = record else { return self.catalog.note(record) };
            match self.catalog.topic_of(channel).map(|name| self.topics.iter().position(|&topic| topic == name)) {
                Some(Some(topic)) => {
                    let frame = record::read_rest(body)?;
                    let may_be_zeroed = block.ending == Ending::Zeros && frame.ends_with(&[0]);
                    if !may_be_zeroed {
                        frames.push((time, (topic, self.shelf.put(frame)?)));
                    }
                }
                Some(None) => {}
                None => drop(self.damage.get_or_insert(format!("the topic of channel {channel} is not known"))),
            }
            Ok(())
        };
        self.source.go_to(block.offset)?;
        match record::next(&mut self.source)?.context("the file has changed")? {
            (Record::Chunk(chunk), mut body) => chunk.for_each_record(&mut body, on_record),
            (message, mut body) => on_record(message, &mut body),
        }
    }
}

fn first_turn(block: &Block) -> Turn {
    Turn { time: block.earliest, block_offset: block.offset, place_in_block: 0 }
}

impl Messages for Reader<'_> {
    fn next_time(&mut self) -> Result<Option<i64>> {
        loop {
            let next = self.waiting.keys().next().copied();
            match self.unread.front().copied() {
                Some(block) if next.is_none_or(|next| first_turn(&block) < next) => {
                    self.unread.pop_front();
                    self.load(block)?;
                }
                _ => return Ok(next.map(|turn| turn.time)),
            }
        }
    }

    fn deliver(&mut self, on_message: OnMessage) -> Result<()> {
        let Some((turn, (topic, frame))) = self.waiting.pop_first() else { return Ok(()) };
        self.delivered_until = turn.time;
        on_message(topic, turn.time, &self.shelf.take(frame)?)
    }

    fn damage(&self) -> Damage {
        self.damage.clone()
    }
}
