//! Which files a bag consists of, with or without its metadata.yaml.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::Topic;

pub(super) const METADATA: &str = "metadata.yaml";

pub(super) struct Contents {
    /// In the order of recording.
    pub paths: Vec<PathBuf>,
    /// Known only from the metadata.
    pub topics: Option<Vec<Topic>>,
}

#[derive(Deserialize)]
struct Metadata {
    rosbag2_bagfile_information: Information,
}

#[derive(Deserialize)]
struct Information {
    relative_file_paths: Vec<PathBuf>,
    topics_with_message_count: Vec<CountedTopic>,
}

#[derive(Deserialize)]
struct CountedTopic {
    topic_metadata: TopicMetadata,
    message_count: u64,
}

#[derive(Deserialize)]
struct TopicMetadata {
    name: String,
    r#type: String,
}

pub(super) fn contents(path: &Path) -> Result<Contents> {
    let folder = match path.parent() {
        Some(parent) if path.ends_with(METADATA) => &Path::new(".").join(parent),
        _ if path.is_dir() => path,
        _ => return Ok(Contents { paths: vec![path.into()], topics: None }),
    };
    let found = storage_files(folder)?;
    ensure!(!found.is_empty(), "the folder holds no .mcap or .db3 file. For pictures, name the files themselves");
    match read_metadata(folder) {
        Ok(Some(described))
            if found
                .iter()
                .all(|file| described.paths.iter().any(|it| recording_and_part(it) == recording_and_part(file))) =>
        {
            return Ok(described);
        }
        Ok(Some(_)) => log::warn!("{METADATA} does not list every file in {}, so it is ignored", folder.display()),
        Ok(None) => {}
        Err(error) => log::warn!("{METADATA} in {} is ignored: {error:#}", folder.display()),
    }
    let recording = |path: &Path| recording_and_part(path).map(|(recording, _)| recording);
    if let Some(other) = found.iter().find(|path| recording(path) != recording(&found[0])) {
        bail!("{} and {} are not parts of one recording: name the files to read", found[0].display(), other.display());
    }
    let part = |path: &Path| recording_and_part(path).and_then(|(_, part)| part);
    for pair in found.windows(2).filter(|pair| part(&pair[0]).zip(part(&pair[1])).is_some_and(|(a, b)| b - a > 1)) {
        log::warn!("the parts between {} and {} are missing", pair[0].display(), pair[1].display());
    }
    Ok(Contents { paths: found, topics: None })
}

fn read_metadata(folder: &Path) -> Result<Option<Contents>> {
    let file = folder.join(METADATA);
    if !file.exists() {
        return Ok(None);
    }
    let information = serde_yaml::from_str::<Metadata>(&fs::read_to_string(file)?)?.rosbag2_bagfile_information;
    // Old versions put the folder's name in front.
    let paths = information.relative_file_paths.iter().filter_map(|path| Some(folder.join(path.file_name()?)));
    let topics = information.topics_with_message_count.into_iter().map(|it| Topic {
        name: it.topic_metadata.name,
        message_type: it.topic_metadata.r#type,
        messages: it.message_count,
    });
    Ok(Some(Contents { paths: paths.collect(), topics: Some(topics.collect()) }))
}

fn storage_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).context("the folder cannot be listed")?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| recording_and_part(path).is_some());
    paths.sort_by_cached_key(|path| (recording_and_part(path), path.clone()));
    // A file and its compressed twin are one part. The plain one is whole even if compressing was interrupted.
    paths.dedup_by_key(|path| recording_and_part(path));
    Ok(paths)
}

/// `bag_.mcap` and 10 for `bag_10.mcap.zstd`, and nothing for a file that is not a bag's.
fn recording_and_part(path: &Path) -> Option<(String, Option<u64>)> {
    let name = path.file_name()?.to_str().filter(|name| !name.starts_with('.'))?.trim_end_matches(".zstd");
    let (stem, extension) = name.rsplit_once('.').filter(|(_, extension)| ["mcap", "db3"].contains(extension))?;
    let recording = stem.trim_end_matches(|character: char| character.is_ascii_digit());
    Some((format!("{recording}.{extension}"), stem[recording.len()..].parse().ok()))
}
