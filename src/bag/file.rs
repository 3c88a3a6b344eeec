//! One file of a bag, known by its first bytes.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Damage, OnMessage};

pub(super) const MCAP_MAGIC: &[u8] = b"\x89MCAP0\r\n";
pub(super) const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

pub(super) struct BagFile {
    pub path: PathBuf,
    /// The file is compressed as a whole.
    pub is_zstd: bool,
    /// Otherwise it is MCAP.
    pub is_sqlite: bool,
}

/// Reads some topics of one file, by time of recording. Messages of equal time come in the order of writing.
pub(super) trait MessageReader {
    /// The time of the next message, if there is one.
    fn next_time(&mut self) -> Result<Option<i64>>;

    /// Passes on the message that `next_time` has just announced, unless it turns out to be damaged.
    fn deliver(&mut self, on_message: OnMessage) -> Result<()>;

    /// The first fault that was met.
    fn damage(&self) -> Damage;
}

impl BagFile {
    /// Returns `None` for any other kind of file.
    pub fn identify(path: &Path) -> Result<Option<Self>> {
        let mut file = Self { path: path.into(), is_sqlite: false, is_zstd: false };
        file.is_zstd = file.first_bytes()?.starts_with(ZSTD_MAGIC);
        let start = file.first_bytes()?;
        ensure!(
            !start.starts_with(b"#ROSBAG V"),
            "it is a ROS 1 bag. Convert it first: pip install rosbags; rosbags-convert --src OLD.bag --dst NEW"
        );
        file.is_sqlite = start.starts_with(b"SQLite format 3");
        Ok((file.is_sqlite || start.starts_with(MCAP_MAGIC)).then_some(file))
    }

    fn first_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.content()?.take(16).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The file's bytes, decompressed.
    pub fn content(&self) -> Result<Box<dyn Read>> {
        let file = File::open(&self.path)?;
        Ok(if self.is_zstd { Box::new(BufReader::new(zstd::Decoder::new(file)?)) } else { Box::new(file) })
    }
}
