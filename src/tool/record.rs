//! The lines of `frames.jsonl` and `skipped.jsonl`.
//! Users commit these, so every release must read and reproduce them.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::bag::{Header, Stamp};
use crate::plan::Letterbox;
use crate::tensor::Tensor;

/// Some other large file must not be read whole in search of a line's end.
const LONGEST_LINE: u64 = 16 << 20;

/// A frame that gave a tensor.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// The frame's position in the input, bad frames counted.
    pub index: u64,
    stamp: Stamp,
    frame_id: String,
    pub shape: [usize; 4],
    /// `sha256:` and the digest of the tensor's bytes.
    pub hash: String,
    letterbox: Letterbox,
}

/// A frame that gave no tensor.
#[derive(Serialize, Deserialize)]
pub(super) struct Skipped {
    pub index: u64,
    pub reason: String,
}

impl Record {
    pub fn new(index: u64, header: &Header, tensor: &Tensor) -> Self {
        Self {
            index,
            stamp: header.stamp,
            frame_id: header.frame_id.clone(),
            shape: tensor.info().shape,
            hash: hash_text(Sha256::new_with_prefix(tensor.data())),
            letterbox: tensor.info().letterboxes[0],
        }
    }

    /// The fields in which this differs from `expected`, in words.
    pub fn differences(&self, expected: &Self) -> Vec<String> {
        fn walk(path: &str, found: &serde_json::Value, expected: &serde_json::Value) -> Vec<String> {
            match found.as_object() {
                Some(fields) => fields
                    .iter()
                    .flat_map(|(key, value)| walk(&format!("{path}.{key}"), value, &expected[key]))
                    .collect(),
                None if found == expected => Vec::new(),
                None => vec![format!("{} is {found}, expected {expected}", &path[1..])],
            }
        }
        walk("", &serde_json::json!(self), &serde_json::json!(expected))
    }
}

impl std::fmt::Display for Record {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { index, stamp: Stamp { sec, nanosec }, frame_id, .. } = self;
        write!(f, "frame {index} (stamp {sec} s {nanosec} ns, frame_id {frame_id:?})")
    }
}

pub(super) fn hash_text(hasher: Sha256) -> String {
    format!("sha256:{:x}", hasher.finalize())
}

/// Each line's value and text. Blank lines, and the marks and line ends that editors add, are passed over.
pub(super) fn lines<T: DeserializeOwned>(file: impl Read) -> impl Iterator<Item = Result<(T, String)>> {
    let mut file = BufReader::new(file);
    let lines = std::iter::from_fn(move || {
        let mut line = String::new();
        let length = file.by_ref().take(LONGEST_LINE).read_line(&mut line);
        length.map(|length| (length > 0).then(|| line.trim_start_matches('\u{feff}').trim().to_owned())).transpose()
    });
    lines.zip(1_u64..).filter(|(line, _)| !line.as_ref().is_ok_and(String::is_empty)).map(|(line, number)| {
        let parse = || -> Result<_> {
            let line = line?;
            Ok((serde_json::from_str(&line)?, line))
        };
        parse().with_context(|| format!("line {number} is not one that `convert` writes"))
    })
}
