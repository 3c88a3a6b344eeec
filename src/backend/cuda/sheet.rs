//! The tiles or regions of one frame, as one upload and one launch for each kind of pass. Nothing here calls CUDA.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};

use super::job::Job;
use super::kernel::Kernel;
use super::program::{Addresses, Launch, Program, Tables, blocks, bytes_between_passes, in_parts, widened};
use super::staging::Staging;
use crate::backend::Task;
use crate::plan::Plan;

/// The programs of the entries that are cut from one frame.
pub(crate) struct Sheet {
    /// What any of them reads.
    pub staging: Staging,
    /// Whether they are for the gathered lines, and not for the frame's own layout.
    is_staged: bool,
    programs: Vec<(Weak<Plan>, Program)>,
}

/// The jobs that one kernel does, once the passes before theirs are done.
struct List {
    passes_left: usize,
    kernel: Kernel,
    jobs: Vec<Job>,
}

impl Sheet {
    /// Replaces `tables` with its own.
    pub fn new(tasks: &[Task], is_staged: bool, tables: &mut Tables) -> Self {
        let staging = Staging::new(tasks.iter().map(|task| task.plan.reading_pass()));
        let gathered = is_staged.then_some(&staging);
        tables.clear();
        let program = |task: &Task| (Arc::downgrade(task.plan), Program::new(task.plan, gathered, tables));
        Self { programs: tasks.iter().map(program).collect(), staging, is_staged }
    }

    pub fn is_for(&self, tasks: &[Task], is_staged: bool) -> bool {
        let plans = self.programs.iter().map(|(plan, _)| plan.as_ptr());
        self.is_staged == is_staged && plans.eq(tasks.iter().map(|task| Arc::as_ptr(task.plan)))
    }

    /// Whether it can never be used again.
    pub fn is_spent(&self) -> bool {
        self.programs.iter().any(|(plan, _)| plan.strong_count() == 0)
    }

    /// The jobs, which must be copied to the device, and the launches, whose arguments are offsets into that copy.
    pub fn launches(&self, tasks: &[Task], at: Addresses) -> (Vec<Job>, Vec<Launch<u64>>) {
        let (mut jobs, mut launches) = (Vec::new(), Vec::new());
        for list in self.lists(tasks, at) {
            // The choice ignores the boxes' sizes and number, or the driver would compile a kernel in mid-stream.
            let kernel = if list.passes_left == 0 { widened(list.kernel, &list.jobs, 1, 0) } else { list.kernel };
            let (width, height) = blocks(kernel, &list.jobs);
            let argument = size_of_val(jobs.as_slice()) as u64;
            launches.push(Launch { kernel, argument, grid: (width, height, list.jobs.len() as u32) });
            jobs.extend(list.jobs);
        }
        (jobs, launches)
    }

    fn lists(&self, tasks: &[Task], at: Addresses) -> Vec<List> {
        let (mut lists, mut at) = (Vec::<List>::new(), Addresses { entries: 1, ..at });
        for (task, (_, program)) in tasks.iter().zip(&self.programs) {
            let jobs = program.jobs(at, task.plan.rows_to_write(task.is_padded));
            for (passes_left, (kernel, job)) in (0..jobs.len()).rev().zip(jobs) {
                let kernel = Kernel { is_listed: true, ..kernel };
                match lists.iter_mut().find(|list| (list.passes_left, list.kernel) == (passes_left, kernel)) {
                    Some(list) => list.jobs.extend(in_parts(job)),
                    None => lists.push(List { passes_left, kernel, jobs: in_parts(job).collect() }),
                }
            }
            at.between_passes += bytes_between_passes(task.plan) as u64;
            at.tensor += task.plan.target().bytes() as u64;
        }
        lists.retain(|list| !list.jobs.is_empty());
        lists.sort_by_key(|list| Reverse(list.passes_left));
        lists
    }
}
