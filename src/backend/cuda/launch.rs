//! Which kernel runs a program's jobs, and on what grid. Nothing here calls CUDA.

use std::collections::BTreeMap;

use super::job::{Job, ROWS_PER_BLOCK, WARP};
use super::kernel::Kernel;
use super::program::{Addresses, Program, bytes_between_passes};
use crate::backend::Task;

/// CUDA's limit on a grid's height, in rows.
const ROWS_PER_LAUNCH: u32 = 65_535 * ROWS_PER_BLOCK;

/// Four pixels a thread, stored as vectors, reach the memory's bandwidth. A launch of fewer pixels than this is over
/// too soon for that, and does better with more threads.
pub(super) const LARGE_LAUNCH: u64 = 1 << 19;

pub(crate) struct Launch {
    pub kernel: Kernel,
    pub argument: Argument,
    pub grid: (u32, u32, u32),
}

#[expect(clippy::large_enum_variant, reason = "a call has few launches, and a box would cost each an allocation")]
pub(crate) enum Argument {
    /// The grid's depth counts this job's entries.
    Job(Job),
    /// The grid's depth counts jobs in the list on the device, from this index on.
    Listed { first: usize },
}

/// The launches for whole frames that are all like this task's.
pub(crate) fn for_frames(program: &Program, task: &Task, at: Addresses, large_launch: u64) -> Vec<Launch> {
    let entries = at.entries as u32;
    let mut launches = Vec::with_capacity(task.plan.passes.len());
    program.jobs(0, task, &at, |mut kernel, job| {
        // This counts the content's rows. The rows to write would change once the padding is in place, and the
        // driver would then compile a second kernel in mid-stream.
        if u64::from(job.output.width) * u64::from(job.output.content_height * entries) >= large_launch {
            kernel = widened(kernel, &[*job]);
        }
        for (first_row, end_row) in rows_for_grids(job) {
            let part = Job { first_row, end_row, ..*job };
            launches.push(Launch { kernel, argument: Argument::Job(part), grid: grid(kernel, &[part], entries) });
        }
    });
    launches
}

/// For the regions of one frame: the jobs, which must be copied to the device, and a launch for each kind of pass.
pub(crate) fn for_regions(program: &Program, group: &[Task], at: Addresses) -> (Vec<Job>, Vec<Launch>) {
    let origin = at.tensor.wrapping_sub(group[0].position.start as u64);
    let mut at = Addresses { entries: 1, ..at };
    // The jobs that one kernel does, by the number of passes after theirs.
    let mut lists = BTreeMap::<(usize, Kernel), Vec<Job>>::new();
    for (index, task) in group.iter().enumerate() {
        let mut passes_left = task.plan.passes.len();
        at.tensor = origin.wrapping_add(task.position.start as u64);
        program.jobs(index, task, &at, |kernel, job| {
            passes_left -= 1;
            let key = (passes_left, Kernel { is_listed: true, ..kernel });
            for (first_row, end_row) in rows_for_grids(job) {
                let list = lists.entry(key).or_insert_with(|| Vec::with_capacity(group.len() - index));
                list.push(Job { first_row, end_row, ..*job });
            }
        });
        at.between_passes += bytes_between_passes(task.plan) as u64;
    }

    let (mut all_jobs, mut launches) = (Vec::new(), Vec::new());
    for ((passes_left, kernel), jobs) in lists.into_iter().rev() {
        // The choice ignores the boxes' sizes and number, or the driver would compile a kernel in mid-stream.
        let kernel = if passes_left == 0 { widened(kernel, &jobs) } else { kernel };
        let argument = Argument::Listed { first: all_jobs.len() };
        launches.push(Launch { kernel, argument, grid: grid(kernel, &jobs, jobs.len() as u32) });
        if all_jobs.is_empty() { all_jobs = jobs } else { all_jobs.extend(jobs) }
    }
    (all_jobs, launches)
}

/// The variant that makes four pixels in a thread, if there is one and the jobs' rows are aligned for it.
fn widened(kernel: Kernel, jobs: &[Job]) -> Kernel {
    let is_aligned = |job: &Job| {
        job.output.width.is_multiple_of(4) && job.tensor.is_multiple_of(4 * u64::from(job.output.element_bytes))
    };
    let wide = Kernel { pixels_per_thread: 4, ..kernel };
    if jobs.iter().all(is_aligned) && wide.exists() { wide } else { kernel }
}

/// The first and the end row of as many parts of a job as a grid's height needs.
fn rows_for_grids(&Job { first_row, end_row, .. }: &Job) -> impl Iterator<Item = (u32, u32)> {
    (first_row..end_row)
        .step_by(ROWS_PER_LAUNCH as usize)
        .map(move |first| (first, end_row.min(first + ROWS_PER_LAUNCH)))
}

/// A grid that covers each of these jobs.
fn grid(kernel: Kernel, jobs: &[Job], depth: u32) -> (u32, u32, u32) {
    let width = jobs.iter().map(|job| job.output.width).max().unwrap_or(0);
    let rows = jobs.iter().map(|job| job.end_row - job.first_row).max().unwrap_or(0);
    (width.div_ceil(WARP * kernel.pixels_per_thread), rows.div_ceil(ROWS_PER_BLOCK), depth)
}
