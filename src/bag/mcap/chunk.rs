//! The records inside a chunk.

use std::io::{self, BufReader, Read};

use anyhow::{Result, bail, ensure};

use super::record::{self, Body, Record};

pub(super) struct Chunk {
    pub start_time: i64,
    /// The length of the records, decompressed.
    pub length: u64,
    /// Zero if the writer made none, which is rosbag2's default.
    pub checksum: u32,
    pub compression: String,
    pub compressed_length: u64,
}

impl Chunk {
    /// The checksum is tested last, so an error casts doubt on the records that were passed on.
    pub fn for_each_record(
        &self,
        body: &mut Body,
        mut on_record: impl FnMut(Record, &mut Body) -> Result<()>,
    ) -> Result<()> {
        let compressed = body.take(self.compressed_length);
        let bytes: Box<dyn Read> = match self.compression.as_str() {
            _ if self.compressed_length == 0 => Box::new(io::empty()),
            "" => Box::new(compressed),
            "zstd" => Box::new(zstd::Decoder::new(compressed)?),
            "lz4" => Box::new(lz4::Decoder::new(compressed)?),
            other => bail!("its compression is {other:?}, and only zstd and lz4 can be read"),
        };
        // Asking for one byte more makes a decoder reach the end of its data, and test its own checksum.
        let bytes = bytes.take(self.length.saturating_add(1));
        let hasher = (self.checksum != 0).then(crc32fast::Hasher::new);
        let mut records = BufReader::new(Measured { bytes, length: 0, hasher });
        while let Some((record, mut body)) = record::next(&mut records)? {
            on_record(record, &mut body)?;
            io::copy(&mut body, &mut io::sink())?;
            ensure!(body.limit() == 0, "a record is cut short");
        }
        let Measured { length, hasher, .. } = records.into_inner();
        ensure!(length == self.length, "it does not have the {} bytes that it states", self.length);
        ensure!(hasher.is_none_or(|hasher| hasher.finalize() == self.checksum), "its checksum fails");
        Ok(())
    }
}

struct Measured<R> {
    bytes: R,
    length: u64,
    hasher: Option<crc32fast::Hasher>,
}

impl<R: Read> Read for Measured<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        self.length += length as u64;
        if let Some(hasher) = &mut self.hasher {
            hasher.update(&buffer[..length]);
        }
        Ok(length)
    }
}
