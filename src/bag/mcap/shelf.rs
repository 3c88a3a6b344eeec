//! Keeps frames that were read before their turn: a few in memory, and the rest in `TMPDIR`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::{Rc, Weak};

use anyhow::{Context, Result};

use crate::bag::scratch::{self, Unusable};

/// One frame may be larger.
const MOST_BYTES_IN_MEMORY: usize = 16 << 20;

pub(super) enum Shelved {
    InMemory(Vec<u8>),
    OnDisk { file: Rc<File>, offset: u64, length: usize },
}

#[derive(Default)]
pub(super) struct Shelf {
    bytes_in_memory: usize,
    /// The frames own the file, so it vanishes with the last of them.
    file: Weak<File>,
}

impl Shelf {
    pub fn put(&mut self, frame: Vec<u8>) -> Result<Shelved> {
        if self.bytes_in_memory == 0 || self.bytes_in_memory + frame.len() <= MOST_BYTES_IN_MEMORY {
            self.bytes_in_memory += frame.len();
            return Ok(Shelved::InMemory(frame));
        }
        let file = match self.file.upgrade() {
            Some(file) => file,
            None => Rc::new(scratch::file()?),
        };
        self.file = Rc::downgrade(&file);
        let offset = file.metadata().context(Unusable)?.len();
        file.write_all_at(&frame, offset).context(Unusable)?;
        Ok(Shelved::OnDisk { file, offset, length: frame.len() })
    }

    pub fn take(&mut self, shelved: Shelved) -> Result<Vec<u8>> {
        match shelved {
            Shelved::InMemory(frame) => {
                self.bytes_in_memory -= frame.len();
                Ok(frame)
            }
            Shelved::OnDisk { file, offset, length } => {
                let mut frame = vec![0; length];
                file.read_exact_at(&mut frame, offset).context(Unusable)?;
                Ok(frame)
            }
        }
    }
}
