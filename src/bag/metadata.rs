//! A bag's metadata.yaml.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::Topic;

pub(super) const NAME: &str = "metadata.yaml";

/// This is enough for 20,000 parts.
const MOST_BYTES: usize = 8 << 20;
/// The parser takes quadratic time in the nesting of brackets.
const MOST_OPEN_BRACKETS: usize = 32;
const MOST_BYTES_FROM_ALIASES: usize = 64 << 20;

#[derive(Deserialize)]
struct Document {
    rosbag2_bagfile_information: Information,
}

#[derive(Deserialize)]
struct Information {
    relative_file_paths: Vec<PathBuf>,
    topics_with_message_count: Vec<CountedTopic>,
}

#[derive(Deserialize)]
struct CountedTopic {
    topic_metadata: Topic,
    message_count: u64,
}

/// The files, in the order of recording, and the topics. Returns `None` if the folder has no metadata.
pub(super) fn read(folder: &Path) -> Result<Option<(Vec<PathBuf>, Vec<Topic>)>> {
    let path = folder.join(NAME);
    if !path.is_file() {
        return Ok(None);
    }
    let mut text = String::new();
    File::open(path)?.take(MOST_BYTES as u64 + 1).read_to_string(&mut text)?;
    ensure_cheap_to_parse(&text)?;
    let information = serde_yaml::from_str::<Document>(&text)?.rosbag2_bagfile_information;
    // Old versions put the folder's name in front.
    let paths = information.relative_file_paths.iter().filter_map(|path| Some(folder.join(path.file_name()?)));
    let counted = information.topics_with_message_count.into_iter();
    let topics = counted.map(|topic| Topic { messages: topic.message_count, ..topic.topic_metadata });
    Ok(Some((paths.collect(), topics.collect())))
}

fn ensure_cheap_to_parse(text: &str) -> Result<()> {
    ensure!(text.len() <= MOST_BYTES, "it is larger than {} MiB", MOST_BYTES >> 20);
    // An alias stands for the whole text at most.
    ensure!(text.matches('*').count() * text.len() <= MOST_BYTES_FROM_ALIASES, "it has too many aliases");
    crate::params::yaml::check_brackets(text, MOST_OPEN_BRACKETS).map_err(anyhow::Error::msg)
}
