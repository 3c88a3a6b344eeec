//! sqlite3 storage. The table of messages is read without its index, which a file that is cut short may lack.

mod database;
mod side_files;

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, Row};

use super::file::{BagFile, MessageReader};
use super::{Damage, OnMessage, Topic};

pub(super) fn topics(file: &BagFile) -> Result<Vec<Topic>> {
    let (connection, _) = database::open(file)?;
    let mut topics = topics_by_id(&connection)?;
    let count = |message: MessageRow| {
        topics.entry(message.topic_id).and_modify(|topic| topic.messages += 1);
    };
    for_each_message(&connection, count).ok();
    Ok(topics.into_values().collect())
}

pub(super) fn open(file: &BagFile, wanted: &[&str]) -> Result<Box<dyn MessageReader>> {
    let (connection, mut damage) = database::open(file)?;
    let topics = topics_by_id(&connection)?;
    let mut unread = Vec::new();
    let listed = for_each_message(&connection, |message| {
        let Some(topic) = topics.get(&message.topic_id) else {
            damage.get_or_insert(format!("the topic of message {} is not known", message.row));
            return;
        };
        if let Some(index) = wanted.iter().position(|&name| name == topic.name) {
            unread.push((message, index));
        }
    });
    if let Err(error) = listed {
        damage.get_or_insert(error.to_string());
    }
    // This is rosbag2's order.
    unread.sort_unstable_by_key(|(message, _)| (message.time, message.row));
    Ok(Box::new(SqliteReader { connection, unread: unread.into(), damage }))
}

struct MessageRow {
    row: i64,
    topic_id: i64,
    time: i64,
}

struct SqliteReader {
    connection: Connection,
    /// Each message comes with its topic's index among those that were asked for.
    unread: VecDeque<(MessageRow, usize)>,
    damage: Damage,
}

impl MessageReader for SqliteReader {
    fn next_time(&mut self) -> Result<Option<i64>> {
        Ok(self.unread.front().map(|(message, _)| message.time))
    }

    fn deliver(&mut self, on_message: OnMessage) -> Result<()> {
        let Some((MessageRow { row, time, .. }, topic)) = self.unread.pop_front() else { return Ok(()) };
        let query = self.connection.prepare_cached("SELECT data FROM messages WHERE rowid = ?");
        let pass_on = |row: &Row| Ok(on_message(topic, time, row.get_ref(0)?.as_blob().unwrap_or_default()));
        query.and_then(|mut query| query.query_row([row], pass_on)).unwrap_or_else(|error| {
            self.damage.get_or_insert(format!("message {row} is left out: {error}"));
            Ok(())
        })
    }

    fn damage(&self) -> Damage {
        self.damage.clone()
    }
}

fn topics_by_id(connection: &Connection) -> Result<BTreeMap<i64, Topic>> {
    let mut topics = BTreeMap::new();
    let on_row = |row: &Row| {
        topics.insert(row.get(1)?, Topic { name: row.get(2)?, message_type: row.get(3)?, messages: 0 });
        Ok(())
    };
    for_each_row(connection, "id, name, type FROM topics", on_row).context("its topics cannot be listed")?;
    Ok(topics)
}

/// Gives `on_message` each message, up to the first fault.
fn for_each_message(connection: &Connection, mut on_message: impl FnMut(MessageRow)) -> Result<()> {
    let mut count = 0_i64;
    for_each_row(connection, "topic_id, timestamp FROM messages", |row| {
        on_message(MessageRow { row: row.get(0)?, topic_id: row.get(1)?, time: row.get(2)? });
        count += 1;
        Ok(())
    })?;
    // sqlite has no checksums, so only the index shows that rows have dropped out of the table.
    const ONE_MORE: &str = "SELECT rowid FROM messages INDEXED BY timestamp_idx ORDER BY timestamp LIMIT 1 OFFSET ?";
    let has_more = connection.query_row(ONE_MORE, [count], |_| Ok(())).is_ok();
    ensure!(!has_more, "its index has more messages than its table");
    Ok(())
}

/// The rows come as they are stored, each with its rowid as column 0.
fn for_each_row(
    connection: &Connection,
    columns_and_table: &str,
    mut on_row: impl FnMut(&Row) -> Result<()>,
) -> Result<()> {
    let mut query = connection.prepare(&format!("SELECT rowid, {columns_and_table} NOT INDEXED"))?;
    let mut rows = query.query([])?;
    let mut previous: Option<i64> = None;
    while let Some(row) = rows.next()? {
        // Damaged links between pages can lead through the same rows again and again.
        let id = Some(row.get(0)?);
        ensure!(id > previous, "its rows are out of order");
        previous = id;
        on_row(row)?;
    }
    Ok(())
}
