//! Walks a protobuf file field by field. It seeks past what is not wanted, so a model's weights are never read.

use std::fs::File;
use std::io::{self, BufReader, Read};

/// Longer texts are cut off here. None that matters is nearly as long.
const LONGEST_TEXT: u64 = 4096;

pub(super) struct WireReader {
    file: BufReader<File>,
    position: u64,
    /// The end of the message, or the text, that is being read.
    end: u64,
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
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self { end: file.metadata()?.len(), file: BufReader::new(file), position: 0 })
    }

    /// Gives `visit` each field of this message, with its number.
    pub fn fields(&mut self, mut visit: impl FnMut(u64, Field) -> io::Result<()>) -> io::Result<()> {
        while self.position < self.end {
            let key = self.varint()?;
            match (key >> 3, key & 7) {
                (0, _) => return Err(malformed()),
                (number, 0) => visit(number, Field::Number(self.varint()?))?,
                (_, 1) => self.skip(8)?,
                (_, 5) => self.skip(4)?,
                (number, 2) => {
                    let length = self.varint()?;
                    let inner_end = self.position_after(length)?;
                    let outer_end = std::mem::replace(&mut self.end, inner_end);
                    visit(number, Field::Bytes(self))?;
                    self.skip(self.end - self.position)?;
                    self.end = outer_end;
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
        let mut bytes = vec![0; (self.end - self.position).min(LONGEST_TEXT) as usize];
        self.read(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn position_after(&self, length: u64) -> io::Result<u64> {
        self.position.checked_add(length).filter(|&end| end <= self.end).ok_or_else(malformed)
    }

    fn read(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.position = self.position_after(bytes.len() as u64)?;
        self.file.read_exact(bytes)
    }

    fn skip(&mut self, length: u64) -> io::Result<()> {
        self.position = self.position_after(length)?;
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
