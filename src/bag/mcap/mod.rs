//! MCAP storage. A file needs no index and no end.
//!
//! A first pass finds the blocks, which are the chunks and the messages outside chunks. Each block is then read
//! once, when its earliest message is due, and its messages are kept until their own times come.

mod catalog;
mod cursor;
mod index;
mod record;
mod spill;

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result};

use self::catalog::Catalog;
use self::cursor::FileCursor;
use self::index::{DataBlock, Ending, Index};
use self::record::{Body, McapRecord};
use self::spill::{SpillStore, StoredBytes};
use super::file::{BagFile, MessageReader};
use super::{Damage, OnMessage, Topic, as_damage};

pub(super) fn topics(file: &BagFile) -> Result<Vec<Topic>> {
    Ok(Index::of(file, &[])?.catalog.topics())
}

pub(super) fn open<'a>(file: &'a BagFile, topics: &'a [&'a str]) -> Result<Box<dyn MessageReader + 'a>> {
    let Index { catalog, mut blocks, damage } = Index::of(file, topics)?;
    blocks.sort_by_key(first_key);
    Ok(Box::new(McapReader {
        topics,
        cursor: FileCursor::open(file)?,
        catalog,
        unread: blocks.into(),
        loaded: BTreeMap::new(),
        store: SpillStore::default(),
        spare: None,
        delivered_until: 0,
        damage,
    }))
}

/// Orders messages as rosbag2 does: by log time, then by their place in the file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    time: i64,
    block_offset: u64,
    place_in_block: usize,
}

/// No message of the block comes before this.
fn first_key(block: &DataBlock) -> SortKey {
    SortKey { time: block.earliest, block_offset: block.offset, place_in_block: 0 }
}

struct McapReader<'a> {
    topics: &'a [&'a str],
    cursor: FileCursor<'a>,
    catalog: Catalog,
    unread: VecDeque<DataBlock>,
    /// Each message comes with its topic's index in `topics`.
    loaded: BTreeMap<SortKey, (usize, StoredBytes)>,
    store: SpillStore,
    /// The memory of a delivered message, for the next one of about its length.
    spare: Option<Vec<u8>>,
    delivered_until: i64,
    damage: Damage,
}

impl McapReader<'_> {
    /// A block's messages count only once all of it has proved sound, and a damaged block costs no others.
    fn load(&mut self, block: DataBlock) -> Result<()> {
        let mut messages = BTreeMap::new();
        if let Err(error) = self.read_block(block, &mut messages) {
            let cause = as_damage(error)?;
            self.damage.get_or_insert(format!("the chunk at byte {} is left out: {cause}", block.offset));
            // A chunk that was cut short has no checksum to hold, but the messages before the cut are whole.
            if block.ending != Ending::Cut {
                return messages.into_values().try_for_each(|(_, bytes)| self.store.take(bytes).map(drop));
            }
        }
        if messages.keys().any(|key| key.time < self.delivered_until) {
            self.damage.get_or_insert(format!("the chunk at byte {} misstates its start time", block.offset));
        }
        self.loaded.extend(messages);
        Ok(())
    }

    fn read_block(&mut self, block: DataBlock, messages: &mut BTreeMap<SortKey, (usize, StoredBytes)>) -> Result<()> {
        let mut on_record = |record, body: &mut Body| {
            let McapRecord::Message { channel, time } = record else { return self.catalog.note(record) };
            let Some(name) = self.catalog.topic_of(channel) else {
                self.damage.get_or_insert(format!("the topic of channel {channel} is not known"));
                return Ok(());
            };
            let Some(topic) = self.topics.iter().position(|&topic| topic == name) else { return Ok(()) };
            // A short message must not keep a frame's memory, since the store counts only its length.
            let spare = self.spare.take_if(|spare| spare.capacity() as u64 / 2 <= body.limit());
            let bytes = record::read_rest(body, spare.unwrap_or_default())?;
            let may_be_zeroed = block.ending == Ending::Zeros && bytes.ends_with(&[0]);
            if !may_be_zeroed {
                let key = SortKey { time, block_offset: block.offset, place_in_block: messages.len() };
                messages.insert(key, (topic, self.store.put(bytes)?));
            }
            Ok(())
        };
        self.cursor.go_to(block.offset)?;
        match record::next(&mut self.cursor)?.context("the file has changed")? {
            (McapRecord::Chunk(chunk), mut body) => chunk.for_each_record(&mut body, on_record),
            (message, mut body) => on_record(message, &mut body),
        }
    }
}

impl MessageReader for McapReader<'_> {
    fn next_time(&mut self) -> Result<Option<i64>> {
        while let Some(&block) = self.unread.front()
            && self.loaded.keys().next().is_none_or(|&next| first_key(&block) < next)
        {
            self.unread.pop_front();
            self.load(block)?;
        }
        Ok(self.loaded.keys().next().map(|key| key.time))
    }

    fn deliver(&mut self, on_message: OnMessage) -> Result<()> {
        let Some((key, (topic, bytes))) = self.loaded.pop_first() else { return Ok(()) };
        self.delivered_until = key.time;
        let bytes = self.store.take(bytes)?;
        on_message(topic, key.time, &bytes)?;
        if self.spare.as_ref().is_none_or(|spare| spare.len() < bytes.len()) {
            self.spare = Some(bytes);
        }
        Ok(())
    }

    fn damage(&self) -> Damage {
        self.damage.clone()
    }
}
