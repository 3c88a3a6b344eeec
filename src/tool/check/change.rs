//! Compares one tensor with the record that it was paired with, and with the kept tensor if there is one.

use std::path::Path;

use anyhow::Result;

use super::values::Statistics;
use super::{description, picture};
use crate::tensor::Tensor;
use crate::tool::record::Record;
use crate::tool::results::{KeptTensor, tensor_name};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Same,
    /// The values are as expected, but the shape, type, letterbox or header is not.
    OnlyDescription,
    Changed(Extent),
}

/// What is known of how far the values have changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    /// The largest difference, in 8-bit levels.
    Levels(f64),
    /// The shapes or the types do not allow it.
    NotComparable,
    NotKept,
    KeptFileUnusable,
}

pub(super) struct Change {
    pub verdict: Verdict,
    pub sentences: Vec<String>,
    /// A PNG file's bytes.
    pub picture: Option<Vec<u8>>,
}

impl Change {
    /// The kept tensors lie beside `frames_file`.
    pub fn between(
        found: &Record,
        tensor: &Tensor,
        expected: &Record,
        frames_file: &Path,
        wants_picture: bool,
    ) -> Result<Self> {
        let mut change = Self { verdict: Verdict::Same, sentences: Vec::new(), picture: None };
        if found == expected {
            return Ok(change);
        }
        change.sentences = description::changed_fields(found, expected);
        if found.hash != expected.hash {
            let kept_file = frames_file.with_file_name(tensor_name(expected.index));
            change.verdict = change.compare_with_file(tensor, expected, &kept_file, wants_picture)?;
        } else if !change.sentences.is_empty() {
            change.verdict = Verdict::OnlyDescription;
        }
        if change.verdict == Verdict::Changed(Extent::NotKept) {
            change.sentences.insert(0, format!("hash is {}, expected {}", found.hash, expected.hash));
        }
        Ok(change)
    }

    fn compare_with_file(
        &mut self,
        tensor: &Tensor,
        expected: &Record,
        file: &Path,
        wants_picture: bool,
    ) -> Result<Verdict> {
        if tensor.info().shape != expected.shape {
            return Ok(Verdict::Changed(Extent::NotComparable));
        }
        if !file.is_file() {
            return Ok(Verdict::Changed(Extent::NotKept));
        }
        match KeptTensor::read(file, expected) {
            Ok(kept) => self.compare_values(tensor, &kept, wants_picture),
            Err(error) => {
                self.sentences.push(format!("{} cannot be compared with: {error:#}", file.display()));
                Ok(Verdict::Changed(Extent::KeptFileUnusable))
            }
        }
    }

    fn compare_values(&mut self, tensor: &Tensor, kept: &KeptTensor, wants_picture: bool) -> Result<Verdict> {
        let statistics = Statistics::of(tensor, kept);
        let dtype = tensor.info().dtype;
        if dtype != kept.dtype {
            self.sentences.push(format!("dtype is {dtype}, expected {}", kept.dtype));
            if statistics.differing == 0 {
                return Ok(Verdict::OnlyDescription);
            }
            // An integer type has a scale of its own, which the file does not give.
            if dtype.integer_range().is_some() || kept.dtype.integer_range().is_some() {
                return Ok(Verdict::Changed(Extent::NotComparable));
            }
        }
        self.sentences.extend(statistics.sentences());
        if wants_picture {
            self.picture = Some(picture::draw(tensor, kept, statistics.largest_levels)?);
        }
        Ok(Verdict::Changed(Extent::Levels(statistics.largest_levels)))
    }
}
