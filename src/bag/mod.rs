//! Reads camera topics from rosbag2 recordings as they are found: split, compressed, or cut short.
//! Nothing is written beside them, and memory does not grow with their pixels.

mod choice;
mod folder;
mod mcap;
mod merge;
mod message;
mod metadata;
mod part_name;
mod playlist;
mod scratch;
mod sqlite;
mod storage;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub(crate) use self::choice::Choice;
pub(crate) use self::message::{CameraMessage, Header, Pixels, Stamp};
pub(crate) use self::playlist::{Playlist, Shot};
use self::storage::Storage;

/// No message of a frame within the limits is longer, short of float frames of the largest size.
const LONGEST_MESSAGE: u64 = 2 << 30;
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

#[derive(Clone, Debug)]
pub(crate) struct Topic {
    pub name: String,
    pub message_type: String,
    pub messages: u64,
}

impl Topic {
    pub fn is_compressed(&self) -> bool {
        self.message_type == "sensor_msgs/msg/CompressedImage"
    }

    fn is_camera_info(&self) -> bool {
        self.message_type == "sensor_msgs/msg/CameraInfo"
    }

    fn is_camera(&self) -> bool {
        self.is_compressed() || self.message_type == "sensor_msgs/msg/Image"
    }
}

/// Takes a message's topic, as its place among those that are read, its time of recording in nanoseconds, and its bytes.
type OnMessage<'a> = &'a mut dyn FnMut(usize, i64, &[u8]) -> Result<()>;

/// Why some of a file could not be read, if that is so.
type Damage = Option<String>;

/// A bag's files, and the topics in them.
pub(crate) struct Recording {
    pub path: PathBuf,
    /// In the order of their names.
    topics: Vec<Topic>,
    files: Vec<Storage>,
    damage: Vec<String>,
}

impl Recording {
    /// Whether `path` is a folder or a file that [`open`](Self::open) may take.
    pub fn is_at(path: &Path) -> Result<bool> {
        Ok(path.is_dir() || path.ends_with(metadata::NAME) || Storage::identify(path)?.is_some())
    }

    #[cfg(feature = "ros")]
    pub fn has_camera(&self, name: &str) -> bool {
        let names = [name.to_string(), format!("{name}/compressed")];
        self.topics.iter().any(|topic| topic.is_camera() && names.contains(&topic.name))
    }

    pub fn open(path: &Path) -> Result<Self> {
        let folder::Contents { paths, topics: described, mut damage } = folder::contents(path)?;
        let (mut files, mut found) = (Vec::new(), Vec::new());
        for file in paths {
            let storage = Storage::identify(&file).and_then(|storage| {
                let storage = storage.context("it is neither MCAP nor sqlite3")?;
                if described.is_none() {
                    found.extend(storage.topics()?);
                }
                Ok(storage)
            });
            match storage {
                Ok(storage) => files.push(storage),
                Err(error) => damage.push(format!("{} cannot be read: {}", file.display(), as_damage(error)?)),
            }
        }
        if files.is_empty() {
            bail!(damage.join("; "));
        }
        Ok(Self { path: path.into(), topics: joined(described.unwrap_or(found)), files, damage })
    }

    /// Gives `on_message` each message with its topic's place in `topics` and its time of recording, in the order of
    /// those times. Returns what was lost to damage.
    fn read(
        &self,
        topics: &[&Topic],
        mut on_message: impl FnMut(usize, i64, Result<&[u8]>) -> Result<()>,
    ) -> Result<Vec<String>> {
        let (mut damage, mut counts, mut decompressed) = (self.damage.clone(), vec![0; topics.len()], Vec::new());
        let names: Vec<_> = topics.iter().map(|topic| topic.name.as_str()).collect();
        damage.extend(merge::read(&self.files, &names, &mut |topic, time, bytes| {
            counts[topic] += 1;
            on_message(topic, time, decompress(bytes, &mut decompressed))
        })?);
        for (topic, count) in topics.iter().zip(counts).filter(|(topic, count)| *count < topic.messages) {
            let what = if topic.is_camera() { "frames" } else { "messages" };
            let (path, Topic { name, messages, .. }) = (self.path.display(), topic);
            damage.push(format!("{path} should hold {messages} {what}, but {count} are there, on {name}"));
        }
        Ok(damage)
    }
}

/// Describes a fault of the bag's. A fault of this machine's, such as a full `TMPDIR`, stays an error.
fn as_damage(error: anyhow::Error) -> Result<String> {
    if error.is::<scratch::Unusable>() { Err(error) } else { Ok(format!("{error:#}")) }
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
fn joined(topics: Vec<Topic>) -> Vec<Topic> {
    let mut by_name = BTreeMap::<(String, String), Topic>::new();
    for topic in topics {
        let key = (topic.name.clone(), topic.message_type.clone());
        let total = by_name.entry(key).or_insert(Topic { messages: 0, ..topic });
        total.messages = total.messages.saturating_add(topic.messages);
    }
    by_name.into_values().collect()
}
