//! The hidden folder through which new results take the place of old ones.
//!
//! The user's own files may lie among the results, so the folder cannot be swapped as a whole. Instead:
//!
//! 1. The new results are written to `new`.
//! 2. The old ones move to `old`, `frames.jsonl` first.
//! 3. `new` is renamed to `whole`. This one step decides.
//! 4. The new results move out of `whole`, `frames.jsonl` last.
//!
//! Wherever a run ends, [`StagingFolder::settle`] undoes step 2 or finishes step 4.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::FRAMES;
use super::previous::PreviousResults;

const HIDDEN: &str = ".image_to_tensor.partial";
const NEW: &str = "new";
const OLD: &str = "old";
const WHOLE: &str = "whole";

pub(super) struct StagingFolder {
    output: PathBuf,
    hidden: PathBuf,
    /// The system releases this lock however the process ends.
    _locked_output: File,
}

impl StagingFolder {
    /// Keeps other runs out of `output`.
    pub fn lock(output: &Path) -> Result<Self> {
        let folder = File::open(output)?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another run is writing to it: wait, or choose another folder"),
            locked => locked.context("it cannot be locked against other runs")?,
        }
        Ok(Self { output: output.into(), hidden: output.join(HIDDEN), _locked_output: folder })
    }

    pub fn prepare(&self) -> io::Result<()> {
        fs::create_dir_all(self.hidden.join(NEW))?;
        fs::create_dir(self.hidden.join(OLD))
    }

    /// Creates the new result of this name.
    pub fn create(&self, name: &str) -> io::Result<File> {
        File::create_new(self.hidden.join(NEW).join(name))
    }

    /// Takes steps 2 and 3.
    pub fn decide(&self, previous: &PreviousResults) -> Result<()> {
        let [new, old] = [NEW, OLD].map(|name| self.hidden.join(name));
        let mut names: Vec<_> = previous.names().collect();
        names.sort_by_key(|name| *name != FRAMES);
        for name in names {
            move_file(&self.output.join(name), &old.join(name))?;
        }
        // The user may have added files since the new results were begun.
        names_in(&new)?.iter().try_for_each(|name| ensure_vacant(&self.output.join(name)))?;
        [&new, &old, &self.output].into_iter().for_each(|folder| sync(folder));
        fs::rename(new, self.hidden.join(WHOLE))?;
        sync(&self.hidden);
        Ok(())
    }

    /// Leaves either the old results or the new ones in the output folder, and removes the hidden one.
    pub fn settle(&self) -> Result<()> {
        let Ok(hidden) = fs::symlink_metadata(&self.hidden) else { return Ok(()) };
        ensure!(hidden.is_dir(), "{} is in the way: move it, or choose another folder", self.hidden.display());
        let [old, whole] = [OLD, WHOLE].map(|name| self.hidden.join(name));
        let kept = if whole.exists() { &whole } else { &old };
        let mut names = names_in(kept)?;
        names.sort_by_key(|name| name == FRAMES);
        for name in names {
            move_file(&kept.join(&name), &self.output.join(&name))
                .with_context(|| format!("some results are still in {}, for the next run to move", kept.display()))?;
        }
        sync(&self.output);
        // Without `whole` beside it, what is left of `old` would be moved back.
        if old.exists() {
            fs::remove_dir_all(old)?;
        }
        Ok(fs::remove_dir_all(&self.hidden)?)
    }
}

pub(super) fn ensure_vacant(path: &Path) -> Result<()> {
    ensure!(
        fs::symlink_metadata(path).is_err(),
        "{} is in the way, and is not a file as `convert` left it: move it, or choose another folder",
        path.display()
    );
    Ok(())
}

fn move_file(from: &Path, to: &Path) -> Result<()> {
    ensure_vacant(to)?;
    fs::rename(from, to).with_context(|| format!("{} cannot be moved", from.display()))
}

fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name())).collect(),
    }
}

/// Keeps the steps in order through a loss of power. Some file systems cannot, which is no reason to stop.
fn sync(folder: &Path) {
    File::open(folder).and_then(|folder| folder.sync_all()).ok();
}
