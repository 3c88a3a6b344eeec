//! A line of `frames.jsonl`. Users commit these, so every release must read and reproduce them.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::bag::{Header, Stamp};
use crate::{Letterbox, Tensor};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// The frame's position in the input, bad frames counted.
    pub index: u64,
    stamp: Stamp,
    frame_id: String,
    shape: [usize; 4],
    /// `sha256:` and the digest of the tensor's bytes.
    hash: String,
    letterbox: Letterbox,
}

impl Record {
    pub fn new(index: u64, header: &Header, tensor: &Tensor) -> Self {
        Self {
            index,
            stamp: header.stamp,
            frame_id: header.frame_id.clone(),
            shape: tensor.info().shape,
            hash: format!("sha256:{:x}", Sha256::digest(tensor.data())),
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
