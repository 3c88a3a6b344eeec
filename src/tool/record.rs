//! The lines of `frames.jsonl` and `skipped.jsonl`.
//! Users commit these, so every release must read and reproduce them.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bag::{Header, Stamp};
use crate::plan::Letterbox;
use crate::tensor::TensorInfo;

/// Some other large file must not be read whole in search of a line's end.
const LONGEST_LINE: u64 = 16 << 20;

/// A tensor, and the frame that it was made from. Of several frames, that is the first.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// The tensor's position among all, bad frames counted.
    pub index: u64,
    pub stamp: Stamp,
    pub frame_id: String,
    pub shape: [usize; 4],
    /// `sha256:` and the digest of the tensor's bytes.
    pub hash: String,
    /// The letterbox of the first entry.
    letterbox: Letterbox,
    /// One for each entry, unless there is exactly one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    letterboxes: Option<Vec<Letterbox>>,
    /// The header of each entry's frame, unless there is exactly one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    headers: Option<Vec<Header>>,
}

/// A frame that gave no tensor.
#[derive(Serialize, Deserialize)]
pub(super) struct Skipped {
    pub index: u64,
    pub reason: String,
}

impl Record {
    pub fn without_hash(index: u64, header: Header, headers: Vec<Header>, info: &TensorInfo) -> Self {
        let letterboxes = &info.letterboxes;
        Self {
            index,
            stamp: header.stamp,
            frame_id: header.frame_id,
            shape: info.shape,
            hash: String::new(),
            letterbox: letterboxes.first().copied().unwrap_or_default(),
            letterboxes: (letterboxes.len() != 1).then(|| letterboxes.clone()),
            headers: (letterboxes.len() != 1).then_some(headers),
        }
    }
}

impl std::fmt::Display for Record {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { index, stamp: Stamp { sec, nanosec }, frame_id, .. } = self;
        write!(f, "frame {index} (stamp {sec} s {nanosec} ns, frame_id {frame_id:?})")
    }
}

/// Each line's value and text. Blank lines, and the marks and line ends that editors add, are passed over.
pub(super) fn lines<T: DeserializeOwned>(file: impl Read) -> impl Iterator<Item = Result<(T, String)>> {
    lines_with_offsets(file).map(|line| line.map(|(_, value, text)| (value, text)))
}

/// The same, each after the byte at which its line starts.
pub(super) fn lines_with_offsets<T: DeserializeOwned>(
    file: impl Read,
) -> impl Iterator<Item = Result<(u64, T, String)>> {
    let mut file = BufReader::new(file);
    let mut end = 0;
    let mut number = 0_u64;
    let mut next = move || loop {
        number += 1;
        let context = || format!("line {number} is not one that `convert` writes");
        let mut line = String::new();
        if file.by_ref().take(LONGEST_LINE).read_line(&mut line).with_context(context)? == 0 {
            return Ok(None);
        }
        let start = end;
        end += line.len() as u64;
        let text = line.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            return Ok(Some((start, serde_json::from_str(text).with_context(context)?, text.to_owned())));
        }
    };
    std::iter::from_fn(move || next().transpose())
}
