//! A plan as tables and launches. Nothing here calls CUDA, so the tests also run it on the host.

use std::ops::Range;

use super::job::{Job, ROWS_PER_BLOCK, WARP};
use super::kernel::{self, Kernel};
use super::staging::Staging;
use crate::backend::Lines;
use crate::frame::{Location, Plane};
use crate::plan::{Decoding, Filter, Pass, Plan};

/// CUDA's limit on a grid's height, in rows.
const ROWS_PER_LAUNCH: u32 = 65_535 * ROWS_PER_BLOCK;

/// Four pixels a thread, stored as vectors, reach the memory's bandwidth. A launch of fewer pixels than this is over
/// too soon for that, and does better with more threads.
pub(crate) const LARGE_LAUNCH: u64 = 1 << 19;

fn kernel_for(pass: &Pass) -> Kernel {
    let source = match pass.source.decoding {
        Decoding::Packed => kernel::Source::Packed,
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
    };
    Kernel { source, is_grayed: pass.gray.is_some(), filter, pixels_per_thread: 1 }
}

/// The variant that makes four pixels in a thread, if that is possible and worthwhile.
fn widened(kernel: Kernel, job: &Job, entries: u32, large_launch: u64) -> Kernel {
    // The size counts the content's rows. The rows to write would change once the padding is in place, and the
    // driver would then compile a second kernel in mid-stream.
    let is_large = u64::from(job.output.width) * u64::from(job.output.content_height * entries) >= large_launch;
    let is_aligned =
        job.output.width.is_multiple_of(4) && job.tensor.is_multiple_of(4 * u64::from(job.output.element_bytes));
    let wide = Kernel { pixels_per_thread: 4, ..kernel };
    if is_large && is_aligned && wide.exists() { wide } else { kernel }
}

pub(crate) struct Launch {
    pub kernel: Kernel,
    pub job: Job,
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
        let address = |plane: &Plane| if let Location::Device(address) = plane.location { address } else { 0 };
        let first = address(&lines.first);
        let (start, chroma) = lines.chroma.unwrap_or((0, lines.first));
        Self {
            first,
            stride: next.map_or(0, |next| address(&next.first).wrapping_sub(first)),
            pitch: lines.first.step as u32,
            chroma_offset: address(&chroma).wrapping_sub(first).wrapping_sub(u64::from(start) * chroma.step as u64),
            chroma_pitch: chroma.step as u32,
        }
    }
}

/// Where the memory is for some consecutive entries that share a plan.
pub(crate) struct Addresses {
    pub tables: u64,
    pub frames: FrameAddresses,
    pub between_passes: u64,
    pub tensor: u64,
    pub entries: usize,
}

pub(crate) struct Program {
    /// Each job holds its tables' offsets in place of their addresses.
    first: Option<(Kernel, Job)>,
    last: (Kernel, Job),
    /// Taps and values, to be copied to the device once.
    pub tables: Vec<[u32; 4]>,
}

impl Program {
    /// For frames as `staging` gathers them, or else for whole ones.
    pub fn new(plan: &Plan, mut staging: Option<&Staging>) -> Self {
        let mut tables = Vec::new();
        let first = plan.first.as_ref().map(|pass| prepare(pass, staging.take(), &mut tables));
        Self { first, last: prepare(&plan.last, staging, &mut tables), tables }
    }

    /// The launches that write these `rows` of each entry.
    pub fn launches(&self, at: &Addresses, rows: Range<usize>, large_launch: u64) -> impl Iterator<Item = Launch> {
        let locate = |mut job: Job, frames: FrameAddresses, tensor, rows: Range<usize>| {
            [job.columns, job.rows, job.table] = [job.columns, job.rows, job.table].map(|offset| at.tables + offset);
            (job.frames, job.frame_stride, job.chroma_offset) = (frames.first, frames.stride, frames.chroma_offset);
            (job.input.pitch, job.input.chroma_pitch) = (frames.pitch, frames.chroma_pitch);
            Job { tensor, first_row: rows.start as u32, end_row: rows.end as u32, ..job }
        };
        let (kernel, last) = self.last;
        let (first, last) = match self.first {
            None => (None, locate(last, at.frames, at.tensor, rows)),
            Some((first_kernel, first)) => {
                let pitch = first.output.width * last.input.pixel_bytes;
                let between = FrameAddresses::packed(at.between_passes, first.entry_stride as usize, pitch as usize);
                let first = locate(first, at.frames, at.between_passes, 0..first.output.height as usize);
                (Some((first_kernel, first)), locate(last, between, at.tensor, rows))
            }
        };
        let entries = at.entries as u32;
        first.into_iter().chain([(kernel, last)]).flat_map(move |(kernel, job)| {
            let kernel = widened(kernel, &job, entries, large_launch);
            (job.first_row..job.end_row).step_by(ROWS_PER_LAUNCH as usize).map(move |first_row| {
                let rows = (job.end_row - first_row).min(ROWS_PER_LAUNCH);
                let tiles = job.output.width.div_ceil(WARP * kernel.pixels_per_thread);
                Launch { kernel, job: Job { first_row, ..job }, grid: (tiles, rows.div_ceil(ROWS_PER_BLOCK), entries) }
            })
        })
    }
}

fn prepare(pass: &Pass, staging: Option<&Staging>, tables: &mut Vec<[u32; 4]>) -> (Kernel, Job) {
    let source = &pass.source;
    let mut job = Job::new(pass);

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
    if pass.filter == Filter::Bilinear {
        // One load then fetches both taps: the left in the low halves, the right in the high ones.
        let (left, right) = taps.split_at(pass.columns.outputs());
        taps = left.iter().zip(right).map(|(left, right)| [0, 1].map(|n| left[n] | right[n] << 16)).collect();
    }
    taps.resize(taps.len().next_multiple_of(2), [0; 2]);
    tables.extend(taps.as_flattened().as_chunks().0);
    (kernel_for(pass), job)
}
