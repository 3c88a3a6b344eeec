//! sqlite3 storage. The table of messages is read without its index, which a file that is cut short may lack.

mod database;
mod side_files;

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, Row};

use super::storage::{Messages, Storage};
use super::{Damage, OnMessage, Topic};

pub(super) fn topics(storage: &Storage) -> Result<Vec<Topic>> {
    let (connection, _) = database::open(storage)?;
    let mut topics = topics_by_id(&connection)?;
    let count = |topic_id, _| {
        topics.entry(topic_id).and_modify(|topic| topic.messages += 1);
    };
    for_each_message(&connection, count).ok();
    Ok(topics.into_values().collect())
}

/// Orders messages as rosbag2 does.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    time: i64,
    row: i64,
}

pub(super) struct Reader {
    connection: Connection,
    /// Each message with its topic's place among those that were asked for.
    unread: VecDeque<(Turn, usize)>,
    damage: Damage,
}

impl Reader {
    pub fn open(storage: &Storage, wanted: &[&str]) -> Result<Self> {
        let (connection, mut damage) = database::open(storage)?;
        let (topics, mut turns) = (topics_by_id(&connection)?, Vec::new());
        let listed = for_each_message(&connection, |topic_id, turn| match topics.get(&topic_id) {
            Some(known) => turns.extend(wanted.iter().position(|&name| name == known.name).map(|topic| (turn, topic))),
            None => drop(damage.get_or_insert(format!("the topic of message {} is not known", turn.row))),
        });
        turns.sort_unstable();
        let damage = damage.or(listed.err().map(|error| error.to_string()));
        Ok(Self { connection, unread: turns.into(), damage })
    }
}

impl Messages for Reader {
    fn next_time(&mut self) -> Result<Option<i64>> {
        Ok(self.unread.front().map(|(turn, _)| turn.time))
    }

    fn deliver(&mut self, on_message: OnMessage) -> Result<()> {
        let Some((Turn { time, row }, topic)) = self.unread.pop_front() else { return Ok(()) };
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

/// Gives `on_message` each message's topic id and turn, up to the first fault.
fn for_each_message(connection: &Connection, mut on_message: impl FnMut(i64, Turn)) -> Result<()> {
    let mut count = 0_i64;
    for_each_row(connection, "topic_id, timestamp FROM messages", |row| {
        on_message(row.get(1)?, Turn { time: row.get(2)?, row: row.get(0)? });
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
    let (mut rows, mut previous) = (query.query([])?, None::<i64>);
    while let Some(row) = rows.next()? {
        // Damaged links between pages can lead through the same rows again and again.
        let id = Some(row.get(0)?);
        ensure!(id > previous, "its rows are out of order");
        previous = id;
        on_row(row)?;
    }
    Ok(())
}
