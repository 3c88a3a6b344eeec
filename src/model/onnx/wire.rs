//! Walks a protobuf file field by field. It seeks past what is not wanted, so a model's weights are never read.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

/// Longer texts are cut off here. None that matters is nearly as long.
const LONGEST_TEXT: u64 = 4096;

pub(super) struct WireReader {
    file: BufReader<File>,
    /// The bytes that are left of the message, or the text, that is being read.
    left: u64,
}

pub(super) enum Field<'a> {
    Number(u64),
    /// A message or a text. Whatever is not read of it is skipped.
    Bytes(&'a mut WireReader),
}

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is cut short, or is not an ONNX model")
}

impl WireReader {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { left: file.metadata()?.len(), file: BufReader::new(file) })
    }

    /// Gives `visit` each field of this message, with its number.
    pub fn fields(&mut self, mut visit: impl FnMut(u64, Field) -> io::Result<()>) -> io::Result<()> {
        while self.left > 0 {
            let key = self.varint()?;
            match (key >> 3, key & 7) {
                (0, _) => return Err(malformed()),
                (number, 0) => visit(number, Field::Number(self.varint()?))?,
                (_, 1) => self.skip(8)?,
                (_, 5) => self.skip(4)?,
                (number, 2) => {
                    let length = self.varint()?;
                    let left_after = self.left_after(length)?;
                    self.left = length;
                    visit(number, Field::Bytes(self))?;
                    self.skip(self.left)?;
                    self.left = left_after;
                }
                _ => return Err(malformed()),
            }
        }
        Ok(())
    }

    /// Gives `visit` each message or text that has this number.
    pub fn each(&mut self, wanted: u64, mut visit: impl FnMut(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.fields(|number, field| match field {
            Field::Bytes(inner) if number == wanted => visit(inner),
            _ => Ok(()),
        })
    }

    pub fn text(&mut self) -> io::Result<String> {
        let mut bytes = vec![0; self.left.min(LONGEST_TEXT) as usize];
        self.read(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn left_after(&self, length: u64) -> io::Result<u64> {
        self.left.checked_sub(length).ok_or_else(malformed)
    }

    fn read(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.left = self.left_after(bytes.len() as u64)?;
        self.file.read_exact(bytes)
    }

    fn skip(&mut self, length: u64) -> io::Result<()> {
        self.left = self.left_after(length)?;
        self.file.seek_relative(length as i64)
    }

    fn varint(&mut self) -> io::Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let mut byte = [0];
            self.read(&mut byte)?;
            number |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 {
                return Ok(number);
            }
        }
        Err(malformed())
    }
}
