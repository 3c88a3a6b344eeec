//! A file's channels: their topics, types and numbers of messages.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};

use super::record::McapRecord;
use crate::bag::Topic;

const NO_SCHEMA: u16 = 0;

#[derive(Clone, PartialEq)]
struct ChannelInfo {
    topic: String,
    schema: u16,
}

#[derive(Default)]
pub(super) struct Catalog {
    type_by_schema: HashMap<u16, String>,
    channels: BTreeMap<u16, ChannelInfo>,
    stated_messages: HashMap<u16, u64>,
    seen_messages: HashMap<u16, u64>,
}

impl Catalog {
    pub fn note(&mut self, record: McapRecord) -> Result<()> {
        match record {
            McapRecord::Schema { id, name } => _ = self.type_by_schema.entry(id).or_insert(name),
            McapRecord::Channel { id, schema, topic } => {
                let channel = ChannelInfo { topic, schema };
                let known = self.channels.entry(id).or_insert_with(|| channel.clone());
                ensure!(*known == channel, "channel {id} is defined in two ways");
            }
            McapRecord::Message { channel, .. } => *self.seen_messages.entry(channel).or_default() += 1,
            McapRecord::Statistics { messages_by_channel } => self.stated_messages = messages_by_channel,
            McapRecord::Chunk(_) | McapRecord::Footer | McapRecord::Other => {}
        }
        Ok(())
    }

    pub fn topic_of(&self, channel: u16) -> Option<&str> {
        self.channels.get(&channel).map(|channel| channel.topic.as_str())
    }

    /// Whether the file's summary has said all that the chunks would.
    pub fn is_summarised(&self) -> bool {
        let has_type = |it: &ChannelInfo| it.schema == NO_SCHEMA || self.type_by_schema.contains_key(&it.schema);
        let is_known = |id| self.channels.get(id).is_some_and(has_type);
        !self.stated_messages.is_empty() && self.stated_messages.keys().all(is_known)
    }

    pub fn topics(&self) -> Vec<Topic> {
        let topics = self.channels.iter().map(|(id, channel)| Topic {
            name: channel.topic.clone(),
            message_type: self.type_by_schema.get(&channel.schema).cloned().unwrap_or_default(),
            messages: self.stated_messages.get(id).max(self.seen_messages.get(id)).copied().unwrap_or(0),
        });
        topics.collect()
    }
}
