//! The records that matter here, as <https://mcap.dev/spec> lays them out.
//!
//! They are read from a stream, so that a damaged length costs no memory and a long record can be skipped.

use std::collections::HashMap;
use std::io::{Read, Take};

use anyhow::{Context, Result, bail, ensure};
use byteorder::{LE, ReadBytesExt};

use super::chunk::Chunk;
use crate::bag::LONGEST_MESSAGE;

const FOOTER: u8 = 0x02;
const SCHEMA: u8 = 0x03;
const CHANNEL: u8 = 0x04;
const MESSAGE: u8 = 0x05;
const CHUNK: u8 = 0x06;
const STATISTICS: u8 = 0x0b;

const LONGEST_NAME: u32 = 4096;
/// A length is believed this far before the bytes have come.
const LONGEST_RESERVATION: u64 = 64 << 20;

pub(super) enum Record {
    Schema { id: u16, name: String },
    Channel { id: u16, schema: u16, topic: String },
    Message { channel: u16, time: i64 },
    Chunk(Chunk),
    Statistics { messages_by_channel: HashMap<u16, u64> },
    Footer,
    Other,
}

/// After a loss of power, a file may have its full length but zeros from some point on.
#[derive(Debug, thiserror::Error)]
#[error("zeros stand in its place")]
pub(super) struct Zeros;

/// What is left of a record after the fields in [`Record`].
pub(super) type Body<'a> = Take<&'a mut dyn Read>;

/// Nothing, at the end of `bytes`.
pub(super) fn next(bytes: &mut dyn Read) -> Result<Option<(Record, Body<'_>)>> {
    let mut opcode = [0];
    if bytes.read(&mut opcode)? == 0 {
        return Ok(None);
    }
    let length = bytes.read_u64::<LE>().context("a record is cut short")?;
    let mut body = bytes.take(length);
    let record = fields(opcode[0], &mut body).context("a record cannot be read")?;
    Ok(Some((record, body)))
}

pub(super) fn read_rest(body: &mut Body) -> Result<Vec<u8>> {
    ensure!(body.limit() <= LONGEST_MESSAGE, "a message claims {} bytes", body.limit());
    let mut bytes = Vec::with_capacity(body.limit().min(LONGEST_RESERVATION) as usize);
    body.read_to_end(&mut bytes)?;
    ensure!(body.limit() == 0, "a message is cut short");
    Ok(bytes)
}

fn fields(opcode: u8, body: &mut Body) -> Result<Record> {
    Ok(match opcode {
        0 => bail!(Zeros),
        FOOTER => Record::Footer,
        SCHEMA => Record::Schema { id: body.read_u16::<LE>()?, name: name(body)? },
        CHANNEL => Record::Channel { id: body.read_u16::<LE>()?, schema: body.read_u16::<LE>()?, topic: name(body)? },
        MESSAGE => {
            let (channel, _sequence) = (body.read_u16::<LE>()?, body.read_u32::<LE>()?);
            let (log_time, _publish_time) = (time(body)?, time(body)?);
            Record::Message { channel, time: log_time }
        }
        CHUNK => {
            let (start_time, _end_time) = (time(body)?, time(body)?);
            Record::Chunk(Chunk {
                start_time,
                length: body.read_u64::<LE>()?,
                checksum: body.read_u32::<LE>()?,
                compression: name(body)?,
                compressed_length: body.read_u64::<LE>()?,
            })
        }
        STATISTICS => Record::Statistics { messages_by_channel: message_counts(body)? },
        _ => Record::Other,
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
