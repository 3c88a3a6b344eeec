//! `image_to_tensor convert`.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::inputs::InputArguments;
use super::results::{self, FRAMES, PARAMETERS, Replacement, SAMPLING, SKIPPED, TensorFiles};
use super::sampling::Sampling;
use super::{SettingsArguments, levels, print, run};
use crate::params;

#[derive(Args)]
pub(super) struct Convert {
    #[command(flatten)]
    inputs: InputArguments,
    /// The folder for the results
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// Leave out the tensors themselves
    #[arg(long)]
    hashes_only: bool,
    /// Also write what the network sees, as 000000.preview.png
    #[arg(long)]
    previews: bool,
    /// Replace earlier results in the folder
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    settings: SettingsArguments,
}

impl Convert {
    /// Whether nothing was lost.
    pub fn run(&self) -> Result<bool> {
        let (settings, recipe, mut session) = self.settings.start()?;
        let inputs = self.inputs.open(&settings, &recipe)?;
        let parameters = params::to_file(results::recorded_parameters(&settings));
        let output = self.output.display();

        let replacement = self.begin(&parameters).with_context(|| output.to_string())?;
        replacement.write(PARAMETERS, |file| Ok(file.write_all(parameters.as_bytes())?))?;
        let sampling = self.inputs.sampling;
        if sampling != Sampling::default() {
            replacement.write(SAMPLING, |file| write_line(file, &sampling))?;
        }
        let files = TensorFiles { output: &replacement, has_tensors: !self.hashes_only, has_previews: self.previews };
        let tally = replacement.write(FRAMES, |frames| {
            let on_record = &mut |record, _: &_| write_line(frames, &record);
            run::convert(&inputs, sampling, &settings, &recipe, &mut session, Some(&files), on_record)
        })?;
        let converted = tally.converted;
        let skipped = tally.skipped.len();
        if skipped > 0 {
            replacement.write(SKIPPED, |file| tally.skipped.iter().try_for_each(|frame| write_line(file, frame)))?;
        }
        if converted == 0 && skipped == 0 {
            log::error!("the input holds no frames, or none that make a batch");
        }

        let is_whole = converted > 0 && skipped == 0 && !tally.is_damaged && !tally.lacks_previews;
        let earlier_frames = replacement.previous.frames;
        if !is_whole && converted < earlier_frames {
            log::error!(
                "{output} keeps its earlier {earlier_frames} frames, since this run had faults and converted only \
                 {converted}. To get those, choose another folder"
            );
            return Ok(false);
        }
        replacement.commit()?;
        let engine = session.engine();
        print(format_args!("{converted} frames converted into {output}, {skipped} skipped: {recipe}; on {engine}"))?;
        tally.info.iter().try_for_each(|info| print(levels::describe(info)))?;
        Ok(is_whole)
    }

    fn begin(&self, parameters: &str) -> Result<Replacement> {
        // A parameter file is an input too, unless it would be written back as it is.
        let would_change =
            |file: &&PathBuf| file.is_file() && fs::read(file).is_ok_and(|it| it != parameters.as_bytes());
        let inputs = self.inputs.paths.iter().chain(self.settings.params_file.iter().filter(would_change));
        let inputs: HashSet<_> = inputs.filter_map(|path| path.canonicalize().ok()).collect();
        fs::create_dir_all(&self.output)?;
        let folder = self.output.canonicalize()?;
        ensure!(!inputs.contains(&folder), "it is the input itself: choose another folder");

        let replacement = Replacement::begin(&self.output, parameters)?;
        let previous = &replacement.previous;
        if let Some(name) = previous.names().find(|name| inputs.contains(&folder.join(name))) {
            bail!("the results would replace the input {}: choose another folder", folder.join(name).display());
        }
        if !self.overwrite
            && let Some(name) = previous.names().next()
        {
            bail!("it already holds results, such as {name}: choose another folder, or add --overwrite");
        }
        Ok(replacement)
    }
}

fn write_line(file: &mut impl Write, value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(file, "{}", serde_json::to_string(value)?)?)
}
