//! `image_to_tensor convert`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use npyz::WriterBuilder;

use super::inputs::InputArguments;
use super::{SettingsArguments, print};
use crate::params::{self, Parameters};
use crate::{Dtype, Image, ImageOptions, Tensor};

const FRAMES: &str = "frames.jsonl";
pub(super) const PARAMETERS: &str = "params.yaml";
const UNFINISHED: &str = ".partial";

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
    /// Whether every frame was converted.
    pub fn run(&self) -> Result<bool> {
        let (recipe, mut engine) = self.settings.start()?;
        let inputs = self.inputs.open()?;

        let values = recipe.options().values().into_iter().map(|(descriptor, value)| (descriptor.name, value));
        let parameters = params::to_file(values);
        self.clear_output(&parameters).with_context(|| self.output.display().to_string())?;
        write_whole(&self.output.join(PARAMETERS), |file| Ok(file.write_all(parameters.as_bytes())?))?;
        let tally = write_whole(&self.output.join(FRAMES), |lines| {
            inputs.convert(&recipe, &mut engine, |engine, record, tensor| {
                let path = |extension| self.output.join(format!("{:06}.{extension}", record.index));
                if !self.hashes_only {
                    write_whole(&path("npy"), |file| write_npy(file, tensor))?;
                }
                if self.previews {
                    match engine.restore(tensor.info(), tensor.data(), 0, &ImageOptions::default()) {
                        Ok(image) => write_whole(&path("preview.png"), |file| write_png(file, &image))?,
                        Err(error) => log::warn!("{record} has no preview: {error}"),
                    }
                }
                Ok(writeln!(lines, "{}", serde_json::to_string(&record)?)?)
            })
        })?;
        print(format_args!(
            "{} frames converted into {}, {} skipped: {recipe}; on {engine}",
            tally.converted,
            self.output.display(),
            tally.skipped
        ))?;
        if tally.converted + tally.skipped == 0 {
            log::error!("the input holds no frames");
        }
        Ok(tally.converted > 0 && tally.skipped == 0 && !tally.is_damaged)
    }

    /// Leaves the folder without earlier results, so that old and new never mix.
    fn clear_output(&self, parameters: &str) -> Result<()> {
        fs::create_dir_all(&self.output)?;
        let folder = self.output.canonicalize()?;
        // A parameter file is an input too, unless it would be written back as it is.
        let own_files = self
            .settings
            .params_file
            .iter()
            .filter(|file| file.is_file() && fs::read(file).is_ok_and(|text| text != parameters.as_bytes()));
        let inputs =
            self.inputs.paths.iter().chain(own_files).map(|path| path.canonicalize()).collect::<Result<Vec<_>, _>>()?;
        ensure!(!inputs.contains(&folder), "it is the input itself: choose another folder");
        let mut earlier = fs::read_dir(&folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        earlier.retain(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(is_result));
        // The list goes first, so that an interruption leaves nothing that looks whole.
        earlier.sort_by_key(|path| !path.ends_with(FRAMES));
        if let Some(input) = earlier.iter().find(|path| inputs.contains(path)) {
            bail!("the results would replace the input {}: choose another folder", input.display());
        }
        if let Some(file) = earlier.first().filter(|_| !self.overwrite) {
            bail!("it already holds results, such as {}: choose another folder, or add --overwrite", file.display());
        }
        Ok(earlier.iter().try_for_each(fs::remove_file)?)
    }
}

fn is_result(name: &str) -> bool {
    let name = name.trim_end_matches(UNFINISHED);
    let is_number = |stem: &str| stem.len() >= 6 && stem.bytes().all(|byte| byte.is_ascii_digit());
    [FRAMES, PARAMETERS].contains(&name)
        || name.strip_suffix(".npy").or(name.strip_suffix(".preview.png")).is_some_and(is_number)
}

/// The file gets its name only when it is complete.
fn write_whole<T>(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<T>) -> Result<T> {
    let mut unfinished = path.as_os_str().to_owned();
    unfinished.push(UNFINISHED);
    let result = File::create(&unfinished).map_err(anyhow::Error::from).and_then(|file| {
        let mut file = BufWriter::with_capacity(1 << 18, file);
        let result = write(&mut file)?;
        file.into_inner()?.sync_data()?;
        fs::rename(&unfinished, path)?;
        Ok(result)
    });
    if result.is_err() {
        fs::remove_file(&unfinished).ok();
    }
    result.with_context(|| format!("{} was not written", path.display()))
}

fn write_npy(file: &mut impl Write, tensor: &Tensor) -> Result<()> {
    fn write<T: npyz::AutoSerialize + bytemuck::Pod>(file: &mut impl Write, tensor: &Tensor) -> Result<()> {
        let shape = tensor.info().shape.map(|side| side as u64);
        let mut writer = npyz::WriteOptions::<T>::new().default_dtype().shape(&shape).writer(file).begin_nd()?;
        writer.extend(bytemuck::cast_slice::<u8, T>(tensor.data()).iter().copied())?;
        Ok(writer.finish()?)
    }
    match tensor.info().dtype {
        Dtype::Float32 => write::<f32>(file, tensor),
        Dtype::Float16 => write::<half::f16>(file, tensor),
        Dtype::Uint8 => write::<u8>(file, tensor),
        Dtype::Int8 => write::<i8>(file, tensor),
    }
}

fn write_png(file: &mut impl Write, image: &Image) -> Result<()> {
    let mut encoder = png::Encoder::new(file, image.format().width(), image.format().height());
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(image.data())?;
    Ok(writer.finish()?)
}
