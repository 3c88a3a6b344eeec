//! Reads camera topics from rosbag2 recordings as they are found: split, compressed, or cut short.
//! Nothing is written beside them, and memory does not grow with their pixels.

mod folder;
mod mcap;
mod merge;
mod message;
mod metadata;
mod part_name;
mod scratch;
mod sqlite;
mod storage;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub(crate) use self::message::{CameraMessage, Header, Pixels, Stamp};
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

    fn is_camera(&self) -> bool {
        self.is_compressed() || self.message_type == "sensor_msgs/msg/Image"
    }
}

/// Takes a message's time of recording, in nanoseconds, and its bytes.
type OnMessage<'a> = &'a mut dyn FnMut(i64, &[u8]) -> Result<()>;

/// Why some of a file could not be read, if that is so.
type Damage = Option<String>;

/// One camera topic of a recording.
pub(crate) struct Recording {
    pub path: PathBuf,
    pub topic: Topic,
    files: Vec<Storage>,
    damage: Vec<String>,
}

impl Recording {
    /// Whether `path` is a folder or a file that [`open`](Self::open) may take.
    pub fn is_at(path: &Path) -> Result<bool> {
        Ok(path.is_dir() || path.ends_with(metadata::NAME) || Storage::identify(path)?.is_some())
    }

    /// Opens `topic`, which may be left out where there is only one camera topic.
    pub fn open(path: &Path, topic: Option<&str>) -> Result<Self> {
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
        Ok(Self { path: path.into(), topic: choose(described.unwrap_or(found), topic)?, files, damage })
    }

    /// Gives `on_message` each message with its time of recording, in the order of those times.
    /// Returns what was lost to damage.
    pub fn read(&self, mut on_message: impl FnMut(i64, Result<CameraMessage>) -> Result<()>) -> Result<Vec<String>> {
        let (mut damage, mut count, mut decompressed) = (self.damage.clone(), 0, Vec::new());
        damage.extend(merge::read(&self.files, &self.topic.name, &mut |time, bytes| {
            count += 1;
            let bytes = decompress(bytes, &mut decompressed);
            on_message(time, bytes.and_then(|bytes| CameraMessage::parse(bytes, &self.topic)))
        })?);
        let (path, stated) = (self.path.display(), self.topic.messages);
        if count < stated {
            damage.push(format!("{path} should hold {stated} frames, but {count} are there"));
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

fn choose(topics: Vec<Topic>, wanted: Option<&str>) -> Result<Topic> {
    let mut cameras = BTreeMap::<String, Topic>::new();
    for topic in topics.into_iter().filter(Topic::is_camera) {
        let total = cameras.entry(topic.name.clone()).or_insert(Topic { messages: 0, ..topic });
        total.messages = total.messages.saturating_add(topic.messages);
    }
    let is_candidate = |topic: &&Topic| match wanted {
        Some(wanted) => topic.name.trim_start_matches('/') == wanted.trim_start_matches('/'),
        None => topic.messages > 0 || cameras.len() == 1,
    };
    let candidates: Vec<_> = cameras.values().filter(is_candidate).collect();
    let list: String =
        cameras.values().map(|it| format!("\n  {} ({}, {} messages)", it.name, it.message_type, it.messages)).collect();
    match (&candidates[..], wanted) {
        ([topic], _) => Ok((*topic).clone()),
        _ if cameras.is_empty() => bail!("it has no topic of sensor_msgs/msg/Image or CompressedImage"),
        (_, Some(wanted)) => bail!("it has no image topic {wanted}. Choose one of these:{list}"),
        (_, None) => bail!("it has several image topics. Choose one with --topic:{list}"),
    }
}
