//! Keeps messages that were read before their time: a few in memory, and the rest in `TMPDIR`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::{Rc, Weak};

use anyhow::{Context, Result};

use crate::bag::temporary::TemporaryFileError;

/// One message may be larger.
const MOST_BYTES_IN_MEMORY: usize = 16 << 20;

pub(super) enum StoredBytes {
    InMemory(Vec<u8>),
    OnDisk { file: Rc<File>, offset: u64, length: usize },
}

#[derive(Default)]
pub(super) struct SpillStore {
    bytes_in_memory: usize,
    /// The messages own the file, so it vanishes with the last of them.
    file: Weak<File>,
}

impl SpillStore {
    pub fn put(&mut self, bytes: Vec<u8>) -> Result<StoredBytes> {
        if self.bytes_in_memory == 0 || self.bytes_in_memory + bytes.len() <= MOST_BYTES_IN_MEMORY {
            self.bytes_in_memory += bytes.len();
            return Ok(StoredBytes::InMemory(bytes));
        }
        let file = match self.file.upgrade() {
            Some(file) => file,
            None => Rc::new(tempfile::tempfile().context(TemporaryFileError)?),
        };
        self.file = Rc::downgrade(&file);
        let offset = file.metadata().context(TemporaryFileError)?.len();
        file.write_all_at(&bytes, offset).context(TemporaryFileError)?;
        Ok(StoredBytes::OnDisk { file, offset, length: bytes.len() })
    }

    pub fn take(&mut self, stored: StoredBytes) -> Result<Vec<u8>> {
        match stored {
            StoredBytes::InMemory(bytes) => {
                self.bytes_in_memory -= bytes.len();
                Ok(bytes)
            }
            StoredBytes::OnDisk { file, offset, length } => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, offset).context(TemporaryFileError)?;
                Ok(bytes)
            }
        }
    }
}
