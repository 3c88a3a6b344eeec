//! What the targets share. Any result is fine: they look for panics, overflows, hangs and runaway memory.

use std::path::{Path, PathBuf};

use image_to_tensor::{Backend, Engine, EngineOptions, Frame, Recipe, RecipeOptions, Session, Tensor, tool};

/// A file in a folder of its own, which goes with this.
pub struct Scratch {
    pub path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Scratch {
    pub fn with(name: &str, data: &[u8]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, data).unwrap();
        Self { path, _folder: folder }
    }
}

/// One of the samples of the released formats.
pub fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../test/released").join(name)
}

/// Runs `image_to_tensor check`, which reads all of both.
pub fn check(bag: &Path, expected: &Path) {
    let command = ["image_to_tensor", "check", "-p", "backend:=cpu", "-p", "width:=8", "-p", "height:=8", "--expect"];
    tool::run(command.map(Into::into).into_iter().chain([expected.into(), bag.into()]));
}

/// Reads the pixels of each frame that a reader has accepted.
pub fn convert<'a>(frames: impl IntoIterator<Item = Frame<'a>>) {
    let recipe = Recipe::new(RecipeOptions { width: 8, height: 8, input_bits: 16, ..Default::default() }).unwrap();
    let mut session =
        Session::new(Engine::new(&EngineOptions { backend: Backend::Cpu, ..Default::default() }).unwrap());
    for frame in frames {
        session.convert(&recipe, [frame], &mut Tensor::new()).ok();
    }
}
