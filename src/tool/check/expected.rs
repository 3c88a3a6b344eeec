//! The lines of `frames.jsonl`, and which of them each new tensor is to be compared with.
//!
//! A frame is known by its stamp and `frame_id`, since its number changes when an earlier frame is lost. Where several
//! have the same, as with a driver that sets no stamps, the hash decides, and then the order.

use std::collections::BTreeSet;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};

use crate::tool::record::{self, Record};

/// A record may be large, so only this much of it stays in memory.
struct Line {
    offset: u64,
    index: u64,
    header_key: u64,
    tensor_key: u64,
}

/// A line is named by its position in `lines`.
pub(super) struct Expected {
    file: File,
    lines: Vec<Line>,
    /// The lines that have no partner, by `header_key`.
    without_partner: BTreeSet<(u64, usize)>,
    /// The lines that have no partner with their own header and hash, by a key of both.
    without_exact_partner: BTreeSet<(u64, usize)>,
    /// The line after the one that was paired last.
    next: usize,
}

impl Expected {
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let mut lines = Vec::new();
        for line in record::lines_with_offsets::<Record>(&file) {
            let (offset, record, _) = line?;
            let (header_key, tensor_key) = (header_key(&record), key(&record.hash));
            lines.push(Line { offset, index: record.index, header_key, tensor_key });
        }
        file.rewind().context("it must be a file, since it is read twice")?;
        let without_partner = lines.iter().map(|line| line.header_key).zip(0..).collect();
        let without_exact_partner = lines.iter().map(|line| key((line.header_key, line.tensor_key))).zip(0..).collect();
        Ok(Self { file, lines, without_partner, without_exact_partner, next: 0 })
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// How many frames the input had up to the last good one.
    pub fn frames(&self) -> u64 {
        self.lines.iter().map(|line| line.index.saturating_add(1)).max().unwrap_or(0)
    }

    pub fn record(&mut self, line: usize) -> Result<Record> {
        self.file.seek(SeekFrom::Start(self.lines[line].offset))?;
        let record = record::lines(&self.file).next().and_then(Result::ok);
        Ok(record.context("it has changed during the run: run `check` again")?.0)
    }

    /// The line to compare with. One that was given out on a guess is given out again if its true partner comes.
    pub fn pair(&mut self, found: &Record) -> Option<usize> {
        let (header_key, tensor_key) = (header_key(found), key(&found.hash));
        let both = key((header_key, tensor_key));
        let line = match self.nearest(&self.without_exact_partner, both) {
            Some(line) => {
                self.without_exact_partner.remove(&(both, line));
                line
            }
            None => self.nearest(&self.without_partner, header_key).or_else(|| self.next_with_tensor(tensor_key))?,
        };
        self.without_partner.remove(&(self.lines[line].header_key, line));
        self.next = line + 1;
        Some(line)
    }

    /// The lines of the first `frames` frames that have no partner.
    pub fn missing(&self, frames: u64) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(move |&line| self.lacks_partner(line) && self.lines[line].index < frames)
    }

    /// The first line with this key from `next` on, or else the last one before it.
    fn nearest(&self, lines: &BTreeSet<(u64, usize)>, key: u64) -> Option<usize> {
        let later = lines.range((key, self.next)..=(key, usize::MAX)).next();
        later.or_else(|| lines.range((key, 0)..(key, self.next)).next_back()).map(|&(_, line)| line)
    }

    /// Finds a frame that has only been given another stamp or name.
    fn next_with_tensor(&self, tensor_key: u64) -> Option<usize> {
        let is_same = self.lines.get(self.next)?.tensor_key == tensor_key;
        (is_same && self.lacks_partner(self.next)).then_some(self.next)
    }

    fn lacks_partner(&self, line: usize) -> bool {
        self.without_partner.contains(&(self.lines[line].header_key, line))
    }
}

fn header_key(record: &Record) -> u64 {
    key((record.stamp.sec, record.stamp.nanosec, &record.frame_id))
}

/// Keys only choose the partner. The verdict comes from the whole records.
fn key(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
