//! A plan as tables and launches. Nothing here calls CUDA, so the tests also run it on the host.

use std::ops::Range;

use super::job::{Job, ROWS_PER_BLOCK, WARP};
use super::staging::Staging;
use crate::plan::{Decoding, Filter, Pass, Plan};

/// CUDA's limit on a grid's height, in rows.
const ROWS_PER_LAUNCH: u32 = 65_535 * ROWS_PER_BLOCK;

/// One of the modules that the build script compiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    source: &'static str,
    grayed: bool,
    pub filter: &'static str,
    pub pixels_per_thread: u32,
}

impl Kernel {
    fn new(pass: &Pass) -> Self {
        let source = match pass.source.decoding {
            Decoding::Packed => "Packed",
            Decoding::Yuv { .. } => "Yuv",
            Decoding::Bayer { .. } => "Bayer",
            Decoding::Deep { .. } => "Deep",
            Decoding::DeepBayer { .. } => "DeepBayer",
        };
        let filter = match pass.filter {
            Filter::Copy => "Copy",
            Filter::Bilinear => "Bilinear",
            Filter::Convolve => "Convolve",
            Filter::Float { .. } => "Float",
        };
        Self { source, grayed: pass.gray.is_some(), filter, pixels_per_thread: 1 }
    }

    /// Four pixels a thread, stored as vectors, reach the memory's bandwidth. A small launch is over too soon for
    /// that, and does better with more threads. A wide filter's time goes into its taps, and four times
    /// their code would take the driver half a second to compile.
    fn variant_for(self, width: u32, rows: u32) -> Self {
        // Tests use small frames, and must reach both variants with every source, filter and type.
        let many = if cfg!(test) { 1 << 8 } else { 1 << 19 };
        let is_large = u64::from(width) * u64::from(rows) >= many;
        let takes_four = is_large && width.is_multiple_of(4) && self.filter != "Convolve";
        Self { pixels_per_thread: if takes_four { 4 } else { 1 }, ..self }
    }

    /// The source's type in C++.
    pub fn source(&self) -> String {
        if self.grayed { format!("Grayed<{}>", self.source) } else { self.source.into() }
    }
}

pub(crate) struct Launch {
    pub kernel: Kernel,
    pub job: Job,

    pub grid: (u32, u32, u32),
}

/// Where the memory is for some consecutive entries that share a plan.
pub(crate) struct Addresses {
    pub tables: u64,
    pub frames: u64,
    pub frame_stride: usize,
    pub pitch: usize,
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
    pub fn launches(&self, at: &Addresses, rows: Range<usize>) -> impl Iterator<Item = Launch> {
        let locate = |job: Job, frames, frame_stride, pitch, tensor, rows: Range<usize>| {
            let [columns, row_taps, table] = [job.columns, job.rows, job.table].map(|offset| at.tables + offset);
            let (first_row, end_row) = (rows.start as u32, rows.end as u32);
            let mut job =
                Job { frames, frame_stride, tensor, columns, rows: row_taps, table, first_row, end_row, ..job };
            job.input.pitch = pitch;
            job
        };
        let from_frames =
            |job, tensor, rows| locate(job, at.frames, at.frame_stride as u64, at.pitch as u32, tensor, rows);
        let (kernel, last) = self.last;
        let (first, last) = match self.first {
            None => (None, from_frames(last, at.tensor, rows)),
            Some((first_kernel, first)) => {
                let pitch = first.output.width * last.input.pixel_bytes;
                let all_rows = 0..first.output.height as usize;
                (
                    Some((first_kernel, from_frames(first, at.between_passes, all_rows))),
                    locate(last, at.between_passes, first.entry_stride, pitch, at.tensor, rows),
                )
            }
        };
        let entries = at.entries as u32;
        first.into_iter().chain([(kernel, last)]).flat_map(move |(kernel, job)| {
            // Not by the rows to write: they change once the padding is in place, and a second kernel would be compiled.
            let kernel = kernel.variant_for(job.output.width, job.output.content_height * entries);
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
        let second = source.mosaic_red().map_or(second, |[_, red_y]| (lines[1] % 2 == red_y).into());
        [first, second, third, tap.weight as u32]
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
    (Kernel::new(pass), job)
}
