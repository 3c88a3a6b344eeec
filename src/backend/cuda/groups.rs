//! Splits a batch into launch groups: the neighbouring entries that are uploaded and launched together.

use std::ops::Range;
use std::sync::Arc;

use super::program::{FrameAddresses, bytes_between_passes};
use super::rectangles::copy_bytes;
use crate::backend::Task;
use crate::frame::{Location, Plane};
use crate::plan::Pass;

/// Whole frames are staged about this much at a time, which bounds the pinned memory.
const STAGED_BYTES: usize = 32 << 20;
/// Page-locked frames are copied about this much at a time, which bounds their copies on the device.
const COPIED_BYTES: usize = 64 << 20;
/// A group leaves about this much between its passes, at most.
const BYTES_BETWEEN_PASSES: usize = 256 << 20;

impl Task<'_> {
    /// Whether it is a tile or a region, and not a whole frame.
    pub(crate) fn is_region(&self) -> bool {
        self.region_of.is_some()
    }

    /// Whether the lines that are read are put side by side first: by the CPU for a frame that the GPU cannot reach, and
    /// by kernels for a JPEG.
    pub(super) fn is_staged(&self) -> bool {
        matches!(self.lines.first.location, Location::Ordinary | Location::Jpeg(_))
    }

    /// A frame that the GPU reads in place has host memory and a device address. A blank entry has neither.
    pub(super) fn has_host_memory(&self) -> bool {
        !self.lines.first.data.is_empty()
    }

    /// The pass that reads the frame.
    pub(super) fn first_pass(&self) -> &Pass {
        &self.plan.passes[0]
    }
}

/// Each group is either some frames with one plan, or some tiles or regions of one frame.
pub(crate) fn launch_groups<'a, 'b>(tasks: &'a [Task<'b>]) -> impl Iterator<Item = &'a [Task<'b>]> {
    tasks.chunk_by(can_share_launch).flat_map(|mut alike| {
        std::iter::from_fn(move || match alike {
            [] => None,
            _ => alike.split_off(..most_for_frames(alike).min(most_between_passes(alike))),
        })
    })
}

/// A task for each frame that a group reads.
pub(crate) fn frames_of<'a, 'b>(group: &'a [Task<'b>]) -> &'a [Task<'b>] {
    if group[0].is_region() { &group[..1] } else { group }
}

/// The part of a tensor of this length that must be on the device while the group is made. A stack's cameras take turns
/// at its entries, so for those it is all of it.
pub(crate) fn bytes_made_together(group: &[Task], tensor_bytes: usize) -> Range<usize> {
    if group[0].position.stack.is_some() {
        return 0..tensor_bytes;
    }
    group[0].bytes().start..group[group.len() - 1].bytes().end
}

fn can_share_launch(a: &Task, b: &Task) -> bool {
    if a.is_region() || b.is_region() {
        return a.region_of == b.region_of;
    }
    let is_laid_out_alike = match (a.lines.first.location, b.lines.first.location) {
        (Location::Ordinary, Location::Ordinary) | (Location::Jpeg(_), Location::Jpeg(_)) => true,
        (Location::Device(_), Location::Device(_)) => {
            let [a, b] = [a, b].map(|task| FrameAddresses::on_device(&task.lines, None));
            a.pitch == b.pitch && a.chroma_pitch == b.chroma_pitch && a.chroma_offset == b.chroma_offset
        }
        (Location::Pinned, Location::Pinned) => {
            let shape = |plane: Plane| (plane.step, plane.data.len());
            a.lines.planes().map(shape).eq(b.lines.planes().map(shape))
        }
        _ => false,
    };
    let has_one_job = Arc::ptr_eq(a.plan, b.plan) && a.is_padded == b.is_padded && a.lines.range == b.lines.range;
    let are_neighbours = a.interleaving().is_none() && a.bytes().end == b.bytes().start;
    has_one_job && are_neighbours && is_laid_out_alike
}

/// How many of these tasks have frames that one launch can read.
fn most_for_frames(alike: &[Task]) -> usize {
    match alike[0].lines.first.location {
        _ if alike[0].is_region() => alike.len(),
        Location::Device(_) => {
            // A launch finds its frames at equal distances.
            let stride = |pair: &[Task]| FrameAddresses::on_device(&pair[0].lines, Some(&pair[1].lines)).stride;
            1 + alike.windows(2).take_while(|pair| stride(pair) == stride(alike)).count()
        }
        Location::Pinned => (COPIED_BYTES / copy_bytes(&alike[0].lines)).max(1),
        Location::Ordinary | Location::Jpeg(_) => {
            let source = &alike[0].first_pass().source;
            let planes = if source.channels.lines == [0; 3] { 1 } else { 3 };
            let frame_bytes = source.width as usize * source.height as usize * source.pixel_bytes as usize * planes;
            (STAGED_BYTES / frame_bytes.max(1)).max(1)
        }
    }
}

/// How many of these tasks have room between their passes. One always has.
fn most_between_passes(alike: &[Task]) -> usize {
    let mut total = 0;
    for (index, task) in alike.iter().enumerate() {
        total += bytes_between_passes(task.plan);
        if total > BYTES_BETWEEN_PASSES {
            return index.max(1);
        }
    }
    alike.len()
}
