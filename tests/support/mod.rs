//! What the tests of the public API share with those inside the library.
#![allow(dead_code, reason = "each of the two uses a part of it")]

pub mod generate;

use std::fs;

use image_to_tensor::params::{self, Node, Source};
use image_to_tensor::settings::Settings;
use image_to_tensor::*;
use png::{BitDepth, ColorType};

pub fn cpu_engine() -> Engine {
    Engine::new(&EngineOptions { backend: Backend::Cpu, ..Default::default() }).unwrap()
}

/// The recipe for words such as `yolox width:=416`.
pub fn recipe(words: &str) -> Recipe {
    let source =
        |word: &str| if word.contains(":=") { Source::Override(word.into()) } else { Source::Preset(word.into()) };
    let sources: Vec<_> = words.split_whitespace().map(source).collect();
    Recipe::new(params::load(&sources, Node::Named("/test"), &mut drop).unwrap()).unwrap()
}

pub fn convert<'a>(recipe: &Recipe, frame: impl Into<Entry<'a>>) -> Tensor {
    let mut tensor = Tensor::new();
    cpu_engine().convert(recipe, [frame], &mut tensor).unwrap();
    tensor
}

/// What a new session warns of.
pub fn warnings<'a>(recipe: &Recipe, frame: impl Into<Entry<'a>>) -> Vec<String> {
    let (mut session, mut found) = (Session::new(cpu_engine()), Vec::new());
    session.plan(recipe, &[frame.into()], None, &mut |warning| found.push(warning.to_string())).unwrap();
    found
}

pub fn noise(bytes: usize, seed: u64) -> Vec<u8> {
    let mut data = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut data);
    data
}

pub fn png([width, height]: [u32; 2], color: ColorType, depth: BitDepth, data: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(color);
    encoder.set_depth(depth);
    let mut writer = encoder.write_header().unwrap();
    match data {
        [] => writer.write_chunk(png::chunk::IDAT, &[]).unwrap(),
        _ => writer.write_image_data(data).unwrap(),
    }
    drop(writer);
    file
}

pub fn file(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// The recipe's parameters and the warnings, or the error.
pub fn load_for(node: Node, text: &str, overrides: &[&str]) -> Result<(RecipeOptions, Vec<String>), String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("mine.yaml");
    fs::write(&file, text).unwrap();
    let sources: Vec<_> =
        [Source::File(file)].into_iter().chain(overrides.iter().map(|&rule| Source::Override(rule.into()))).collect();
    let mut warnings = Vec::new();
    let settings: Settings =
        params::load(&sources, node, &mut |warning| warnings.push(warning)).map_err(|error| error.to_string())?;
    Ok((settings.recipe, warnings))
}

pub fn load_text(text: &str, node: &str) -> Result<(RecipeOptions, Vec<String>), String> {
    load_for(Node::Named(node), text, &[])
}
