//! The pictures in a folder that is not a bag.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

/// The PNG and JPEG files, sorted by name. A warning counts all else that is not hidden.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).context("the folder cannot be listed")? {
        let entry = entry?;
        // macOS leaves a hidden file with the same ending beside each picture.
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    let (pictures, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| is_picture(path));
    if pictures.is_empty() {
        bail!(
            "the folder holds no .mcap or .db3 file, and no .png, .jpg or .jpeg file. Subfolders are not searched, so \
             name each one"
        );
    }
    if let Some(first) = others.first() {
        log::warn!(
            "only PNG and JPEG files are read, so {} of the files and subfolders in {} are left out, such as {}",
            others.len(),
            folder.display(),
            first.display()
        );
    }
    Ok(pictures)
}

fn is_picture(path: &Path) -> bool {
    let is_known = |ending: &OsStr| ["png", "jpg", "jpeg"].iter().any(|known| ending.eq_ignore_ascii_case(known));
    // A broken link counts, so that it is an error and no frame is silently lost.
    path.extension().is_some_and(is_known) && (path.is_file() || !path.exists())
}
