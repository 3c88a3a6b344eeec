//! The folder that `convert` writes.

pub(super) mod npy;
pub(super) mod parameters;
pub(super) mod preview;
mod previous;
mod replacement;
mod staging;

pub(super) use self::replacement::Replacement;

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
