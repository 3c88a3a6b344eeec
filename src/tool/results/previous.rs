//! Tells what an earlier run wrote from the user's own files. A name proves nothing, so each file's content decides.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{FRAMES, PARAMETERS, SAMPLING, SKIPPED, npy, preview, preview_name, tensor_name};
use crate::base::limits::PARAMETER_FILE_BYTES;
use crate::base::sync::lock;
use crate::base::workers::Workers;
use crate::tool;
use crate::tool::record::{self, Record, Skipped};
use crate::tool::sampling::Sampling;

/// The results that are in a folder already.
pub struct PreviousResults {
    /// How many tensors they list.
    pub frames: u64,
    folder: PathBuf,
    modified_by_name: BTreeMap<String, SystemTime>,
}

impl PreviousResults {
    /// `parameters` is the text that this run will write.
    pub fn find(folder: &Path, parameters: &str) -> Self {
        let mut previous = Self { frames: 0, folder: folder.into(), modified_by_name: BTreeMap::new() };
        let found_parameters =
            previous.open(PARAMETERS).and_then(|file| io::read_to_string(file.take(PARAMETER_FILE_BYTES)).ok());
        let has_generated_parameters = found_parameters.as_deref().is_some_and(is_generated);
        let mut records = Vec::new();
        previous.claim(FRAMES, |file| {
            // An empty list could be anyone's, so it counts only beside a params.yaml that `convert` wrote.
            if file.metadata()?.len() == 0 {
                return Ok(has_generated_parameters);
            }
            records = exact_lines::<Record>(file)?;
            Ok(!records.is_empty())
        });
        let has_frames = previous.holds(FRAMES);
        let has_same_parameters = found_parameters.as_deref() == Some(parameters);
        previous.claim(PARAMETERS, |_| Ok(has_same_parameters || (has_frames && has_generated_parameters)));
        previous.claim(SKIPPED, |file| Ok(has_frames && !exact_lines::<Skipped>(file)?.is_empty()));
        previous.claim(SAMPLING, |file| Ok(has_frames && exact_lines::<Sampling>(file)?.len() == 1));
        // Every earlier tensor is hashed again, which takes as long as making it did.
        let found = Mutex::new(Vec::new());
        Workers::new(tool::threads().min(records.len())).share(records.iter(), |record| {
            let tensor = previous.examine(&tensor_name(record.index), |file| npy::is_of(file, record));
            let preview = previous.examine(&preview_name(record.index), |file| preview::is_of(file, record));
            lock(&found).extend(tensor.into_iter().chain(preview));
        });
        previous.modified_by_name.extend(lock(&found).drain(..));
        Self { frames: records.len() as u64, ..previous }
    }

    /// Whether this file is one of the results, and has not been changed since they were found.
    pub fn holds(&self, name: &str) -> bool {
        self.modified_by_name.get(name).is_some_and(|&then| self.modified(name) == Some(then))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.modified_by_name.keys().map(String::as_str).filter(|name| self.holds(name))
    }

    fn claim(&mut self, name: &str, is_result: impl FnOnce(File) -> Result<bool>) {
        self.modified_by_name.extend(self.examine(name, is_result));
    }

    /// A result's name and time. A file that cannot be read, or not as what it should be, is left to the user.
    fn examine(&self, name: &str, is_result: impl FnOnce(File) -> Result<bool>) -> Option<(String, SystemTime)> {
        let (modified, file) = self.modified(name).zip(self.open(name))?;
        is_result(file).unwrap_or(false).then(|| (name.into(), modified))
    }

    fn open(&self, name: &str) -> Option<File> {
        self.modified(name).and_then(|_| File::open(self.folder.join(name)).ok())
    }

    /// Returns `None` unless this is a plain file. `convert` makes no links.
    fn modified(&self, name: &str) -> Option<SystemTime> {
        fs::symlink_metadata(self.folder.join(name)).ok().filter(|it| it.is_file())?.modified().ok()
    }
}

/// Fails if a line has been added to or reformatted.
fn exact_lines<T: Serialize + DeserializeOwned>(file: File) -> Result<Vec<T>> {
    let exact = |(value, text): (T, String)| {
        ensure!(serde_json::to_string(&value)? == text);
        Ok(value)
    };
    record::lines(file).map(|line| exact(line?)).collect()
}

/// `convert` writes the whole recipe, from its first parameter to its last, with no comments or blank lines.
fn is_generated(parameters: &str) -> bool {
    let mut lines = parameters.lines();
    let has_heading = lines.by_ref().take(2).eq(["/**:", "  ros__parameters:"]);
    let is_setting = |line: &str| line.starts_with("    ") && line.contains(": ") && !line.contains('#');
    let has = |name: &str| parameters.contains(&format!("\n    {name}: "));
    has_heading && lines.all(is_setting) && has("input_encoding") && has("quant_zero_point")
}
