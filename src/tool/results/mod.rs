//! The folder that `convert` writes.

pub(super) mod npy;
pub(super) mod preview;
mod previous;
mod replacement;

pub(super) use self::replacement::Replacement;
use crate::params::{Parameters, Scope, Value};
use crate::settings::{CameraOptions, Settings};

/// A folder holds whole results for exactly as long as it holds this file.
pub(super) const FRAMES: &str = "frames.jsonl";
pub(super) const PARAMETERS: &str = "params.yaml";
pub(super) const SKIPPED: &str = "skipped.jsonl";

pub(super) fn tensor_name(index: u64) -> String {
    format!("{index:06}.npy")
}

pub(super) fn preview_name(index: u64) -> String {
    format!("{index:06}.preview.png")
}

/// All that shapes the tensors: the whole recipe, so that a later change of a default shows, and whatever is set of
/// how the cameras are batched.
pub(super) fn recorded_parameters(settings: &Settings) -> Vec<(String, Value)> {
    let mut batching = settings.cameras.changes_from(&CameraOptions::default());
    batching.retain(|(name, _)| settings.descriptor(name).is_ok_and(|it| it.scope != Scope::Publishing));
    [settings.recipe.named_values(), batching, settings.grouped_values()].concat()
}
