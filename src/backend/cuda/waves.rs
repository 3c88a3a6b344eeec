//! Cuts a batch into waves: the neighbouring entries that are uploaded and launched together.

use std::sync::Arc;

use super::program::{FrameAddresses, bytes_between_passes};
use super::rectangles::room_for;
use crate::backend::Task;
use crate::frame::{Location, Plane};

/// Whole frames are staged about this much at a time, which bounds the pinned memory.
const STAGED_BYTES: usize = 32 << 20;
/// Page-locked frames are copied about this much at a time, which bounds their copies on the device.
const COPIED_BYTES: usize = 64 << 20;
/// A wave leaves about this much between its passes, at most.
const BYTES_BETWEEN_PASSES: usize = 256 << 20;

/// Each wave is either some frames with one plan, or some tiles or regions of one frame.
pub(crate) fn waves<'a, 'b>(tasks: &'a [Task<'b>]) -> impl Iterator<Item = &'a [Task<'b>]> {
    tasks.chunk_by(can_share_launch).flat_map(|mut alike| {
        std::iter::from_fn(move || {
            alike.first()?;
            alike.split_off(..reachable(alike).min(fitting(alike)))
        })
    })
}

/// A task for each frame that a wave reads.
pub(crate) fn frames_of<'a, 'b>(wave: &'a [Task<'b>]) -> &'a [Task<'b>] {
    if wave[0].cutting.is_some() { &wave[..1] } else { wave }
}

fn can_share_launch(a: &Task, b: &Task) -> bool {
    if a.cutting.is_some() || b.cutting.is_some() {
        return a.cutting == b.cutting;
    }
    let steps = |task: &Task| (task.lines.first.step, task.lines.chroma.map(|(_, plane)| plane.step));
    let is_laid_out_alike = match (a.lines.first.location, b.lines.first.location) {
        (Location::Ordinary, Location::Ordinary) => true,
        (Location::Device(_), Location::Device(_)) => {
            let chroma_offset = |task: &Task| FrameAddresses::on_device(&task.lines, None).chroma_offset;
            steps(a) == steps(b) && chroma_offset(a) == chroma_offset(b)
        }
        (Location::Pinned, Location::Pinned) => {
            let shape = |plane: Plane| (plane.step, plane.data.len());
            a.lines.planes().map(shape).eq(b.lines.planes().map(shape))
        }
        _ => false,
    };
    Arc::ptr_eq(a.plan, b.plan) && a.is_padded == b.is_padded && is_laid_out_alike
}

/// How many of these tasks have frames that one launch can read.
fn reachable(alike: &[Task]) -> usize {
    if alike[0].cutting.is_some() {
        alike.len()
    } else if alike[0].lines.first.is_on_device() {
        // A launch finds its frames at equal distances.
        let stride = |pair: &[Task]| FrameAddresses::on_device(&pair[0].lines, Some(&pair[1].lines)).stride;
        1 + alike.windows(2).take_while(|pair| stride(pair) == stride(alike)).count()
    } else if alike[0].lines.first.location == Location::Pinned {
        (COPIED_BYTES / room_for(&alike[0].lines)).max(1)
    } else {
        (STAGED_BYTES / alike[0].plan.reading_pass().source.bytes().max(1)).max(1)
    }
}

/// How many of these tasks have room between their passes. One always has.
fn fitting(alike: &[Task]) -> usize {
    let totals = alike.iter().scan(0, |total, task| {
        *total += bytes_between_passes(task.plan);
        Some(*total)
    });
    totals.take_while(|&total| total <= BYTES_BETWEEN_PASSES).count().max(1)
}
