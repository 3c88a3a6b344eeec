//! Files in `TMPDIR` that have no name, so that they vanish however the process ends.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};

use anyhow::{Context, Result};

use super::Damage;

/// The context of every failure to use such a file, which tells it from damage to the bag.
#[derive(Debug, thiserror::Error)]
#[error("a temporary file in {} cannot be used: set TMPDIR to a folder with room", std::env::temp_dir().display())]
pub(super) struct TemporaryFileError;

/// Copies as much as can be read, and returns why that was not all.
pub(super) fn fill(mut file: &File, mut bytes: impl Read) -> Result<Damage> {
    let mut buffer = vec![0; 1 << 17];
    loop {
        match bytes.read(&mut buffer) {
            Ok(0) => return Ok(None),
            Ok(length) => file.write_all(&buffer[..length]).context(TemporaryFileError)?,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Ok(Some(error.to_string())),
        }
    }
}
