//! Imports point one way.

use std::fs;
use std::path::Path;

/// Each may use only those before it. docs/architecture.md says what they are.
const LAYERS: &[&str] = &[
    "base",
    "params",
    "frame",
    "error",
    "recipe",
    "plan",
    "model",
    "backend",
    "video",
    "tensor",
    "engine",
    "session",
    "settings",
    "share",
    "pipeline",
    "middleware",
    "bag",
    "logging",
    "ffi",
    "ros",
    "tool",
];

fn check(path: &Path, allowed: &[&str]) {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.for_each(|entry| check(&entry.unwrap().path(), allowed));
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    for import in code.flat_map(|line| line.split("crate::").skip(1)) {
        let module = import.split(|it: char| !it.is_alphanumeric()).next().unwrap();
        assert!(allowed.contains(&module) || path.ends_with("tests.rs"), "{} uses crate::{import}", path.display());
    }
}

#[test]
fn each_layer_uses_only_those_below_it() {
    for (index, layer) in LAYERS.iter().enumerate() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer);
        check(&if folder.is_dir() { folder } else { folder.with_extension("rs") }, &LAYERS[..=index]);
    }
}

#[test]
fn the_public_types_can_move_between_threads() {
    fn is_send<T: Send>() {}
    use image_to_tensor::{Batch, Engine, Error, Recipe, Tensor, share};
    is_send::<(Engine, Recipe, Tensor, Batch, Error, share::Lender)>();
}
