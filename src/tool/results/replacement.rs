//! One run's hold on an output folder. Unless it is committed, the folder stays as it was.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::previous::PreviousResults;
use super::staging::{StagingFolder, ensure_vacant};
use crate::base::sync::lock;

pub struct Replacement {
    output: PathBuf,
    pub previous: PreviousResults,
    /// The thread that hears signals waits for this lock, so it never cuts a step in half.
    staging: Arc<Mutex<StagingFolder>>,
}

impl Replacement {
    /// Locks the folder, and clears what a killed run has left. `parameters` is the text that this run will write.
    pub fn begin(output: &Path, parameters: &str) -> Result<Self> {
        let staging = Arc::new(Mutex::new(StagingFolder::lock(output)?));
        settle_on_signals(Arc::clone(&staging))?;
        lock(&staging).settle()?;
        let replacement = Self { output: output.into(), previous: PreviousResults::find(output, parameters), staging };
        lock(&replacement.staging).prepare()?;
        Ok(replacement)
    }

    /// Writes a new result, unless it would land on a file of the user's.
    pub fn write<T>(&self, name: &str, content: impl FnOnce(&mut BufWriter<File>) -> Result<T>) -> Result<T> {
        let path = self.output.join(name);
        if !self.previous.holds(name) {
            ensure_vacant(&path)?;
        }
        let write = || {
            let mut file = BufWriter::with_capacity(1 << 18, lock(&self.staging).create(name)?);
            let result = content(&mut file)?;
            file.into_inner()?.sync_data()?;
            anyhow::Ok(result)
        };
        write().with_context(|| format!("{} was not written", path.display()))
    }

    /// Puts the new results in the place of the earlier ones.
    pub fn commit(self) -> Result<()> {
        let staging = lock(&self.staging);
        staging.decide(&self.previous)?;
        staging.settle()
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        settle_or_log(&lock(&self.staging));
    }
}

fn settle_on_signals(staging: Arc<Mutex<StagingFolder>>) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            // The lock is held until the signal has ended the process.
            let staging = lock(&staging);
            settle_or_log(&staging);
            emulate_default_handler(signal).ok();
        }
    })?;
    Ok(())
}

fn settle_or_log(staging: &StagingFolder) {
    if let Err(error) = staging.settle() {
        log::error!("{error:#}");
    }
}
