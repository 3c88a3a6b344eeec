//! `image_to_tensor check`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Seek;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::inputs::InputArguments;
use super::record::{self, Record, Skipped};
use super::results::{PARAMETERS, SKIPPED, recorded_parameters};
use super::run::{self, Tally};
use super::{SettingsArguments, print};
use crate::params::{self, Node, Parameters, Source};
use crate::settings::Settings;

#[derive(Args)]
pub(super) struct Check {
    #[command(flatten)]
    inputs: InputArguments,
    /// The frames.jsonl that `convert` wrote
    #[arg(long, value_name = "FILE")]
    expect: PathBuf,
    #[command(flatten)]
    settings: SettingsArguments,
}

impl Check {
    /// Whether every frame matches, and nothing was lost.
    pub fn run(&self) -> Result<bool> {
        let (settings, recipe, mut session) = self.settings.start()?;
        let path = self.expect.display();
        ensure!(!self.expect.is_dir(), "{path} is a folder: give the frames.jsonl in it");
        let mut file = File::open(&self.expect).with_context(|| path.to_string())?;
        // A file that cannot be read says nothing about the frames, so that is found out first.
        let expected_frames = self.count_expected(&file).with_context(|| path.to_string())?;
        file.rewind().with_context(|| format!("{path} must be a file, since it is read twice"))?;

        let mut expected = record::lines(file).map(|line| line.map(|(record, _)| record));
        let mut difference = None;
        let inputs = self.inputs.open(&settings, &recipe)?;
        // The run goes on after a difference, since damage, which may be its cause, is named only at the end.
        let tally = run::convert(&inputs, &settings, &recipe, &mut session, None, &mut |found| {
            if difference.is_none() {
                difference = compare(Some(found), expected.next().transpose()?);
            }
            Ok(())
        })?;
        let left_over = expected.next().transpose()?;
        let difference = difference.or(compare(None, left_over)).or(compare_totals(&tally, expected_frames));
        match &difference {
            Some(difference) => print(format_args!("{difference}{}", self.changed_settings(&settings)))?,
            None => print(format_args!("{} frames match {path}", tally.converted))?,
        }
        Ok(difference.is_none())
    }

    /// How many frames the input had when it was recorded, bad ones included.
    fn count_expected(&self, frames: &File) -> Result<u64> {
        let mut count = 0;
        for line in record::lines::<Record>(frames) {
            count = count.max(line?.0.index.saturating_add(1));
        }
        // Only this list shows bad frames after the last good one. Without it, they count as extra.
        if let Ok(skipped) = File::open(self.expect.with_file_name(SKIPPED)) {
            for (frame, _) in record::lines::<Skipped>(skipped).map_while(Result::ok) {
                count = count.max(frame.index.saturating_add(1));
            }
        }
        Ok(count)
    }

    /// The likeliest cause of a difference, if the recording's settings lie beside it.
    fn changed_settings(&self, settings: &Settings) -> String {
        let file = self.expect.with_file_name(PARAMETERS);
        let Ok(recorded) = params::load::<Settings>(&[Source::File(file.clone())], Node::Named("/"), &mut drop) else {
            return String::new();
        };
        let values = [&recorded, settings].into_iter().flat_map(recorded_parameters);
        let mut changes = String::new();
        for name in BTreeSet::from_iter(values.map(|(name, _)| name)) {
            if let (Some(now), Some(then)) = (settings.in_effect(&name), recorded.in_effect(&name))
                && now != then
            {
                changes += &format!("\n`{name}` is {now}, but {then} in {}", file.display());
            }
        }
        changes
    }
}

fn compare(found: Option<Record>, expected: Option<Record>) -> Option<String> {
    match (found, expected) {
        (found, expected) if found == expected => None,
        (Some(found), Some(expected)) if found.index == expected.index => {
            Some(format!("{found} has changed:{}", differences("", &json!(found), &json!(expected))))
        }
        (Some(found), expected) if expected.as_ref().is_none_or(|it| it.index > found.index) => {
            Some(format!("{found} is extra"))
        }
        (_, expected) => expected.map(|expected| format!("{expected} is missing")),
    }
}

/// The fields that differ, a line each. `path` is where the two values lie, such as `.stamp.sec`.
fn differences(path: &str, found: &Value, expected: &Value) -> String {
    match found {
        _ if found == expected => String::new(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| differences(&format!("{path}.{key}"), value, &expected[key])).collect()
        }
        Value::Array(items) if items.iter().any(Value::is_object) => format!("\n  {} differ", &path[1..]),
        _ => format!("\n  {} is {found}, expected {expected}", &path[1..]),
    }
}

/// What is still wrong when every tensor matches.
fn compare_totals(tally: &Tally, expected_frames: u64) -> Option<String> {
    let frames = tally.total();
    if tally.converted == 0 {
        Some("there are no frames to compare".into())
    } else if frames > expected_frames {
        Some(format!(
            "frame {expected_frames} is extra, and bad. If it was always there, run `convert --overwrite` to list it \
             in {SKIPPED}"
        ))
    } else if frames < expected_frames {
        Some(format!("frame {frames} is missing; {SKIPPED} lists it as bad"))
    } else if tally.is_damaged {
        Some(format!("the input is damaged, though the {} frames that could be read match", tally.converted))
    } else {
        None
    }
}
