//! The property tests, which need optimised code, and the tests that reach inside the library. The others are in
//! `tests/`. Those that need a GPU or Python are ignored, and the scripts ask for them by name.

mod backends;
mod entries;
#[cfg(feature = "cuda")]
mod gpu;
#[cfg(feature = "cuda")]
mod gpu_pinned;
#[cfg(feature = "cuda")]
mod gpu_streams;
mod host_access;
#[cfg(feature = "cuda")]
mod host_kernel;
mod hostile;
mod jpeg;
mod reference;
mod regions;
mod restore;
mod share;
mod stacks;
#[path = "../../tests/support/mod.rs"]
mod support;
mod upstream;
mod vectors;

use self::support::{convert, generate, noise, recipe};
use crate::{Backend, Engine, EngineOptions};

/// The tests' frames are small, and must reach both variants of every kernel.
const LARGE_LAUNCH: u64 = 1 << 8;

fn engine(backend: Backend) -> Engine {
    let mut engine = Engine::new(&EngineOptions { backend, ..Default::default() }).unwrap();
    engine.cuda().into_iter().for_each(|cuda| cuda.large_launch = LARGE_LAUNCH);
    engine
}
