//! Which files a bag consists of, with or without its metadata.yaml.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Topic;
use super::metadata;
use super::part_name::PartName;

pub(super) struct FileList {
    /// In the order of recording.
    pub paths: Vec<PathBuf>,
    /// The topics are known only from metadata that covers every file.
    pub topics: Option<Vec<Topic>>,
    /// Names the parts that are missing.
    pub damage: Vec<String>,
}

/// rosbag2's metadata marks a bag even if all its files are lost.
pub(super) fn is_bag(folder: &Path) -> Result<bool> {
    Ok(!storage_files(folder)?.is_empty() || matches!(metadata::read(folder), Ok(Some(_))))
}

pub(super) fn list_files(path: &Path) -> Result<FileList> {
    let folder = match path.parent() {
        Some(parent) if path.ends_with(metadata::NAME) => &Path::new(".").join(parent),
        _ if path.is_dir() => path,
        _ => return Ok(FileList { paths: vec![path.into()], topics: None, damage: Vec::new() }),
    };
    let found = storage_files(folder)?;
    ensure!(!found.is_empty(), "the folder holds no .mcap or .db3 file");
    match metadata::read(folder) {
        Ok(Some((listed, topics))) => with_metadata(listed, topics, found),
        Ok(None) => without_metadata(found),
        Err(error) => {
            log::warn!("{} in {} is ignored: {error:#}", metadata::NAME, folder.display());
            without_metadata(found)
        }
    }
}

fn with_metadata(mut listed: Vec<PathBuf>, topics: Vec<Topic>, found: Vec<PathBuf>) -> Result<FileList> {
    let mut listed_parts = HashSet::new();
    listed.retain(|path| listed_parts.insert(uncompressed(path)));
    let paths: Vec<_> = listed.into_iter().map(existing_form).collect();
    if found.iter().all(|path| listed_parts.contains(&uncompressed(path))) {
        // A recorder that keeps only its latest parts lists only those, so the first number may be any.
        return Ok(FileList { damage: gaps(&paths), paths, topics: Some(topics) });
    }
    // The metadata is out of date, but a part of this recording that it lists has still been there once.
    let mut list = without_metadata(found)?;
    let recording = |path: &Path| PartName::of(path).map(|name| name.recording);
    for path in paths {
        if recording(&path) == recording(&list.paths[0]) && !path.exists() {
            list.damage.push(format!("{} is missing", path.display()));
        }
    }
    Ok(list)
}

fn without_metadata(paths: Vec<PathBuf>) -> Result<FileList> {
    for pair in paths.windows(2) {
        let names = PartName::of(&pair[0]).zip(PartName::of(&pair[1]));
        ensure!(
            names.is_some_and(|(a, b)| a.recording == b.recording && a.number != b.number),
            "{} and {} are not parts of one recording: name the files to read",
            pair[0].display(),
            pair[1].display()
        );
    }
    let mut damage = gaps(&paths);
    if follows_missing_parts(&paths[0]) {
        let first = paths[0].display();
        damage.insert(0, format!("the parts before {first} are missing. To do without them, name the files to read"));
    }
    Ok(FileList { paths, topics: None, damage })
}

fn follows_missing_parts(first: &Path) -> bool {
    // Writers that never split give the file its folder's name, which may end in a number.
    let folder = first.parent().and_then(|folder| folder.canonicalize().ok());
    let is_unsplit = folder.is_some_and(|folder| folder.file_name() == uncompressed(first).file_stem());
    !is_unsplit && PartName::of(first).is_some_and(|name| name.counts_from_zero && name.number > Some(0))
}

fn gaps(paths: &[PathBuf]) -> Vec<String> {
    let distance = |a: &Path, b: &Path| {
        let [a, b] = [PartName::of(a)?, PartName::of(b)?];
        if a.recording == b.recording { b.number?.checked_sub(a.number?) } else { None }
    };
    let gaps = paths.windows(2).filter(|pair| distance(&pair[0], &pair[1]).is_some_and(|parts| parts > 1));
    gaps.map(|pair| format!("the parts between {} and {} are missing", pair[0].display(), pair[1].display())).collect()
}

fn storage_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).context("the folder cannot be listed")?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| PartName::of(path).is_some());
    paths.sort_by_cached_key(|path| (PartName::of(path), path.clone()));
    // A file and its compressed form are one part. The plain one is whole even if compressing was interrupted.
    paths.dedup_by_key(|path| uncompressed(path));
    Ok(paths)
}

fn uncompressed(path: &Path) -> PathBuf {
    if path.extension().is_some_and(|it| it == "zstd") { path.with_extension("") } else { path.into() }
}

/// A part may have been compressed or decompressed since the metadata was written.
fn existing_form(path: PathBuf) -> PathBuf {
    let mut compressed = path.clone().into_os_string();
    compressed.push(".zstd");
    [path.clone(), uncompressed(&path), compressed.into()].into_iter().find(|it| it.exists()).unwrap_or(path)
}
