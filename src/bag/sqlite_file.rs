//! sqlite3 storage.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

use super::{Damage, OnMessage, Storage, Topic};

/// What a recorder that did not stop leaves beside its file. The last messages may be in there.
const SIDE_FILES: [&str; 2] = ["-wal", "-journal"];

struct Database {
    connection: Connection,
    damage: Damage,
    _copy: Option<TempDir>,
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl Database {
    fn open(storage: &Storage) -> Result<Self> {
        let mut header = [0; 32];
        storage.bytes()?.read_exact(&mut header).context("it is cut short in its header")?;
        let page = match u16::from_be_bytes([header[16], header[17]]) {
            0 | 1 => 1 << 16,
            bytes => u64::from(bytes),
        };
        let stated_length = page * u64::from(u32::from_be_bytes([header[28], header[29], header[30], header[31]]));
        let mut length = fs::metadata(&storage.path)?.len();
        let side_files: Vec<_> = SIDE_FILES
            .into_iter()
            .filter(|side| fs::metadata(beside(&storage.path, side)).is_ok_and(|it| it.len() > 0))
            .collect();

        let (connection, copy) = if storage.is_zstd || length % page != 0 || !side_files.is_empty() {
            // Recovery writes, and the input must stay as it is.
            let folder = tempfile::tempdir()?;
            let path = folder.path().join("copy.db3");
            length = copy(storage, &path)
                .with_context(|| format!("it cannot be copied to {}: set TMPDIR", path.display()))?;
            // sqlite would fill the rest of a partial page with zeroes, and pass them off as pixels.
            File::options().write(true).open(&path)?.set_len(length / page * page)?;
            for side in side_files {
                io::copy(&mut File::open(beside(&storage.path, side))?, &mut File::create(beside(&path, side))?)?;
            }
            (Connection::open(path)?, Some(folder))
        } else {
            let path = std::path::absolute(&storage.path)?;
            let escaped: String =
                path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
            (Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?, None)
        };
        // This also lets sqlite read a file that is shorter than its header says.
        connection.pragma_update(None, "writable_schema", true)?;
        let damage = (length < stated_length).then(|| format!("{length} of {stated_length} bytes are there"));
        Ok(Self { connection, damage, _copy: copy })
    }
}

/// Copies as much as can be read, and returns its length. Only a failure to write is an error.
fn copy(storage: &Storage, to: &Path) -> Result<u64> {
    struct UntilError(Box<dyn Read>);
    impl Read for UntilError {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer).or(Ok(0))
        }
    }
    Ok(io::copy(&mut UntilError(storage.bytes()?), &mut File::create(to)?)?)
}

pub(super) fn topics(storage: &Storage) -> Result<Vec<Topic>> {
    let database = Database::open(storage)?;
    let mut query = database.connection.prepare("SELECT id, name, type FROM topics")?;
    let topics = query
        .query_map([], |row| Ok((row.get(0)?, Topic { name: row.get(1)?, message_type: row.get(2)?, messages: 0 })))?;
    let mut topics: std::collections::HashMap<i64, Topic> = topics.collect::<Result<_, _>>()?;
    // Row by row, since a count would fail as a whole in a file that is cut short.
    let mut query = database.connection.prepare("SELECT topic_id FROM messages")?;
    for id in query.query_map([], |row| row.get::<_, i64>(0))?.map_while(Result::ok) {
        topics.entry(id).and_modify(|topic| topic.messages += 1);
    }
    Ok(topics.into_values().collect())
}

pub(super) fn read(storage: &Storage, topic: &str, on_message: OnMessage) -> Result<Damage> {
    const MESSAGES: &str = "SELECT timestamp, data FROM messages NOT INDEXED WHERE topic_id IN (SELECT id FROM topics WHERE name = ?) ORDER BY id";
    let database = Database::open(storage).with_context(|| storage.path.display().to_string())?;
    let mut query = match database.connection.prepare(MESSAGES) {
        Ok(query) => query,
        Err(error) => return Ok(Some(error.to_string())),
    };
    let mut rows = query.query([topic])?;
    loop {
        match rows.next() {
            Ok(Some(row)) => on_message(row.get(0)?, row.get_ref(1)?.as_blob().unwrap_or_default())?,
            Ok(None) => return Ok(database.damage.clone()),
            Err(error) => return Ok(database.damage.clone().or(Some(error.to_string()))),
        }
    }
}
