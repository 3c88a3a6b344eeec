//! Joins the parts of a split bag in time order.

use std::collections::BTreeMap;

use anyhow::Result;

use super::file::{BagFile, MessageReader};
use super::{OnMessage, Reading, as_damage, has_stopped, mcap, sqlite};

struct Merge<'a> {
    parts: &'a [BagFile],
    /// The readers that still have messages, by the time of their next one and their index in `parts`.
    queue: BTreeMap<(i64, usize), Box<dyn MessageReader + 'a>>,
    damage: Vec<String>,
}

/// Passes on the messages of `topics`.
pub(super) fn read(parts: &[BagFile], topics: &[&str], on_message: OnMessage) -> Result<Reading> {
    let mut merge = Merge { parts, queue: BTreeMap::new(), damage: Vec::new() };
    let has_stopped = has_stopped(merge.deliver_all(topics, on_message))?;
    // After an early stop, the parts that are still open may have lost messages already.
    for ((_, part), reader) in std::mem::take(&mut merge.queue) {
        merge.close(part, reader);
    }
    Ok(Reading { damage: merge.damage, has_stopped })
}

impl<'a> Merge<'a> {
    fn deliver_all(&mut self, topics: &'a [&'a str], on_message: OnMessage) -> Result<()> {
        let mut previous_start = None;
        for (index, part) in self.parts.iter().enumerate() {
            let opened = if part.is_sqlite { sqlite::open(part, topics) } else { mcap::open(part, topics) };
            let mut reader = match opened {
                Ok(reader) => reader,
                Err(error) => {
                    self.damage.push(format!("{} cannot be read: {}", part.path.display(), as_damage(error)?));
                    continue;
                }
            };
            if let Some(start) = reader.next_time()? {
                // Times from before and after a restart of the clock cannot be compared, so such parts are not mixed.
                let has_restarted = previous_start.is_some_and(|previous| start <= previous);
                self.deliver_until(if has_restarted { i64::MAX } else { start }, on_message)?;
                previous_start = Some(start);
            }
            self.queue_or_close(index, reader)?;
        }
        self.deliver_until(i64::MAX, on_message)
    }

    fn deliver_until(&mut self, end: i64, on_message: OnMessage) -> Result<()> {
        while let Some(earliest) = self.queue.first_entry().filter(|entry| entry.key().0 <= end) {
            let ((_, part), mut reader) = earliest.remove_entry();
            if let Err(error) = reader.deliver(on_message) {
                self.close(part, reader);
                return Err(error);
            }
            self.queue_or_close(part, reader)?;
        }
        Ok(())
    }

    fn queue_or_close(&mut self, part: usize, mut reader: Box<dyn MessageReader + 'a>) -> Result<()> {
        if let Some(time) = reader.next_time()? {
            self.queue.insert((time, part), reader);
        } else {
            self.close(part, reader);
        }
        Ok(())
    }

    fn close(&mut self, part: usize, reader: Box<dyn MessageReader + 'a>) {
        if let Some(cause) = reader.damage() {
            let path = self.parts[part].path.display();
            self.damage.push(format!("{path} is cut short or damaged ({cause}); only what could be read is used"));
        }
    }
}
