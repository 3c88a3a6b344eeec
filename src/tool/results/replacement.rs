//! Puts new results in the place of old ones, through a hidden folder.
//!
//! The user's own files may lie among the results, so the folder cannot be swapped as a whole. Instead:
//!
//! 1. The new results are written to `new`.
//! 2. The old ones move to `old`, `frames.jsonl` first.
//! 3. `new` is renamed to `whole`. This one step decides.
//! 4. The new results move out of `whole`, `frames.jsonl` last.
//!
//! Wherever a run ends, [`settle`] undoes step 2 or finishes step 4.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Seek};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::FRAMES;
use super::previous::PreviousResults;
use crate::base::sync::lock;

const HIDDEN: &str = ".image_to_tensor.partial";
const NEW: &str = "new";
const OLD: &str = "old";
const WHOLE: &str = "whole";

/// The thread that hears signals waits for this lock, so it never cuts a step in half.
static STEP: Mutex<()> = Mutex::new(());

/// One run's hold on an output folder. Unless it is committed, the folder stays as it was.
pub struct Replacement {
    output: PathBuf,
    pub previous: PreviousResults,
}

impl Replacement {
    /// Locks the folder, and clears what a killed run has left. `parameters` is the text that this run will write.
    pub fn begin(output: &Path, parameters: &str) -> Result<Self> {
        hold_until_exit(output.into())?;
        as_one_step(|| settle(output))?;
        let replacement = Self { output: output.into(), previous: PreviousResults::find(output, parameters) };
        for name in [NEW, OLD] {
            as_one_step(|| fs::create_dir_all(output.join(HIDDEN).join(name)))?;
        }
        Ok(replacement)
    }

    /// Writes a new result, unless it would land on a file of the user's.
    pub fn write<T>(&self, name: &str, content: impl FnOnce(&mut BufWriter<File>) -> Result<T>) -> Result<T> {
        let (file, result) = self.write_unflushed(name, content)?;
        file.flush()?;
        Ok(result)
    }

    /// The same, without waiting for the disk.
    pub fn write_unflushed<T>(
        &self,
        name: &str,
        content: impl FnOnce(&mut BufWriter<File>) -> Result<T>,
    ) -> Result<(WrittenFile, T)> {
        let path = self.output.join(name);
        if !self.previous.holds(name) {
            ensure_vacant(&path)?;
        }
        let write = || {
            let file = as_one_step(|| File::create_new(self.output.join(HIDDEN).join(NEW).join(name)))?;
            let mut file = BufWriter::with_capacity(1 << 18, file);
            let result = content(&mut file)?;
            anyhow::Ok((file.stream_position()?, file.into_inner()?, result))
        };
        let (bytes, file, result) = write().with_context(|| not_written(&path))?;
        Ok((WrittenFile { bytes, file, path }, result))
    }

    /// Takes steps 2 to 4.
    pub fn commit(self) -> Result<()> {
        let _step = lock(&STEP);
        let hidden = self.output.join(HIDDEN);
        let [new, old] = [NEW, OLD].map(|name| hidden.join(name));
        let mut names: Vec<_> = self.previous.names().collect();
        names.sort_by_key(|name| *name != FRAMES);
        for name in names {
            move_file(&self.output.join(name), &old.join(name))?;
        }
        // The user may have added files since the new results were begun.
        names_in(&new)?.iter().try_for_each(|name| ensure_vacant(&self.output.join(name)))?;
        [&new, &old, &self.output].into_iter().for_each(|folder| sync(folder));
        fs::rename(new, hidden.join(WHOLE))?;
        sync(&hidden);
        settle(&self.output)
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        as_one_step(|| settle_or_log(&self.output));
    }
}

/// A new result that a loss of power could still undo. It must be flushed before the commit.
#[must_use]
pub struct WrittenFile {
    pub bytes: u64,
    file: File,
    path: PathBuf,
}

impl WrittenFile {
    pub fn flush(self) -> Result<()> {
        self.file.sync_data().with_context(|| not_written(&self.path))
    }
}

fn not_written(path: &Path) -> String {
    format!("{} was not written", path.display())
}

fn as_one_step<T>(action: impl FnOnce() -> T) -> T {
    let _step = lock(&STEP);
    action()
}

/// Keeps other runs out of `output`, and settles it before a signal ends the process.
fn hold_until_exit(output: PathBuf) -> Result<()> {
    let folder = File::open(&output)?;
    match folder.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another run is writing to it: wait, or choose another folder"),
        locked => locked.context("it cannot be locked against other runs")?,
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().spawn(move || {
        // The system releases the folder's lock however the process ends.
        let _locked_folder = folder;
        for signal in signals.forever() {
            // No step may begin until the signal has ended the process.
            let _step = lock(&STEP);
            settle_or_log(&output);
            emulate_default_handler(signal).ok();
        }
    })?;
    Ok(())
}

fn settle_or_log(output: &Path) {
    if let Err(error) = settle(output) {
        log::error!("{error:#}");
    }
}

/// Leaves either the old results or the new ones in the output folder, and removes the hidden one.
fn settle(output: &Path) -> Result<()> {
    let hidden = output.join(HIDDEN);
    let Ok(metadata) = fs::symlink_metadata(&hidden) else { return Ok(()) };
    ensure!(metadata.is_dir(), "{} is in the way: move it, or choose another folder", hidden.display());
    let [old, whole] = [OLD, WHOLE].map(|name| hidden.join(name));
    let kept = if whole.exists() { &whole } else { &old };
    let mut names = names_in(kept)?;
    names.sort_by_key(|name| name == FRAMES);
    for name in names {
        move_file(&kept.join(&name), &output.join(&name))
            .with_context(|| format!("some results are still in {}, for the next run to move", kept.display()))?;
    }
    sync(output);
    // Without `whole` beside it, what is left of `old` would be moved back.
    if old.exists() {
        fs::remove_dir_all(old)?;
    }
    Ok(fs::remove_dir_all(&hidden)?)
}

fn ensure_vacant(path: &Path) -> Result<()> {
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
