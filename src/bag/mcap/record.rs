//! The records that matter here, as <https://mcap.dev/spec> lays them out.
//!
//! They are read from a stream, so that a damaged length costs no memory and a long record can be skipped.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Take};

use anyhow::{Context, Result, bail, ensure};
use byteorder::{LE, ReadBytesExt};

use crate::bag::LONGEST_MESSAGE;

const FOOTER: u8 = 0x02;
const SCHEMA: u8 = 0x03;
const CHANNEL: u8 = 0x04;
const MESSAGE: u8 = 0x05;
const CHUNK: u8 = 0x06;
const STATISTICS: u8 = 0x0b;

const LONGEST_NAME: u32 = 4096;
/// A length may be damaged, so no more memory than this is reserved before the bytes have come.
const LONGEST_RESERVATION: u64 = 64 << 20;

pub(super) enum McapRecord {
    Schema { id: u16, name: String },
    Channel { id: u16, schema: u16, topic: String },
    Message { channel: u16, time: i64 },
    Chunk(Chunk),
    Statistics { messages_by_channel: HashMap<u16, u64> },
    Footer,
    Other,
}

pub(super) struct Chunk {
    pub start_time: i64,
    /// The length of the records, decompressed.
    pub length: u64,
    /// Zero if the writer made none, which is rosbag2's default.
    pub checksum: u32,
    pub compression: String,
    pub compressed_length: u64,
}

/// After a loss of power, a file may have its full length but zeros from some point on.
#[derive(Debug, thiserror::Error)]
#[error("zeros stand in its place")]
pub(super) struct Zeros;

/// What is left of a record after the fields in [`McapRecord`].
pub(super) type Body<'a> = Take<&'a mut dyn Read>;

/// Returns `None` at the end of `bytes`.
pub(super) fn next(bytes: &mut dyn Read) -> Result<Option<(McapRecord, Body<'_>)>> {
    let mut opcode = [0];
    if bytes.read(&mut opcode)? == 0 {
        return Ok(None);
    }
    let length = bytes.read_u64::<LE>().context("a record is cut short")?;
    let mut body = bytes.take(length);
    let record = fields(opcode[0], &mut body).context("a record cannot be read")?;
    Ok(Some((record, body)))
}

/// `bytes` may be an earlier message. It is overwritten, which saves clearing new memory.
pub(super) fn read_rest(body: &mut Body, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    ensure!(body.limit() <= LONGEST_MESSAGE, "a message claims {} bytes", body.limit());
    let mut filled = 0;
    while filled < bytes.len()
        && let length @ 1.. = body.read(&mut bytes[filled..])?
    {
        filled += length;
    }
    bytes.truncate(filled);
    bytes.reserve_exact(body.limit().min(LONGEST_RESERVATION) as usize);
    body.read_to_end(&mut bytes)?;
    ensure!(body.limit() == 0, "a message is cut short");
    Ok(bytes)
}

fn fields(opcode: u8, body: &mut Body) -> Result<McapRecord> {
    Ok(match opcode {
        0 => bail!(Zeros),
        FOOTER => McapRecord::Footer,
        SCHEMA => McapRecord::Schema { id: body.read_u16::<LE>()?, name: name(body)? },
        CHANNEL => {
            McapRecord::Channel { id: body.read_u16::<LE>()?, schema: body.read_u16::<LE>()?, topic: name(body)? }
        }
        MESSAGE => {
            let channel = body.read_u16::<LE>()?;
            let _sequence = body.read_u32::<LE>()?;
            let [log_time, _publish_time] = [time(body)?, time(body)?];
            McapRecord::Message { channel, time: log_time }
        }
        CHUNK => {
            let [start_time, _end_time] = [time(body)?, time(body)?];
            McapRecord::Chunk(Chunk {
                start_time,
                length: body.read_u64::<LE>()?,
                checksum: body.read_u32::<LE>()?,
                compression: name(body)?,
                compressed_length: body.read_u64::<LE>()?,
            })
        }
        STATISTICS => McapRecord::Statistics { messages_by_channel: message_counts(body)? },
        _ => McapRecord::Other,
    })
}

fn time(body: &mut Body) -> Result<i64> {
    Ok(body.read_u64::<LE>()?.try_into().unwrap_or(i64::MAX))
}

fn name(body: &mut Body) -> Result<String> {
    let length = body.read_u32::<LE>()?;
    ensure!(length <= LONGEST_NAME, "a name claims {length} bytes");
    let mut bytes = vec![0; length as usize];
    body.read_exact(&mut bytes)?;
    Ok(String::from_utf8(bytes)?)
}

fn message_counts(body: &mut Body) -> Result<HashMap<u16, u64>> {
    const BYTES_OF_TOTALS: usize = 42;
    const BYTES_PER_CHANNEL: u32 = 10;
    body.read_exact(&mut [0; BYTES_OF_TOTALS])?;
    let channels = body.read_u32::<LE>()? / BYTES_PER_CHANNEL;
    (0..channels).map(|_| Ok((body.read_u16::<LE>()?, body.read_u64::<LE>()?))).collect()
}

impl Chunk {
    /// The checksum is tested last, so an error casts doubt on the records that were passed on.
    pub fn for_each_record(
        &self,
        body: &mut Body,
        mut on_record: impl FnMut(McapRecord, &mut Body) -> Result<()>,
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
        let mut records = BufReader::new(Checksummed { bytes, hasher });
        while let Some((record, mut body)) = next(&mut records)? {
            on_record(record, &mut body)?;
            io::copy(&mut body, &mut io::sink())?;
            ensure!(body.limit() == 0, "a record is cut short");
        }
        let Checksummed { bytes, hasher } = records.into_inner();
        ensure!(bytes.limit() == 1, "it does not have the {} bytes that it states", self.length);
        ensure!(hasher.is_none_or(|hasher| hasher.finalize() == self.checksum), "its checksum fails");
        Ok(())
    }
}

struct Checksummed<R> {
    bytes: R,
    hasher: Option<crc32fast::Hasher>,
}

impl<R: Read> Read for Checksummed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        if let Some(hasher) = &mut self.hasher {
            hasher.update(&buffer[..length]);
        }
        Ok(length)
    }
}
