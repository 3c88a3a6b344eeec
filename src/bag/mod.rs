//! Reads camera topics from rosbag2 recordings as they are found: split, compressed, or cut short.
//! Nothing is written beside them, and memory does not grow with their pixels.

mod batches;
mod file;
mod folder;
mod mcap;
mod merge;
mod message;
mod metadata;
mod part_name;
mod selection;
mod sqlite;
mod temporary;
mod video;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

#[cfg(feature = "ros")]
pub(crate) use self::batches::RecordedCamera;
pub(crate) use self::batches::{BatchReader, CalibratedMessage};
use self::file::{BagFile, ZSTD_MAGIC};
pub(crate) use self::message::{CameraMessage, Header, ImageData, Stamp};
pub(crate) use self::selection::TopicSelection;
use crate::pipeline::topics::{CameraType, without_transport};

/// No message of a frame within the limits is longer, short of float frames of the largest size.
const LONGEST_MESSAGE: u64 = 2 << 30;

#[derive(Clone, Debug, serde::Deserialize)]
pub(crate) struct Topic {
    pub name: String,
    #[serde(rename = "type")]
    pub message_type: String,
    #[serde(skip)]
    pub messages: u64,
}

impl Topic {
    pub fn camera_type(&self) -> Option<CameraType> {
        CameraType::named(&self.message_type)
    }

    fn is_camera_info(&self) -> bool {
        self.message_type == "sensor_msgs/msg/CameraInfo"
    }

    fn is_camera(&self) -> bool {
        self.camera_type().is_some()
    }
}

/// Takes a message: the index of its topic among those that are read, its time of recording in nanoseconds, and its bytes.
type OnMessage<'a> = &'a mut dyn FnMut(usize, i64, &[u8]) -> Result<()>;

/// The receiver of the messages returns this as its error once it has enough. The reading then ends as a success.
#[derive(Debug, thiserror::Error)]
#[error("no more messages are wanted")]
pub(crate) struct StopReading;

/// Gives whether the receiver has stopped the reading. Any other error stays one.
fn has_stopped(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(error) if error.is::<StopReading>() => Ok(true),
        outcome => outcome.map(|()| false),
    }
}

/// How a pass over a recording ended.
struct Reading {
    /// What was lost to damage, as far as that was found.
    damage: Vec<String>,
    has_stopped: bool,
}

/// Why some of a file could not be read, if that is so.
type Damage = Option<String>;

/// A bag's files, and the topics in them.
pub(crate) struct Recording {
    pub path: PathBuf,
    /// In the order of their names.
    topics: Vec<Topic>,
    files: Vec<BagFile>,
    damage: Vec<String>,
}

impl Recording {
    /// Whether `path` is a folder or a file that [`open`](Self::open) may take.
    pub fn is_at(path: &Path) -> Result<bool> {
        if path.is_dir() {
            return folder::is_bag(path);
        }
        Ok(path.ends_with(metadata::NAME) || BagFile::identify(path)?.is_some())
    }

    #[cfg_attr(not(feature = "ros"), expect(dead_code, reason = "only the replay node asks"))]
    pub fn has_camera(&self, name: &str) -> bool {
        self.topics
            .iter()
            .any(|topic| topic.is_camera() && [&topic.name, without_transport(&topic.name)].contains(&name))
    }

    pub fn open(path: &Path) -> Result<Self> {
        let folder::FileList { paths, topics: listed_topics, mut damage } = folder::list_files(path)?;
        let mut files = Vec::new();
        let mut found_topics = Vec::new();
        let mut add_file = |path: &Path| {
            let file = BagFile::identify(path)?.context("it is neither MCAP nor sqlite3")?;
            if listed_topics.is_none() {
                // Any damage is met again, and reported, when the messages are read.
                found_topics.extend(if file.is_sqlite { sqlite::topics(&file)? } else { mcap::topics(&file)? });
            }
            files.push(file);
            Ok(())
        };
        for path in &paths {
            if let Err(error) = add_file(path) {
                damage.push(format!("{} cannot be read: {}", path.display(), as_damage(error)?));
            }
        }
        ensure!(!files.is_empty(), damage.join("; "));
        Ok(Self { path: path.into(), topics: sum_by_topic(listed_topics.unwrap_or(found_topics)), files, damage })
    }

    /// Gives `on_message` each message of `topics` with its time of recording, in the order of those times.
    fn read(
        &self,
        topics: &[&Topic],
        mut on_message: impl FnMut(&Topic, i64, Result<&[u8]>) -> Result<()>,
    ) -> Result<Reading> {
        let names: Vec<_> = topics.iter().map(|topic| topic.name.as_str()).collect();
        let mut counts = vec![0; topics.len()];
        let mut buffer = Vec::new();
        let Reading { damage, has_stopped } = merge::read(&self.files, &names, &mut |topic, time, bytes| {
            counts[topic] += 1;
            on_message(topics[topic], time, decompress(bytes, &mut buffer))
        })?;
        let mut damage = [self.damage.clone(), damage].concat();
        let path = self.path.display();
        for (topic @ Topic { name, messages, .. }, count) in topics.iter().zip(counts) {
            if count < *messages && !has_stopped {
                let what = if topic.is_camera() { "frames" } else { "messages" };
                damage.push(format!("{path} should hold {messages} {what}, but {count} are there, on {name}"));
            }
        }
        Ok(Reading { damage, has_stopped })
    }
}

/// Describes a fault of the bag's. A fault of this machine's, such as a full `TMPDIR`, stays an error.
fn as_damage(error: anyhow::Error) -> Result<String> {
    if error.is::<temporary::TemporaryFileError>() { Err(error) } else { Ok(format!("{error:#}")) }
}

/// CDR starts with a zero byte, so a compressed message shows itself even without the metadata.
fn decompress<'a>(bytes: &'a [u8], buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    if !bytes.starts_with(ZSTD_MAGIC) {
        return Ok(bytes);
    }
    buffer.clear();
    zstd::Decoder::with_buffer(bytes)?.take(LONGEST_MESSAGE).read_to_end(buffer).context("its zstd data is damaged")?;
    Ok(buffer)
}

/// Each part of a split bag lists its own share of a topic.
fn sum_by_topic(topics: Vec<Topic>) -> Vec<Topic> {
    let mut by_name = BTreeMap::<(String, String), Topic>::new();
    for topic in topics {
        let key = (topic.name.clone(), topic.message_type.clone());
        let total = by_name.entry(key).or_insert(Topic { messages: 0, ..topic });
        total.messages = total.messages.saturating_add(topic.messages);
    }
    by_name.into_values().collect()
}
