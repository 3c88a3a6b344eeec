//! One run's hold on an output folder. Unless it is committed, the folder stays as it was.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::Earlier;
use super::staging::{Staging, ensure_vacant};
use crate::base::sync::lock;

pub struct Replacement {
    output: PathBuf,
    earlier: Earlier,
    /// The thread that hears signals waits here, so it never cuts a step in half.
    staging: Arc<Mutex<Staging>>,
}

impl Replacement {
    /// `find_earlier` is called once no other run can change the folder, and what a killed one left is cleared.
    pub fn begin(output: &Path, find_earlier: impl FnOnce() -> Result<Earlier>) -> Result<Self> {
        let staging = Arc::new(Mutex::new(Staging::lock(output)?));
        settle_on_signals(Arc::clone(&staging))?;
        lock(&staging).settle()?;
        let replacement = Self { output: output.into(), earlier: find_earlier()?, staging };
        lock(&replacement.staging).prepare()?;
        Ok(replacement)
    }

    pub fn earlier(&self) -> &Earlier {
        &self.earlier
    }

    /// Starts a new result, unless it would land on a file of the user's.
    pub fn create(&self, name: &str) -> Result<NewFile> {
        let path = self.output.join(name);
        if !self.earlier.holds(name) {
            ensure_vacant(&path)?;
        }
        let staging = lock(&self.staging);
        let file = File::create_new(staging.path(name)).with_context(|| not_written(&path))?;
        Ok(NewFile { path, file: BufWriter::with_capacity(1 << 18, file) })
    }

    pub fn write(&self, name: &str, content: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
        let mut new = self.create(name)?;
        content(&mut new.file).with_context(|| not_written(&new.path))?;
        new.finish()
    }

    /// Puts the new results in the place of the earlier ones.
    pub fn commit(self) -> Result<()> {
        let staging = lock(&self.staging);
        staging.decide(&self.earlier)?;
        staging.settle()
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        settle_or_log(&lock(&self.staging));
    }
}

fn settle_on_signals(staging: Arc<Mutex<Staging>>) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            let held_to_the_end = lock(&staging);
            settle_or_log(&held_to_the_end);
            emulate_default_handler(signal).ok();
        }
    })?;
    Ok(())
}

fn settle_or_log(staging: &Staging) {
    if let Err(error) = staging.settle() {
        log::error!("{error:#}");
    }
}

pub struct NewFile {
    /// Where it will be once it is committed.
    path: PathBuf,
    file: BufWriter<File>,
}

impl NewFile {
    pub fn append_line(&mut self, value: &impl Serialize) -> Result<()> {
        writeln!(self.file, "{}", serde_json::to_string(value)?).with_context(|| not_written(&self.path))
    }

    pub fn finish(mut self) -> Result<()> {
        self.file.flush().and_then(|()| self.file.get_ref().sync_data()).with_context(|| not_written(&self.path))
    }
}

fn not_written(path: &Path) -> String {
    format!("{} was not written", path.display())
}
