//! Plans as tables and jobs. Nothing here calls CUDA, so the tests also run it on the host.

use std::ops::Range;
use std::sync::Arc;

use super::job::{Job, WindowJob};
use super::kernel::{FilterKind, Kernel, SourceKind};
use super::staging::Staging;
use super::tables::{Tables, TapsJob};
use crate::backend::{Lines, Task};
use crate::frame::{Location, Plane};
use crate::plan::{Decoding, Filter, Pass, Plan, Remapping};

/// Where frames of one format lie on the device.
#[derive(Clone, Copy)]
pub(crate) struct FrameAddresses {
    pub first: u64,
    /// From one frame to the next. Like the chroma's offset, it wraps around where it leads backwards.
    pub stride: u64,
    pub pitch: u32,
    pub chroma_offset: u64,
    pub chroma_pitch: u32,
}

impl FrameAddresses {
    /// For frames whose lines all follow each other.
    pub fn packed(first: u64, stride: usize, pitch: usize) -> Self {
        Self { first, stride: stride as u64, pitch: pitch as u32, chroma_offset: 0, chroma_pitch: pitch as u32 }
    }

    /// For a frame that is on the device, and perhaps others at the distance of `next`.
    pub fn on_device(lines: &Lines, next: Option<&Lines>) -> Self {
        let address = |plane: Plane| if let Location::Device(address) = plane.location { address } else { 0 };
        let first = address(lines.first);
        let (chroma_start, chroma) = lines.chroma.unwrap_or((0, lines.first));
        let chroma_line_zero = address(chroma).wrapping_sub(u64::from(chroma_start) * chroma.step as u64);
        Self {
            first,
            stride: next.map_or(0, |next| address(next.first).wrapping_sub(first)),
            pitch: lines.first.step as u32,
            chroma_offset: chroma_line_zero.wrapping_sub(first),
            chroma_pitch: chroma.step as u32,
        }
    }
}

/// Where the memory is for some consecutive entries.
#[derive(Clone, Copy)]
pub(crate) struct Addresses {
    pub tables: u64,
    /// That of the plan's map, if it has one.
    pub map: u64,
    pub frames: FrameAddresses,
    pub between_passes: u64,
    pub tensor: u64,
    pub entries: usize,
}

/// The memory that one entry needs for what each pass leaves for the next.
pub(crate) fn bytes_between_passes(plan: &Plan) -> usize {
    plan.passes.iter().rev().skip(1).map(|pass| aligned(pass.target.bytes())).sum()
}

/// Four floats are stored at once.
fn aligned(bytes: usize) -> usize {
    bytes.next_multiple_of(16)
}

/// A task for each of a group's plans: whole frames share one, and regions have a plan or a window each.
pub(super) fn plans_of<'a, 'b>(group: &'a [Task<'b>]) -> &'a [Task<'b>] {
    if group[0].is_region() { group } else { &group[..1] }
}

/// What a launch group needs that stays the same from call to call.
pub(crate) struct Program {
    /// The part of a frame that any of the plans reads. It is empty for frames that are read in place.
    pub staging: Staging,
    /// It must run once the tables are uploaded.
    pub taps_job: Option<TapsJob>,
    /// For one plan after another, a job for each pass. They hold their tables' offsets in place of addresses.
    jobs: Vec<(Kernel, Job)>,
    /// For each task of [`plans_of`], where its plan's jobs are, and what its window changes in them.
    tasks: Vec<(Range<usize>, Option<WindowJob>)>,
}

impl Program {
    /// The group's tables replace what is in `tables`.
    pub fn new(group: &[Task], tables: &mut Tables) -> Self {
        let given = plans_of(group);
        let is_read_in_place = matches!(group[0].lines.first.location, Location::Device(_));
        let staging = if is_read_in_place { Staging::default() } else { Staging::new(given) };
        let staged = group[0].is_staged().then_some(&staging);
        tables.begin(given.iter().filter_map(|task| task.window));
        let (mut jobs, mut tasks) = (Vec::new(), Vec::with_capacity(given.len()));
        for alike in given.chunk_by(|a, b| Arc::ptr_eq(a.plan, b.plan)) {
            let start = jobs.len();
            for (index, pass) in alike[0].plan.passes.iter().enumerate() {
                let mut job = Job::new(pass);
                job.table = tables.add_values(&pass.target.elements.values);
                if alike[0].window.is_none() {
                    add_taps(&mut job, pass, staged.filter(|_| index == 0), tables);
                }
                jobs.push((kernel_for(pass), job));
            }
            for task in alike {
                let window = task.window.map(|it| {
                    WindowJob::new(it, tables.add_deferred(it.columns, false), tables.add_deferred(it.rows, true))
                });
                tasks.push((start..jobs.len(), window));
            }
        }
        let with_window = given.iter().find(|task| task.window.is_some());
        let taps_job = with_window.map(|task| tables.finish(&task.first_pass().source, staged));
        Self { staging, taps_job, jobs, tasks }
    }

    /// Gives `add` the jobs of a task, in order. `number` is its index in [`plans_of`].
    pub(super) fn jobs(&self, number: usize, task: &Task, at: &Addresses, mut add: impl FnMut(Kernel, &Job)) {
        let (places, window) = &self.tasks[number];
        let passes = &self.jobs[places.clone()];
        let (mut source, mut free) = (at.frames, at.between_passes);
        for (index, (kernel, job)) in passes.iter().enumerate() {
            let mut job = *job;
            if let Some(window) = window {
                window.apply(&mut job);
            }
            if index == 0 {
                job.input.set_range(&task.first_pass().source, task.lines.range);
            }
            job.columns += at.tables;
            job.rows += at.tables;
            job.table += at.tables;
            job.remapping.points = at.map;
            (job.frames, job.frame_stride, job.chroma_offset) = (source.first, source.stride, source.chroma_offset);
            (job.input.pitch, job.input.chroma_pitch) = (source.pitch, source.chroma_pitch);
            if let Some((_, next)) = passes.get(index + 1) {
                let stride = job.entry_stride as usize;
                (job.tensor, job.end_row) = (free, job.output.height);
                source = FrameAddresses::packed(free, stride, (job.output.width * next.input.pixel_bytes) as usize);
                free += (at.entries * aligned(stride)) as u64;
            } else {
                let rows = task.rows_to_write();
                job.output.stacked_channels = task.interleaving().map_or(0, |stack| stack.channels as u32);
                (job.tensor, job.first_row, job.end_row) = (at.tensor, rows.start as u32, rows.end as u32);
            }
            add(*kernel, &job);
        }
    }
}

fn kernel_for(pass: &Pass) -> Kernel {
    let source = match pass.source.decoding {
        Decoding::Packed => SourceKind::Packed,
        Decoding::Planar => SourceKind::Planar,
        Decoding::Yuv { .. } => SourceKind::Yuv,
        Decoding::Bayer { .. } => SourceKind::Bayer,
        Decoding::Deep { .. } => SourceKind::Deep,
        Decoding::DeepBayer { .. } => SourceKind::DeepBayer,
    };
    let filter = match pass.filter {
        Filter::Copy => FilterKind::Copy,
        Filter::Bilinear => FilterKind::Bilinear,
        Filter::Convolve => FilterKind::Convolve,
        Filter::Float { .. } => FilterKind::Float,
        Filter::Remap(_) if pass.source.is_deep() => FilterKind::FloatRemap,
        Filter::Remap(_) => FilterKind::Remap,
    };
    Kernel { source, is_grayed: pass.gray.is_some(), filter, pixels_per_thread: 1, is_listed: false }
}

/// Adds the pass's taps to `tables`. With `staging`, they are for the staged lines and not for the frame's own.
fn add_taps(job: &mut Job, pass: &Pass, mut staging: Option<&Staging>, tables: &mut Tables) {
    if let Filter::Remap(Remapping { map, rows, origin, .. }) = &pass.filter {
        // The taps of this pass lead into the map, and only the map's points into what was staged.
        [job.remapping.first_column, job.remapping.first_line] = match staging.take() {
            Some(staging) => [staging.first_column, rows.start - staging.position(rows.start)],
            None => *origin,
        };
        job.remapping.width = map.width as u32;
        job.remapping.plane_lines = pass.source.channels.lines[1];
    }
    job.rows = tables.add_rows(pass, staging);
    job.columns = tables.add_columns(pass, staging);
}
