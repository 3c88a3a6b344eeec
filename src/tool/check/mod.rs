//! `image_to_tensor check`.

mod change;
mod description;
mod expected;
mod picture;
mod report;
mod values;

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use self::expected::Expected;
use self::report::Report;
use super::inputs::InputArguments;
use super::record::{self, Skipped};
use super::results::{PARAMETERS, SAMPLING, SKIPPED};
use super::run::{self, Tally};
use super::sampling::Sampling;
use super::{SettingsArguments, print};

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
        // A file that cannot be read says nothing about the frames, so that is found out first.
        let expected = Expected::read(&self.expect).with_context(|| path.to_string())?;
        let mut expected_frames = expected.frames().max(self.frames_up_to_last_bad());
        let (sampling, recorded) = self.sampling()?;

        let inputs = self.inputs.open(&settings, &recipe)?;
        let mut report = Report::new(expected, &self.expect);
        let on_record = &mut |record, tensor: &_| report.add(record, tensor).with_context(|| path.to_string());
        let tally = run::convert(&inputs, sampling, &settings, &recipe, &mut session, None, on_record)?;
        // A lower limit asks only about the start of the results.
        if tally.has_reached_limit && sampling.limit != recorded.and_then(|recorded| recorded.limit) {
            expected_frames = expected_frames.min(tally.total());
        }

        let findings = report.finish(expected_frames).with_context(|| path.to_string())?;
        let changed_settings = description::changed_settings(&settings, &self.expect.with_file_name(PARAMETERS));
        let Some(findings) = findings.or_else(|| compare_totals(&tally, expected_frames)) else {
            print(format_args!("{} frames match {path}", tally.converted))?;
            if !changed_settings.is_empty() {
                print(format_args!("Only the settings differ, and they change none of these:"))?;
                changed_settings.iter().try_for_each(print)?;
            }
            return Ok(true);
        };
        print(findings)?;
        changed_settings.iter().try_for_each(print)?;
        if recorded.is_none() && sampling.step() > 1 {
            print(format_args!(
                "There is no {SAMPLING} beside the results. If they hold every frame, leave --every out"
            ))?;
        }
        Ok(false)
    }

    /// The frames to take, and those that `convert` took if it left any out.
    fn sampling(&self) -> Result<(Sampling, Option<Sampling>)> {
        let file = self.expect.with_file_name(SAMPLING);
        let context = || file.display().to_string();
        let given = self.inputs.sampling;
        match Sampling::read(&file).with_context(context)? {
            Some(recorded) => Ok((given.within(recorded).with_context(context)?, Some(recorded))),
            None => Ok((given, None)),
        }
    }

    /// Only this list shows bad frames after the last good one. Without it, they count as extra.
    fn frames_up_to_last_bad(&self) -> u64 {
        let Ok(file) = File::open(self.expect.with_file_name(SKIPPED)) else { return 0 };
        let skipped = record::lines::<Skipped>(file).map_while(Result::ok);
        skipped.map(|(frame, _)| frame.index.saturating_add(1)).max().unwrap_or(0)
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
