//! Plans as tables and jobs. Nothing here calls CUDA, so the tests also run it on the host.

use std::ops::Range;

use super::job::Job;
use super::kernel::{FilterKind, Kernel, SourceKind};
use super::staging::Staging;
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

/// Taps and values, which are copied to the device once.
pub(crate) type Tables = Vec<[u32; 4]>;

/// The memory that one entry needs for what each pass leaves for the next.
pub(crate) fn bytes_between_passes(plan: &Plan) -> usize {
    plan.passes.iter().rev().skip(1).map(|pass| aligned(pass.target.bytes())).sum()
}

/// Four floats are stored at once.
fn aligned(bytes: usize) -> usize {
    bytes.next_multiple_of(16)
}

/// A task for each of a group's plans: whole frames share one, and regions have one each.
pub(super) fn plans_of<'a, 'b>(group: &'a [Task<'b>]) -> &'a [Task<'b>] {
    if group[0].is_region() { group } else { &group[..1] }
}

/// What a launch group needs that stays the same from call to call.
pub(crate) struct Program {
    /// The part of a frame that any of the plans reads.
    pub staging: Staging,
    /// For each plan, a job for each pass. They hold their tables' offsets in place of addresses.
    plans: Vec<Vec<(Kernel, Job)>>,
}

impl Program {
    /// The group's tables replace what is in `tables`.
    pub fn new(group: &[Task], tables: &mut Tables) -> Self {
        let tasks = plans_of(group);
        let staging = Staging::new(tasks.iter().map(Task::first_pass));
        tables.clear();
        let mut plans = Vec::with_capacity(tasks.len());
        for task in tasks {
            let jobs = task.plan.passes.iter().enumerate().map(|(index, pass)| {
                let reads_staged_lines = index == 0 && group[0].is_staged();
                (kernel_for(pass), job_for(pass, reads_staged_lines.then_some(&staging), tables))
            });
            plans.push(jobs.collect());
        }
        Self { staging, plans }
    }

    /// The jobs of the plan with this index, in order. The last writes these `rows` of each entry.
    pub(super) fn jobs(&self, plan: usize, at: Addresses, rows: Range<usize>) -> impl Iterator<Item = (Kernel, Job)> {
        let passes = &self.plans[plan];
        let (mut source, mut free) = (at.frames, at.between_passes);
        passes.iter().enumerate().map(move |(index, &(kernel, mut job))| {
            job.columns += at.tables;
            job.rows += at.tables;
            job.table += at.tables;
            job.remapping.points = at.map;
            (job.frames, job.frame_stride, job.chroma_offset) = (source.first, source.stride, source.chroma_offset);
            (job.input.pitch, job.input.chroma_pitch) = (source.pitch, source.chroma_pitch);
            let Some((_, next)) = passes.get(index + 1) else {
                let (first_row, end_row) = (rows.start as u32, rows.end as u32);
                return (kernel, Job { tensor: at.tensor, first_row, end_row, ..job });
            };
            let stride = job.entry_stride as usize;
            source = FrameAddresses::packed(free, stride, (job.output.width * next.input.pixel_bytes) as usize);
            free += (at.entries * aligned(stride)) as u64;
            (kernel, Job { tensor: source.first, first_row: 0, end_row: job.output.height, ..job })
        })
    }
}

fn kernel_for(pass: &Pass) -> Kernel {
    let source = match pass.source.decoding {
        Decoding::Packed => SourceKind::Packed,
        Decoding::Yuv { .. } if pass.source.is_planar_yuv() => SourceKind::PlanarYuv,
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

/// Adds the pass's tables to `tables`. With `staging`, they are for the staged lines and not for the frame's own.
fn job_for(pass: &Pass, mut staging: Option<&Staging>, tables: &mut Tables) -> Job {
    let source = &pass.source;
    let mut job = Job::new(pass);
    if let Filter::Remap(Remapping { map, rows, origin, .. }) = &pass.filter {
        // The taps of this pass lead into the map, and only the map's points into what was staged.
        [job.remapping.first_column, job.remapping.first_line] = match staging.take() {
            Some(staging) => [staging.first_column, rows.start - staging.position(rows.start)],
            None => *origin,
        };
        job.remapping.width = map.width as u32;
    }

    job.table = size_of_val(tables.as_slice()) as u64;
    tables.extend(pass.target.elements.table.as_flattened().as_chunks().0);

    // These are `RowTap` and `ColumnTap` of `kernels/job.cuh`.
    job.rows = size_of_val(tables.as_slice()) as u64;
    tables.extend(pass.rows.all.iter().map(|tap| {
        let lines = source.lines(tap.index);
        let [first, second, third] = lines.map(|line| staging.map_or(line, |staging| staging.position(line)));
        match source.mosaic_red() {
            Some([_, red_y]) => [first, u32::from(lines[1] % 2 == red_y), 0, tap.weight as u32],
            None => [first, second, third, tap.weight as u32],
        }
    }));

    job.columns = size_of_val(tables.as_slice()) as u64;
    let first_column = staging.map_or(0, |staging| staging.first_column);
    let taps = pass.columns.all.iter().map(|tap| [source.column(tap.index) - first_column, tap.weight as u32]);
    let mut taps: Vec<_> = taps.collect();
    if let Filter::Bilinear = pass.filter {
        // One load then fetches both taps: the left in the low halves, the right in the high ones.
        let (left, right) = taps.split_at(pass.columns.outputs());
        taps = left.iter().zip(right).map(|(left, right)| [0, 1].map(|n| left[n] | right[n] << 16)).collect();
    }
    taps.resize(taps.len().next_multiple_of(2), [0; 2]);
    tables.extend(taps.as_flattened().as_chunks().0);
    job
}
