//! The folder that `convert` writes.

mod npy;
mod preview;
mod previous;
mod replacement;

use anyhow::Result;

pub(super) use self::npy::KeptTensor;
pub(super) use self::preview::encode as encode_png;
pub(super) use self::replacement::{Replacement, WrittenFile};
use crate::frame::Image;
use crate::params::{Parameters, Scope, Value};
use crate::settings::{CameraOptions, Settings};
use crate::tensor::Tensor;

/// A folder holds whole results for exactly as long as it holds this file.
pub(super) const FRAMES: &str = "frames.jsonl";
pub(super) const PARAMETERS: &str = "params.yaml";
pub(super) const SKIPPED: &str = "skipped.jsonl";
pub(super) const SAMPLING: &str = "sampling.json";

/// The files that are wanted of each tensor.
pub(super) struct TensorFiles<'a> {
    pub output: &'a Replacement,
    pub has_tensors: bool,
    pub has_previews: bool,
}

impl TensorFiles<'_> {
    pub fn write(&self, index: u64, tensor: &Tensor, preview: Option<&Image>) -> Result<Vec<WrittenFile>> {
        let mut files = Vec::new();
        if self.has_tensors {
            files.push(self.output.write_unflushed(&tensor_name(index), |file| npy::write(file, tensor))?.0);
        }
        if let Some(image) = preview {
            files.push(self.output.write_unflushed(&preview_name(index), |file| preview::write(file, image))?.0);
        }
        Ok(files)
    }
}

pub(super) fn tensor_name(index: u64) -> String {
    format!("{index:06}.npy")
}

fn preview_name(index: u64) -> String {
    format!("{index:06}.preview.png")
}

/// All that shapes the tensors: the whole recipe, so that a later change of a default shows, and whatever is set of
/// how the cameras are batched.
pub(super) fn recorded_parameters(settings: &Settings) -> Vec<(String, Value)> {
    let mut batching = settings.cameras.changes_from(&CameraOptions::default());
    batching.retain(|(name, _)| settings.descriptor(name).is_ok_and(|it| it.scope != Scope::Publishing));
    [settings.recipe.named_values(), batching, settings.grouped_values()].concat()
}
