//! The library's tests. Those that need a GPU or Python are ignored, and the scripts ask for them by name.

mod backends;
mod calibrations;
mod cases;
mod compressed;
mod docs;
mod entries;
mod frames;
mod generate;
#[cfg(feature = "cuda")]
mod gpu;
#[cfg(feature = "cuda")]
mod gpu_pinned;
#[cfg(feature = "cuda")]
mod gpu_streams;
mod headers;
#[cfg(feature = "cuda")]
mod host_kernel;
mod hostile;
mod layers;
mod parameters;
mod reference;
mod regions;
mod restore;
mod rigs;
mod session;
mod share;
mod upstream;
mod vectors;

use crate::params::{self, Node, Source};
use crate::{Backend, Engine, EngineOptions, Entry, Recipe, Session, Tensor};

/// The tests' frames are small, and must reach both variants of every kernel.
#[cfg(feature = "cuda")]
const LARGE_LAUNCH: u64 = 1 << 8;

fn engine(backend: Backend) -> Engine {
    #[cfg_attr(not(feature = "cuda"), allow(unused_mut))]
    let mut engine = Engine::new(&EngineOptions { backend, ..Default::default() }).unwrap();
    #[cfg(feature = "cuda")]
    engine.cuda().into_iter().for_each(|cuda| cuda.large_launch = LARGE_LAUNCH);
    engine
}

/// The recipe for words such as `yolox width:=416`.
fn recipe(words: &str) -> Recipe {
    let source =
        |word: &str| if word.contains(":=") { Source::Override(word.into()) } else { Source::Preset(word.into()) };
    let sources: Vec<_> = words.split_whitespace().map(source).collect();
    Recipe::new(params::load(&sources, Node::Named("/test"), &mut drop).unwrap()).unwrap()
}

fn convert<'a>(recipe: &Recipe, frame: impl Into<Entry<'a>>) -> Tensor {
    let mut tensor = Tensor::new();
    engine(Backend::Cpu).convert(recipe, [frame], &mut tensor).unwrap();
    tensor
}

/// What a new session warns of.
fn warnings<'a>(recipe: &Recipe, frame: impl Into<Entry<'a>>) -> Vec<String> {
    let (mut session, mut found) = (Session::new(engine(Backend::Cpu)), Vec::new());
    session.plan(recipe, &[frame.into()], None, &mut |warning| found.push(warning.to_string())).unwrap();
    found
}

fn noise(bytes: usize, seed: u64) -> Vec<u8> {
    let mut data = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut data);
    data
}
