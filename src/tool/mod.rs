//! The `image_to_tensor` command. Public only for its executable.

mod bench;
mod check;
mod convert;
mod doctor;
mod import;
mod inputs;
mod levels;
mod picture_folder;
mod record;
mod results;
mod run;
mod sampling;
mod sha256;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Parser};

use crate::base::hint::Hint;
use crate::params::{self, Node, Source};
use crate::recipe::Recipe;
use crate::session::Session;
use crate::settings::Settings;

/// The work was done, and found a fault: a bad frame, a difference, a broken GPU.
const FOUND_FAULT: u8 = 1;
const COULD_NOT_RUN: u8 = 2;

/// Runs the node's preprocessing without ROS.
#[derive(Parser)]
#[command(name = "image_to_tensor", version)]
enum Command {
    /// Turn a bag or pictures into .npy tensors and frames.jsonl
    Convert(convert::Convert),
    /// Test that a bag or pictures still give the tensors in a frames.jsonl, and show what differs
    Check(check::Check),
    /// Print the parameter file for a Transformers, timm or ONNX model
    Import(import::Import),
    /// Time these settings on this machine, from a host frame to a host tensor
    Bench(bench::Bench),
    /// Examine the GPU, the driver, the middleware and shared memory, and whether the settings fit a model
    Doctor(doctor::Doctor),
}

#[derive(Args)]
#[command(next_help_heading = "Settings, later ones winning")]
struct SettingsArguments {
    /// A built-in parameter file, such as yolox or ultralytics
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// A parameter file of the node's
    #[arg(long, value_name = "FILE")]
    params_file: Vec<PathBuf>,
    /// One parameter
    #[arg(short, long, value_name = "NAME:=VALUE")]
    param: Vec<String>,
    /// The node's full name, where a file has sections for several
    #[arg(long, value_name = "/NAMESPACE/NAME")]
    node: Option<String>,
}

impl SettingsArguments {
    fn load(&self) -> Result<Settings> {
        self.load_over(Vec::new())
    }

    /// Loads these settings over `sources`.
    fn load_over(&self, mut sources: Vec<Source>) -> Result<Settings> {
        sources.extend(self.preset.clone().map(Source::Preset));
        sources.extend(self.params_file.iter().cloned().map(Source::File));
        sources.extend(self.param.iter().cloned().map(Source::Override));
        let loaded = params::load(&sources, Node::outside_ros(self.node.as_deref()), &mut |it| log::warn!("{it}"));
        loaded.map_err(|error| with_hint(&error, error.hint))
    }

    fn start(&self) -> Result<(Settings, Recipe, Session)> {
        let settings = self.load()?;
        if settings.cameras.max_rate > 0.0 {
            // The robot's own file may have it, and must go on giving the frames that it always gave.
            let fact = "`max_rate` limits only the live node, and every frame is converted here";
            ensure!(!self.param.iter().any(|rule| rule.contains("max_rate:=")), "{fact}: leave it out");
            log::warn!("{fact}");
        }
        let recipe = settings.to_recipe()?;
        let session = Session::start(&settings.engine, &recipe)?;
        Ok((settings, recipe, session))
    }
}

fn with_hint(error: &dyn std::fmt::Display, hint: Option<Hint>) -> anyhow::Error {
    match hint {
        Some(Hint::NameTheNode) => anyhow!("{error}. To choose a node, give its full name with --node"),
        Some(Hint::NameThePreset) => anyhow!("{error}. A preset is given as --preset yolox"),
        None => anyhow!("{error}"),
    }
}

fn parse_size(text: &str) -> Result<[u32; 2]> {
    let (width, height) = text.split_once(['x', 'X']).context("expected a size such as 1920x1080")?;
    Ok([width.parse()?, height.parse()?])
}

/// How many threads decode, and how many hash. More would only wait for the one that reads and converts.
fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8))
}

/// Unlike `println!`, this does not panic when the reader of a pipe has gone.
fn print(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

/// Runs the command line.
pub fn main() -> ExitCode {
    crate::logging::install(|level, message| match level {
        log::Level::Error => _ = writeln!(std::io::stderr(), "error: {message}"),
        log::Level::Warn => _ = writeln!(std::io::stderr(), "warning: {message}"),
        _ => {}
    });
    run(std::env::args_os())
}

/// Runs these words, the first of which is the command's own name.
pub fn run(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    let has_passed = match Command::parse_from(words) {
        Command::Convert(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Import(command) => command.run().map(|()| true),
        Command::Bench(command) => command.run().map(|()| true),
        Command::Doctor(command) => command.run(),
    };
    match has_passed {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => FOUND_FAULT.into(),
        Err(error) => {
            log::error!("{error:#}");
            COULD_NOT_RUN.into()
        }
    }
}
