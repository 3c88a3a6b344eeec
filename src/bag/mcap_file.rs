//! MCAP storage, read from front to back so that a file needs no index and no end.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};

use anyhow::Result;
use mcap::McapResult;
use mcap::read::ChunkReader;
use mcap::records::Record;
use mcap::sans_io::{
    LinearReadEvent, LinearReader, LinearReaderOptions, SummaryReadEvent, SummaryReader, SummaryReaderOptions,
};

use super::{Damage, LONGEST_MESSAGE, OnMessage, Storage, Topic};

/// A length field that is damaged must not be believed all at once.
const LONGEST_READ: usize = 16 << 20;

pub(super) fn topics(storage: &Storage) -> Result<Vec<Topic>> {
    if let Some(topics) = (!storage.is_zstd).then(|| summarised_topics(storage)).flatten() {
        return Ok(topics);
    }
    let (mut types, mut topics) = (HashMap::new(), HashMap::new());
    // Any damage is met again, and reported, when the messages are read.
    for_each_record(storage, |record| {
        match record {
            Record::Schema { header, .. } => drop(types.insert(header.id, header.name)),
            Record::Channel(channel) => {
                let message_type = types.get(&channel.schema_id).cloned().unwrap_or_default();
                topics.entry(channel.id).or_insert(Topic { name: channel.topic, message_type, messages: 0 });
            }
            Record::Message { header, .. } => {
                topics.get_mut(&header.channel_id).into_iter().for_each(|topic| topic.messages += 1)
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(topics.into_values().collect())
}

/// The quick way, for a file that was closed properly.
fn summarised_topics(storage: &Storage) -> Option<Vec<Topic>> {
    let mut file = File::open(&storage.path).ok()?;
    let mut reader =
        SummaryReader::new_with_options(SummaryReaderOptions::default().with_file_size(file.metadata().ok()?.len()));
    while let Some(event) = reader.next_event() {
        match event.ok()? {
            SummaryReadEvent::ReadRequest(wanted) => {
                let read = file.read(reader.insert(wanted)).ok()?;
                reader.notify_read(read);
            }
            SummaryReadEvent::SeekRequest(to) => reader.notify_seeked(file.seek(to).ok()?),
        }
    }
    let summary = reader.finish().filter(|summary| !summary.channels.is_empty())?;
    let counts = summary.stats?.channel_message_counts;
    let topics = summary.channels.iter().map(|(id, channel)| Topic {
        name: channel.topic.clone(),
        message_type: channel.schema.as_ref().map(|schema| schema.name.clone()).unwrap_or_default(),
        messages: counts.get(id).copied().unwrap_or(0),
    });
    Some(topics.collect())
}

pub(super) fn read(storage: &Storage, topic: &str, on_message: OnMessage) -> Result<Damage> {
    let mut channels = Vec::new();
    for_each_record(storage, |record| {
        match record {
            Record::Channel(channel) if channel.topic == topic && !channels.contains(&channel.id) => {
                channels.push(channel.id)
            }
            Record::Message { header, data } if channels.contains(&header.channel_id) => {
                on_message(header.log_time as i64, &data)?
            }
            _ => {}
        }
        Ok(())
    })
}

/// A chunk's records are passed on only once its checksum holds, and a damaged chunk costs no others.
fn for_each_record(storage: &Storage, mut on_record: impl FnMut(Record) -> Result<()>) -> Result<Damage> {
    let options = LinearReaderOptions::default().with_record_length_limit(LONGEST_MESSAGE);
    let (mut damage, mut whole_bytes) = (None, mcap::MAGIC.len() as u64);
    let stopped_by = stream(storage.bytes()?, options.clone().with_emit_chunks(true), |record, bytes| {
        whole_bytes += bytes;
        let Record::Chunk { header, data } = record else { return on_record(record) };
        let chunk = ChunkReader::new(header, &data);
        match chunk
            .and_then(|records| records.map(|record| record.map(Record::into_owned)).collect::<McapResult<Vec<_>>>())
        {
            Ok(records) => records.into_iter().try_for_each(&mut on_record)?,
            Err(error) => damage = Some(format!("a chunk before byte {whole_bytes} is left out: {error}")),
        }
        Ok(())
    })?;
    if stopped_by.is_some() {
        // A chunk that was cut short has no checksum to hold, but the messages before the cut are whole.
        let mut rest = storage.bytes()?;
        io::copy(&mut rest.by_ref().take(whole_bytes), &mut io::sink())?;
        stream(rest, options.with_skip_start_magic(true), |record, _| on_record(record))?;
    }
    Ok(stopped_by.or(damage))
}

/// Gives `on_record` each record with its length in the stream, up to the end or the first fault.
fn stream(
    mut bytes: impl Read,
    options: LinearReaderOptions,
    mut on_record: impl FnMut(Record, u64) -> Result<()>,
) -> Result<Damage> {
    const OPCODE_AND_LENGTH: u64 = 9;
    let mut reader = LinearReader::new_with_options(options);
    while let Some(event) = reader.next_event() {
        match event {
            Ok(LinearReadEvent::ReadRequest(wanted)) => match bytes.read(reader.insert(wanted.min(LONGEST_READ))) {
                Ok(read) => reader.notify_read(read),
                Err(error) => return Ok(Some(error.to_string())),
            },
            Ok(LinearReadEvent::Record { opcode, data }) => match mcap::parse_record(opcode, data) {
                Ok(record) => on_record(record, OPCODE_AND_LENGTH + data.len() as u64)?,
                Err(error) => return Ok(Some(error.to_string())),
            },
            Err(error) => return Ok(Some(error.to_string())),
        }
    }
    Ok(None)
}
