//! Which of the input's frames are taken: `--every` and `--limit`.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::num::NonZeroU64;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};

const MOST_FILE_BYTES: u64 = 1 << 10;

/// `convert` stores these beside its results, so that `check` takes the same frames.
#[derive(Args, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sampling {
    /// Take the first frame, and then every Nth
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub every: Option<NonZeroU64>,
    /// Stop once N frames have been taken
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub limit: Option<NonZeroU64>,
}

impl Sampling {
    /// Gives `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let text = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => io::read_to_string(file?.take(MOST_FILE_BYTES))?,
        };
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .context("it is not as `convert` writes it. Restore it, or remove it and give --every and --limit")
    }

    /// Takes what is not given from `recorded`. Refuses to take frames that were not recorded.
    pub fn within(self, recorded: Self) -> Result<Self> {
        let step = recorded.step();
        ensure!(
            self.every.is_none() || self.step() == step,
            "the results were made with --every {step}: leave --every out"
        );
        if let (Some(limit), Some(most)) = (self.limit, recorded.limit) {
            ensure!(limit <= most, "the results were made with --limit {most}: lower --limit, or leave it out");
        }
        Ok(Self { every: recorded.every, limit: self.limit.or(recorded.limit) })
    }

    pub fn step(&self) -> u64 {
        self.every.map_or(1, NonZeroU64::get)
    }

    /// How many are taken of so many frames.
    pub fn taken_of(&self, frames: u64) -> u64 {
        frames.div_ceil(self.step()).min(self.limit.map_or(u64::MAX, NonZeroU64::get))
    }

    /// Whether the frame at this position in the input is taken.
    pub fn takes(&self, position: u64) -> bool {
        position.is_multiple_of(self.step()) && !self.is_complete_after(position)
    }

    /// Whether the limit is reached once so many frames have been read.
    pub fn is_complete_after(&self, frames: u64) -> bool {
        self.limit.is_some_and(|limit| self.taken_of(frames) == limit.get())
    }
}

fn parse_count(text: &str) -> Result<NonZeroU64> {
    text.parse().ok().context("give a whole number, 1 or more")
}
