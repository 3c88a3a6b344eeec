//! A plan as tables and launches. Nothing here calls CUDA, so the tests also run it on the host.

use std::ops::Range;

use super::job::{Job, ROWS_PER_BLOCK, WARP};
use super::kernel::{self, Kernel};
use super::staging::Staging;
use crate::backend::Lines;
use crate::plan::{Decoding, Filter, Pass, Plan, Remapping};

/// CUDA's limit on a grid's height, in rows.
const ROWS_PER_LAUNCH: u32 = 65_535 * ROWS_PER_BLOCK;

/// Four pixels a thread, stored as vectors, reach the memory's bandwidth. A launch of fewer pixels than this is over
/// too soon for that, and does better with more threads.
pub(crate) const LARGE_LAUNCH: u64 = 1 << 19;

fn kernel_for(pass: &Pass) -> Kernel {
    let source = match pass.source.decoding {
        Decoding::Packed => kernel::Source::Packed,
        Decoding::Yuv { .. } if pass.source.is_planar_yuv() => kernel::Source::PlanarYuv,
        Decoding::Yuv { .. } => kernel::Source::Yuv,
        Decoding::Bayer { .. } => kernel::Source::Bayer,
        Decoding::Deep { .. } => kernel::Source::Deep,
        Decoding::DeepBayer { .. } => kernel::Source::DeepBayer,
    };
    let filter = match pass.filter {
        Filter::Copy => kernel::Filter::Copy,
        Filter::Bilinear => kernel::Filter::Bilinear,
        Filter::Convolve => kernel::Filter::Convolve,
        Filter::Float { .. } => kernel::Filter::Float,
        Filter::Remap(_) if pass.source.is_deep() => kernel::Filter::FloatRemap,
        Filter::Remap(_) => kernel::Filter::Remap,
    };
    Kernel { source, is_grayed: pass.gray.is_some(), filter, pixels_per_thread: 1, is_listed: false }
}

/// The variant that makes four pixels in a thread, if that is possible and worthwhile for so many entries of each job.
pub(super) fn widened(kernel: Kernel, jobs: &[Job], entries: u32, large_launch: u64) -> Kernel {
    // The size counts the content's rows. The rows to write would change once the padding is in place, and the
    // driver would then compile a second kernel in mid-stream.
    let pixels = |job: &Job| u64::from(job.output.width) * u64::from(job.output.content_height * entries);
    let is_aligned = |job: &Job| {
        job.output.width.is_multiple_of(4) && job.tensor.is_multiple_of(4 * u64::from(job.output.element_bytes))
    };
    let is_large = jobs.iter().map(pixels).sum::<u64>() >= large_launch;
    let wide = Kernel { pixels_per_thread: 4, ..kernel };
    if is_large && jobs.iter().all(is_aligned) && wide.exists() { wide } else { kernel }
}

/// A job in as many parts as a grid's height needs.
pub(super) fn in_parts(job: Job) -> impl Iterator<Item = Job> {
    let part = move |first_row: u32| Job { first_row, end_row: job.end_row.min(first_row + ROWS_PER_LAUNCH), ..job };
    (job.first_row..job.end_row).step_by(ROWS_PER_LAUNCH as usize).map(part)
}

/// The width and height, in blocks, of a grid that covers each of these jobs.
pub(super) fn blocks(kernel: Kernel, jobs: &[Job]) -> (u32, u32) {
    let most = |extent: fn(&Job) -> u32| jobs.iter().map(extent).max().unwrap_or(0);
    let (width, rows) = (most(|job| job.output.width), most(|job| job.end_row - job.first_row));
    (width.div_ceil(WARP * kernel.pixels_per_thread), rows.div_ceil(ROWS_PER_BLOCK))
}

pub(crate) struct Launch<Argument> {
    pub kernel: Kernel,
    /// A job, or the address of a list of them.
    pub argument: Argument,
    pub grid: (u32, u32, u32),
}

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
        let first = lines.first.address_on_gpu();
        let (start, chroma) = lines.chroma.unwrap_or((0, lines.first));
        Self {
            first,
            stride: next.map_or(0, |next| next.first.address_on_gpu().wrapping_sub(first)),
            pitch: lines.first.step as u32,
            chroma_offset: chroma
                .address_on_gpu()
                .wrapping_sub(first)
                .wrapping_sub(u64::from(start) * chroma.step as u64),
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

/// A job for each pass, which holds its tables' offsets in place of their addresses.
pub(crate) struct Program(Vec<(Kernel, Job)>);

impl Program {
    /// For frames as `staging` gathers them, or else for whole ones. It adds its tables to `tables`.
    pub fn new(plan: &Plan, mut staging: Option<&Staging>, tables: &mut Tables) -> Self {
        Self(plan.passes.iter().map(|pass| (kernel_for(pass), prepare(pass, staging.take(), tables))).collect())
    }

    /// The jobs that write these `rows` of each entry, in order.
    pub(super) fn jobs(&self, at: Addresses, rows: Range<usize>) -> impl ExactSizeIterator<Item = (Kernel, Job)> {
        let (mut frames, mut free) = (at.frames, at.between_passes);
        self.0.iter().enumerate().map(move |(index, &(kernel, mut job))| {
            [job.columns, job.rows, job.table] = [job.columns, job.rows, job.table].map(|offset| at.tables + offset);
            (job.frames, job.frame_stride, job.chroma_offset) = (frames.first, frames.stride, frames.chroma_offset);
            (job.input.pitch, job.input.chroma_pitch) = (frames.pitch, frames.chroma_pitch);
            job.remapping.squares = at.map;
            let Some((_, next)) = self.0.get(index + 1) else {
                return (
                    kernel,
                    Job { tensor: at.tensor, first_row: rows.start as u32, end_row: rows.end as u32, ..job },
                );
            };
            let (stride, pitch) = (job.entry_stride as usize, job.output.width * next.input.pixel_bytes);
            frames = FrameAddresses::packed(free, stride, pitch as usize);
            free += (at.entries * aligned(stride)) as u64;
            (kernel, Job { tensor: frames.first, first_row: 0, end_row: job.output.height, ..job })
        })
    }

    /// The launches that write these `rows` of each entry.
    pub fn launches(&self, at: Addresses, rows: Range<usize>, large_launch: u64) -> impl Iterator<Item = Launch<Job>> {
        let entries = at.entries as u32;
        self.jobs(at, rows).flat_map(move |(kernel, job)| {
            let kernel = widened(kernel, &[job], entries, large_launch);
            in_parts(job).map(move |part| {
                let (width, height) = blocks(kernel, &[part]);
                Launch { kernel, argument: part, grid: (width, height, entries) }
            })
        })
    }
}

fn prepare(pass: &Pass, mut staging: Option<&Staging>, tables: &mut Tables) -> Job {
    let source = &pass.source;
    let mut job = Job::new(pass);
    if let Filter::Remap(Remapping { map, rows, origin, .. }) = &pass.filter {
        // The taps of this pass lead into the map, and only the map's squares into what was staged.
        let staged = staging.take().map(|it| [it.first_column, rows.start - it.position(rows.start)]);
        [job.remapping.first_column, job.remapping.first_line] = staged.unwrap_or(*origin);
        job.remapping.width = map.width as u32;
    }

    job.table = size_of_val(tables.as_slice()) as u64;
    tables.extend(pass.target.elements.table.as_flattened().as_chunks().0);

    job.rows = size_of_val(tables.as_slice()) as u64;
    tables.extend(pass.rows.all.iter().map(|tap| {
        let lines = source.lines(tap.index);
        let [first, second, third] = lines.map(|line| staging.map_or(line, |staging| staging.position(line)));
        match source.mosaic_red() {
            Some([_, red_y]) => {
                let is_red_row = lines[1] % 2 == red_y;
                [first, is_red_row.into(), 0, tap.weight as u32]
            }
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
