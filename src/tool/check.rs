//! `image_to_tensor check`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::convert::PARAMETERS;
use super::inputs::InputArguments;
use super::record::Record;
use super::{SettingsArguments, print};
use crate::params::{self, Node, Parameters, Source};
use crate::{Recipe, RecipeOptions};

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

/// Ends the run early, as an error would, but is its result.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Difference(String);

impl Check {
    /// Whether every frame matches.
    pub fn run(&self) -> Result<bool> {
        let (recipe, mut engine) = self.settings.start()?;
        // A file that cannot be read says nothing about the frames, so that is found out first.
        self.expected()?.try_for_each(|record| record.map(drop))?;
        let mut expected = self.expected()?;
        let compared = self
            .inputs
            .open()?
            .convert(&recipe, &mut engine, |_, found, _| compare(Some(found), expected.next().transpose()?));
        let compared = compared.and_then(|tally| match expected.next().transpose()? {
            None if tally.converted == 0 => Err(Difference("there are no frames to compare".into()).into()),
            left_over => compare(None, left_over).map(|()| tally.converted),
        });
        match compared {
            Ok(frames) => print(format_args!("{frames} frames match {}", self.expect.display())).map(|()| true),
            Err(error) => print(format_args!("{}{}", error.downcast::<Difference>()?, self.changed_settings(&recipe)))
                .map(|()| false),
        }
    }

    fn expected(&self) -> Result<impl Iterator<Item = Result<Record>>> {
        let path = self.expect.display();
        ensure!(!self.expect.is_dir(), "{path} is a folder: give the frames.jsonl in it");
        let lines = BufReader::new(File::open(&self.expect).with_context(|| path.to_string())?).lines().zip(1..);
        let lines = lines.filter(|(line, _)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
        Ok(lines.map(move |(line, number)| {
            let parse =
                |line: String| Ok::<_, anyhow::Error>(serde_json::from_str(line.trim_start_matches('\u{feff}'))?);
            line.map_err(Into::into)
                .and_then(parse)
                .with_context(|| format!("line {number} of {path} is not one that `convert` writes"))
        }))
    }

    /// The likeliest cause of a difference, if the recording's settings lie beside it.
    fn changed_settings(&self, recipe: &Recipe) -> String {
        let file = self.expect.with_file_name(PARAMETERS);
        let recorded = params::load::<RecipeOptions>(&[Source::File(file.clone())], Node::Named("/"), &mut drop);
        let changes = recorded.iter().flat_map(Parameters::values).filter_map(|(descriptor, then)| {
            let now = recipe.options().get(descriptor.name).filter(|now| *now != then)?;
            Some(format!("\n`{}` is {now}, but {then} in {}", descriptor.name, file.display()))
        });
        changes.collect()
    }
}

fn compare(found: Option<Record>, expected: Option<Record>) -> Result<()> {
    let difference = match (found, expected) {
        (found, expected) if found == expected => return Ok(()),
        (Some(found), Some(expected)) if found.index == expected.index => {
            format!("{found} has changed:\n  {}", found.differences(&expected).join("\n  "))
        }
        (Some(found), expected) if expected.as_ref().is_none_or(|it| it.index > found.index) => {
            format!("{found} is extra")
        }
        (_, expected) => expected.map(|expected| format!("{expected} is missing")).unwrap_or_default(),
    };
    Err(Difference(difference).into())
}
