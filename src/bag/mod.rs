//! Reads camera topics from rosbag2 recordings as they are found: split, compressed, or cut short.
//! Nothing is written beside them, and memory does not grow with them.

mod folder;
mod mcap_file;
mod message;
mod sqlite_file;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub(crate) use self::message::{CameraMessage, Header, Pixels, Stamp};

/// No message of a frame within the limits is longer, short of float frames of the largest size.
const LONGEST_MESSAGE: usize = 2 << 30;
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

/// One file of a bag, known by its first bytes.
struct Storage {
    path: PathBuf,
    is_sqlite: bool,
    is_zstd: bool,
}

impl Storage {
    /// Nothing, if this is some other kind of file.
    fn identify(path: &Path) -> Result<Option<Self>> {
        let first_bytes = |storage: &Self| -> Result<Vec<u8>> {
            let mut bytes = Vec::new();
            storage.bytes()?.take(16).read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let mut storage = Self { path: path.into(), is_sqlite: false, is_zstd: false };
        storage.is_zstd = first_bytes(&storage)?.starts_with(ZSTD_MAGIC);
        let start = first_bytes(&storage)?;
        if start.starts_with(b"#ROSBAG V") {
            bail!("it is a ROS 1 bag. Convert it first: pip install rosbags; rosbags-convert --src OLD.bag --dst NEW");
        }
        storage.is_sqlite = start.starts_with(b"SQLite format 3");
        Ok((storage.is_sqlite || start.starts_with(mcap::MAGIC)).then_some(storage))
    }

    fn bytes(&self) -> Result<Box<dyn Read>> {
        let file = BufReader::new(File::open(&self.path)?);
        Ok(if self.is_zstd { Box::new(zstd::Decoder::with_buffer(file)?) } else { Box::new(file) })
    }

    fn topics(&self) -> Result<Vec<Topic>> {
        if self.is_sqlite { sqlite_file::topics(self) } else { mcap_file::topics(self) }
    }

    fn read(&self, topic: &str, on_message: OnMessage) -> Result<Damage> {
        if self.is_sqlite {
            sqlite_file::read(self, topic, on_message)
        } else {
            mcap_file::read(self, topic, on_message)
        }
    }
}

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
        Ok(path.is_dir() || path.ends_with(folder::METADATA) || Storage::identify(path)?.is_some())
    }

    /// Opens `topic`, which may be left out where there is only one camera topic.
    pub fn open(path: &Path, topic: Option<&str>) -> Result<Self> {
        let folder::Contents { paths, topics } = folder::contents(path)?;
        let (mut files, mut damage, mut found) = (Vec::new(), Vec::new(), Vec::new());
        for file in paths {
            let storage =
                Storage::identify(&file).and_then(|storage| storage.context("it is neither MCAP nor sqlite3"));
            let listed = storage
                .and_then(|storage| Ok((if topics.is_none() { storage.topics()? } else { Vec::new() }, storage)));
            match listed {
                Ok((topics, storage)) => {
                    found.extend(topics);
                    files.push(storage);
                }
                Err(error) => damage.push(format!("{} cannot be read: {error:#}", file.display())),
            }
        }
        if files.is_empty() {
            bail!(damage.join("; "));
        }
        Ok(Self { path: path.into(), topic: choose(topics.unwrap_or(found), topic)?, files, damage })
    }

    /// Gives `on_message` each message as recorded, with its time of recording, and returns what was lost to damage.
    pub fn read(&self, mut on_message: impl FnMut(i64, Result<CameraMessage>) -> Result<()>) -> Result<Vec<String>> {
        let (mut damage, mut count) = (self.damage.clone(), 0);
        for file in &self.files {
            let mut decompressed = Vec::new();
            let cause = file.read(&self.topic.name, &mut |time, bytes| {
                count += 1;
                let message =
                    decompress(bytes, &mut decompressed).and_then(|bytes| CameraMessage::parse(bytes, &self.topic));
                on_message(time, message)
            })?;
            let path = file.path.display();
            damage.extend(
                cause.map(|cause| format!("{path} is cut short or damaged ({cause}); what could be read of it was")),
            );
        }
        if count < self.topic.messages {
            damage.push(format!(
                "{} should hold {} frames, but {count} are there",
                self.path.display(),
                self.topic.messages
            ));
        }
        Ok(damage)
    }
}

/// CDR starts with a zero byte, so a compressed message shows itself even without the metadata.
fn decompress<'a>(bytes: &'a [u8], buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    if !bytes.starts_with(ZSTD_MAGIC) {
        return Ok(bytes);
    }
    buffer.clear();
    zstd::Decoder::with_buffer(bytes)?
        .take(LONGEST_MESSAGE as u64)
        .read_to_end(buffer)
        .context("its zstd data is damaged")?;
    Ok(buffer)
}

fn choose(topics: Vec<Topic>, wanted: Option<&str>) -> Result<Topic> {
    let mut cameras = BTreeMap::<String, Topic>::new();
    for topic in topics.into_iter().filter(Topic::is_camera) {
        cameras.entry(topic.name.clone()).and_modify(|known| known.messages += topic.messages).or_insert(topic);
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
