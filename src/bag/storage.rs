//! One file of a bag, known by its first bytes.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{Damage, OnMessage, Topic, ZSTD_MAGIC, mcap, sqlite};

pub(super) struct Storage {
    pub path: PathBuf,
    /// The file is compressed as a whole.
    pub is_zstd: bool,
    is_sqlite: bool,
}

/// Some topics' messages in one file, by time of recording. Those of equal time come in the order of writing.
pub(super) trait Messages {
    /// The time of the next message, if there is one.
    fn next_time(&mut self) -> Result<Option<i64>>;

    /// Passes on the message that `next_time` has just announced, unless it turns out to be damaged.
    fn deliver(&mut self, on_message: OnMessage) -> Result<()>;

    /// The first fault that was met.
    fn damage(&self) -> Damage;
}

impl Storage {
    /// Nothing, if this is some other kind of file.
    pub fn identify(path: &Path) -> Result<Option<Self>> {
        let mut storage = Self { path: path.into(), is_sqlite: false, is_zstd: false };
        storage.is_zstd = storage.first_bytes()?.starts_with(ZSTD_MAGIC);
        let start = storage.first_bytes()?;
        if start.starts_with(b"#ROSBAG V") {
            bail!("it is a ROS 1 bag. Convert it first: pip install rosbags; rosbags-convert --src OLD.bag --dst NEW");
        }
        storage.is_sqlite = start.starts_with(b"SQLite format 3");
        Ok((storage.is_sqlite || start.starts_with(mcap::MAGIC)).then_some(storage))
    }

    fn first_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.bytes()?.take(16).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The file's content, decompressed.
    pub fn bytes(&self) -> Result<Box<dyn Read>> {
        let file = File::open(&self.path)?;
        Ok(if self.is_zstd { Box::new(BufReader::new(zstd::Decoder::new(file)?)) } else { Box::new(file) })
    }

    /// Any damage is met again, and reported, when the messages are read.
    pub fn topics(&self) -> Result<Vec<Topic>> {
        if self.is_sqlite { sqlite::topics(self) } else { mcap::topics(self) }
    }

    pub fn messages<'a>(&'a self, topics: &'a [&str]) -> Result<Box<dyn Messages + 'a>> {
        if self.is_sqlite {
            Ok(Box::new(sqlite::Reader::open(self, topics)?))
        } else {
            Ok(Box::new(mcap::Reader::open(self, topics)?))
        }
    }
}
