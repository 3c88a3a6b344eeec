//! `image_to_tensor convert`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::inputs::{InputArguments, Inputs, Tally};
use super::results::{self, Earlier, FRAMES, PARAMETERS, Replacement, SKIPPED, npy, preview};
use super::{SettingsArguments, print};
use crate::params;
use crate::session::Session;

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
        let parameters = params::to_file(results::parameters::recorded(&settings));
        let output = self.output.display();

        let replacement = self.begin(&parameters).with_context(|| output.to_string())?;
        replacement.write(PARAMETERS, |file| Ok(file.write_all(parameters.as_bytes())?))?;
        let (tally, has_previews) = self.write_frames(&replacement, &inputs, &mut session)?;
        let (converted, skipped) = (tally.converted, tally.skipped.len());
        if converted == 0 && skipped == 0 {
            log::error!("the input holds no frames, or none that make a batch");
        }

        let is_whole = converted > 0 && skipped == 0 && !tally.is_damaged && has_previews;
        let earlier_frames = replacement.earlier().frames;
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
        Ok(is_whole)
    }

    fn begin(&self, parameters: &str) -> Result<Replacement> {
        // A parameter file is an input too, unless it would be written back as it is.
        let would_change =
            |file: &&PathBuf| file.is_file() && fs::read(file).is_ok_and(|it| it != parameters.as_bytes());
        let inputs = self.inputs.paths.iter().chain(self.settings.params_file.iter().filter(would_change));
        let inputs: Vec<_> = inputs.filter_map(|path| path.canonicalize().ok()).collect();
        fs::create_dir_all(&self.output)?;
        let folder = self.output.canonicalize()?;
        ensure!(!inputs.contains(&folder), "it is the input itself: choose another folder");

        Replacement::begin(&self.output, || {
            let earlier = Earlier::find(&folder, parameters);
            let is_result = |input: &&PathBuf| {
                input.strip_prefix(&folder).ok().and_then(Path::to_str).is_some_and(|name| earlier.holds(name))
            };
            if let Some(input) = inputs.iter().find(is_result) {
                bail!("the results would replace the input {}: choose another folder", input.display());
            }
            if let Some(name) = earlier.names().next().filter(|_| !self.overwrite) {
                bail!("it already holds results, such as {name}: choose another folder, or add --overwrite");
            }
            Ok(earlier)
        })
    }

    /// Also says whether every preview that was asked for could be made.
    fn write_frames(&self, replacement: &Replacement, inputs: &Inputs, session: &mut Session) -> Result<(Tally, bool)> {
        let (mut frames, mut has_previews) = (replacement.create(FRAMES)?, true);
        let tally = inputs.convert(session, &mut |engine, record, tensor| {
            if !self.hashes_only {
                replacement.write(&results::tensor_name(record.index), |file| npy::write(file, tensor))?;
            }
            if self.previews && !tensor.data().is_empty() {
                match engine.preview(tensor.info(), tensor.data()) {
                    Ok(image) => {
                        replacement.write(&results::preview_name(record.index), |file| preview::write(file, &image))?
                    }
                    Err(error) => {
                        has_previews = false;
                        log::error!("{record} has no preview: {error}");
                    }
                }
            }
            frames.append_line(&record)
        })?;
        frames.finish()?;
        if !tally.skipped.is_empty() {
            let mut skipped = replacement.create(SKIPPED)?;
            tally.skipped.iter().try_for_each(|frame| skipped.append_line(frame))?;
            skipped.finish()?;
        }
        Ok((tally, has_previews))
    }
}
