//! Which files a bag consists of, with or without its metadata.yaml.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Topic;
use super::metadata::{self, Metadata};
use super::part_name::PartName;

pub(super) struct Contents {
    /// In the order of recording.
    pub paths: Vec<PathBuf>,
    /// Known only from metadata that covers every file.
    pub topics: Option<Vec<Topic>>,
    /// Names the parts that are missing.
    pub damage: Vec<String>,
}

pub(super) fn contents(path: &Path) -> Result<Contents> {
    let folder = match path.parent() {
        Some(parent) if path.ends_with(metadata::NAME) => &Path::new(".").join(parent),
        _ if path.is_dir() => path,
        _ => return Ok(Contents { paths: vec![path.into()], topics: None, damage: Vec::new() }),
    };
    let found = storage_files(folder)?;
    ensure!(!found.is_empty(), "the folder holds no .mcap or .db3 file. For pictures, name the files themselves");
    match metadata::read(folder) {
        Ok(Some(metadata)) => described(metadata, found),
        Ok(None) => undescribed(found),
        Err(error) => {
            log::warn!("{} in {} is ignored: {error:#}", metadata::NAME, folder.display());
            undescribed(found)
        }
    }
}

fn described(Metadata { paths: mut listed, topics }: Metadata, found: Vec<PathBuf>) -> Result<Contents> {
    let mut listed_parts = HashSet::new();
    listed.retain(|path| listed_parts.insert(uncompressed(path)));
    if found.iter().all(|path| listed_parts.contains(&uncompressed(path))) {
        // A recorder that keeps only its latest parts lists only those, so the first number may be any.
        let paths: Vec<_> = listed.into_iter().map(itself_or_twin).collect();
        return Ok(Contents { damage: gaps(&paths), paths, topics: Some(topics) });
    }
    // The metadata is out of date, but a part of this recording that it lists has still been there once.
    let mut contents = undescribed(found)?;
    let recording = |path: &Path| PartName::of(path).map(|name| name.recording);
    for path in listed.into_iter().map(itself_or_twin) {
        if recording(&path) == recording(&contents.paths[0]) && !path.exists() {
            contents.damage.push(format!("{} is missing", path.display()));
        }
    }
    Ok(contents)
}

fn undescribed(paths: Vec<PathBuf>) -> Result<Contents> {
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
    if has_lost_its_start(&paths[0]) {
        let first = paths[0].display();
        damage.insert(0, format!("the parts before {first} are missing. To do without them, name the files to read"));
    }
    Ok(Contents { paths, topics: None, damage })
}

fn has_lost_its_start(first: &Path) -> bool {
    // Writers that never split give the file its folder's name, which may end in a number.
    let folder = first.parent().and_then(|folder| folder.canonicalize().ok());
    let is_unsplit = folder.is_some_and(|folder| folder.file_name() == uncompressed(first).file_stem());
    !is_unsplit && PartName::of(first).is_some_and(|name| name.counts_from_zero && name.number > Some(0))
}

fn gaps(paths: &[PathBuf]) -> Vec<String> {
    let is_gap = |a: &Path, b: &Path| {
        let (a, b) = (PartName::of(a)?, PartName::of(b)?);
        Some(a.recording == b.recording && b.number?.saturating_sub(a.number?) > 1)
    };
    let gaps = paths.windows(2).filter(|pair| is_gap(&pair[0], &pair[1]) == Some(true));
    gaps.map(|pair| format!("the parts between {} and {} are missing", pair[0].display(), pair[1].display())).collect()
}

fn storage_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).context("the folder cannot be listed")?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| PartName::of(path).is_some());
    paths.sort_by_cached_key(|path| (PartName::of(path), path.clone()));
    // A file and its compressed twin are one part. The plain one is whole even if compressing was interrupted.
    paths.dedup_by_key(|path| uncompressed(path));
    Ok(paths)
}

fn uncompressed(path: &Path) -> PathBuf {
    if path.extension().is_some_and(|it| it == "zstd") { path.with_extension("") } else { path.into() }
}

/// A part may have been compressed or decompressed since the metadata was written.
fn itself_or_twin(path: PathBuf) -> PathBuf {
    let mut compressed = path.clone().into_os_string();
    compressed.push(".zstd");
    [path.clone(), uncompressed(&path), compressed.into()].into_iter().find(|it| it.exists()).unwrap_or(path)
}
