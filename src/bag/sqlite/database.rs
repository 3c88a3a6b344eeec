//! Opens a database without writing to it or beside it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use byteorder::{BE, ByteOrder};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use tempfile::NamedTempFile;

use super::side_files;
use crate::bag::Damage;
use crate::bag::file::BagFile;
use crate::bag::temporary::{self, TemporaryFileError};

pub(super) fn open(bag_file: &BagFile) -> Result<(Connection, Damage)> {
    let is_plain = !bag_file.is_zstd && !side_files::exist(&bag_file.path);
    let size = if is_plain { Some(DatabaseSize::of(&File::open(&bag_file.path)?)?) } else { None };
    let (connection, damage) = match size {
        Some(size) if size.actual.is_multiple_of(size.page) => (connect(&bag_file.path, "immutable=1")?, size.damage()),
        _ => open_copy(bag_file)?,
    };
    // This also lets sqlite read a file that is shorter than its header says.
    connection.pragma_update(None, "writable_schema", true)?;
    connection.pragma_update(None, "cell_size_check", true)?;
    // A bag has no views, and one in a table's place could run for ever.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    Ok((connection, damage))
}

fn open_copy(bag_file: &BagFile) -> Result<(Connection, Damage)> {
    // sqlite opens only files that have a name, but reads no page before the first query.
    // So the copy loses its name while it is still empty.
    let named = NamedTempFile::new().context(TemporaryFileError)?;
    let connection = connect(named.path(), "nolock=1").context(TemporaryFileError)?;
    let copy = named.into_file();

    let unreadable = temporary::fill(&copy, bag_file.content()?)?;
    // sqlite would fill the rest of a partial page with zeroes, and pass them off as pixels.
    let copied = DatabaseSize::of(&copy)?;
    copy.set_len(copied.actual - copied.actual % copied.page).context(TemporaryFileError)?;
    let unfinished = side_files::apply(&bag_file.path, &copy, copied.page)?;
    // The header must no longer ask for a write-ahead log, or sqlite would make one.
    const FORMAT_VERSIONS_OFFSET: u64 = 18;
    copy.write_all_at(&[1, 1], FORMAT_VERSIONS_OFFSET).context(TemporaryFileError)?;
    Ok((connection, unreadable.or(unfinished).or(DatabaseSize::of(&copy)?.damage())))
}

fn connect(path: &Path, option: &str) -> Result<Connection> {
    let path = std::path::absolute(path)?;
    let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Ok(Connection::open_with_flags(format!("file:{escaped}?{option}"), flags)?)
}

/// Lengths in bytes.
struct DatabaseSize {
    page: u64,
    stated: u64,
    actual: u64,
}

impl DatabaseSize {
    fn of(file: &File) -> Result<Self> {
        let mut header = [0; 32];
        file.read_exact_at(&mut header, 0).context("it is cut short in its first page")?;
        let page = match BE::read_u16(&header[16..]) {
            1 => 1 << 16,
            bytes => u64::from(bytes),
        };
        ensure!(page >= 512 && page.is_power_of_two(), "its header is damaged");
        Ok(Self { page, stated: page * u64::from(BE::read_u32(&header[28..])), actual: file.metadata()?.len() })
    }

    /// A file is longer than it says if the recorder died while it was adding messages.
    fn damage(&self) -> Damage {
        (self.actual != self.stated).then(|| format!("it has {} bytes, but states {}", self.actual, self.stated))
    }
}
