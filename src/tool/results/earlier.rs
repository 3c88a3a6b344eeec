//! Tells what an earlier run wrote from the user's own files. A name proves nothing, so each file's content decides.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{FRAMES, PARAMETERS, SKIPPED, npy, preview, preview_name, tensor_name};
use crate::base::limits::PARAMETER_FILE_BYTES;
use crate::tool::record::{self, Record, Skipped};

/// The results that are in a folder already.
pub struct Earlier {
    /// How many tensors they list.
    pub frames: u64,
    folder: PathBuf,
    modified_by_name: BTreeMap<String, SystemTime>,
}

impl Earlier {
    /// `parameters` is the text that this run will write.
    pub fn find(folder: &Path, parameters: &str) -> Self {
        let mut earlier = Self { frames: 0, folder: folder.into(), modified_by_name: BTreeMap::new() };
        let mut records = Vec::new();
        // An empty list could be anyone's, so it needs the other file of the pair as its witness.
        let has_parameters = earlier.open(PARAMETERS).is_some_and(|file| read_text(file).is_ok_and(is_generated));
        earlier.claim(FRAMES, |file| {
            records = exact_lines::<Record>(file).unwrap_or_default();
            Ok(!records.is_empty() || has_parameters && fs::metadata(folder.join(FRAMES))?.len() == 0)
        });
        let has_frames = earlier.holds(FRAMES);
        earlier.claim(PARAMETERS, |file| Ok(has_frames && has_parameters || read_text(file)? == parameters));
        earlier.claim(SKIPPED, |file| Ok(has_frames && exact_lines::<Skipped>(file).is_some_and(|it| !it.is_empty())));
        for record in &records {
            earlier.claim(&tensor_name(record.index), |file| npy::is_of(file, record));
            earlier.claim(&preview_name(record.index), |file| preview::is_of(file, record));
        }
        Self { frames: records.len() as u64, ..earlier }
    }

    /// Whether this file is one of the results, and has not been changed since they were found.
    pub fn holds(&self, name: &str) -> bool {
        self.modified_by_name.get(name).is_some_and(|&then| self.modified(name) == Some(then))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.modified_by_name.keys().map(String::as_str).filter(|name| self.holds(name))
    }

    /// A file that cannot be read, or not as what it should be, is left to the user.
    fn claim(&mut self, name: &str, is_result: impl FnOnce(File) -> Result<bool>) {
        if let Some((modified, file)) = self.modified(name).zip(self.open(name))
            && is_result(file).unwrap_or(false)
        {
            self.modified_by_name.insert(name.into(), modified);
        }
    }

    fn open(&self, name: &str) -> Option<File> {
        self.modified(name).and_then(|_| File::open(self.folder.join(name)).ok())
    }

    /// Nothing, unless this is a plain file. `convert` makes no links.
    fn modified(&self, name: &str) -> Option<SystemTime> {
        fs::symlink_metadata(self.folder.join(name)).ok().filter(|it| it.is_file())?.modified().ok()
    }
}

/// Nothing, if a line has been added to or reformatted.
fn exact_lines<T: Serialize + DeserializeOwned>(file: File) -> Option<Vec<T>> {
    let is_exact = |(value, text): &(T, String)| serde_json::to_string(value).is_ok_and(|ours| ours == *text);
    record::lines(file).map(|line| Some(line.ok().filter(is_exact)?.0)).collect()
}

fn read_text(file: File) -> io::Result<String> {
    io::read_to_string(file.take(PARAMETER_FILE_BYTES))
}

/// `convert` writes the whole recipe, from its first parameter to its last, with no comments or blank lines.
fn is_generated(parameters: String) -> bool {
    let mut lines = parameters.lines();
    let has_heading = lines.by_ref().take(2).eq(["/**:", "  ros__parameters:"]);
    let names: Option<Vec<_>> =
        lines.map(|line| Some(line.strip_prefix("    ").filter(|it| !it.contains('#'))?.split_once(": ")?.0)).collect();
    has_heading && names.is_some_and(|names| names.contains(&"input_encoding") && names.contains(&"quant_zero_point"))
}
