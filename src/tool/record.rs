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

/// A tensor, and the frame that it was made from. Of several frames, that is the first.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// The tensor's position among all, bad frames counted.
    pub index: u64,
    stamp: Stamp,
    frame_id: String,
    pub shape: [usize; 4],
    /// `sha256:` and the digest of the tensor's bytes.
    pub hash: String,
    /// The first entry's.
    letterbox: Letterbox,
    /// One for each entry, unless there is exactly one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    letterboxes: Option<Vec<Letterbox>>,
    /// Likewise, the header of each entry's frame.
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
    pub fn new(index: u64, header: Header, headers: Vec<Header>, tensor: &Tensor) -> Self {
        let letterboxes = &tensor.info().letterboxes;
        Self {
            index,
            stamp: header.stamp,
            frame_id: header.frame_id,
            shape: tensor.info().shape,
            hash: hash_text(Sha256::new_with_prefix(tensor.data())),
            letterbox: letterboxes.first().copied().unwrap_or_default(),
            letterboxes: (letterboxes.len() != 1).then(|| letterboxes.clone()),
            headers: (letterboxes.len() != 1).then_some(headers),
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
                None if found.as_array().is_some_and(|items| items.iter().any(serde_json::Value::is_object)) => {
                    vec![format!("{} differ", &path[1..])]
                }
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
