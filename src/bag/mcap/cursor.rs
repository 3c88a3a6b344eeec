//! Access to any place in a file, even one that is compressed as a whole.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use anyhow::{Context, Result, ensure};

use crate::bag::file::BagFile;
use crate::bag::temporary::{self, TemporaryFileError};

pub(super) struct FileCursor<'a> {
    file: &'a BagFile,
    bytes: Bytes,
    pub position: u64,
}

enum Bytes {
    Seekable {
        file: BufReader<File>,
        length: u64,
    },
    /// A compressed file needs no room in `TMPDIR` as long as it is read forwards.
    Stream(Box<dyn Read>),
}

impl Bytes {
    fn seekable(mut file: File) -> Result<Self> {
        file.rewind()?;
        Ok(Self::Seekable { length: file.metadata()?.len(), file: BufReader::new(file) })
    }
}

impl<'a> FileCursor<'a> {
    pub fn open(file: &'a BagFile) -> Result<Self> {
        let bytes =
            if file.is_zstd { Bytes::Stream(file.content()?) } else { Bytes::seekable(File::open(&file.path)?)? };
        Ok(Self { file, bytes, position: 0 })
    }

    pub fn go_to(&mut self, offset: u64) -> Result<()> {
        if offset < self.position && matches!(self.bytes, Bytes::Stream(_)) {
            let copy = tempfile::tempfile().context(TemporaryFileError)?;
            // The first pass has reported any damage.
            temporary::fill(&copy, self.file.content()?)?;
            self.bytes = Bytes::seekable(copy)?;
            self.position = 0;
        }
        if let Bytes::Seekable { file, length } = &mut self.bytes {
            let target = offset.min(*length);
            file.seek_relative(target as i64 - self.position as i64)?;
            self.position = target;
        } else {
            let distance = offset - self.position;
            io::copy(&mut self.take(distance), &mut io::sink())?;
        }
        ensure!(self.position == offset, "it ends within a record");
        Ok(())
    }
}

impl Read for FileCursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = match &mut self.bytes {
            Bytes::Seekable { file, .. } => file.read(buffer)?,
            Bytes::Stream(stream) => stream.read(buffer)?,
        };
        self.position += length as u64;
        Ok(length)
    }
}
