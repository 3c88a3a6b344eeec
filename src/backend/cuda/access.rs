//! Which of the host's memory a kernel reads where it lies.

use std::ffi::c_void;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUdevice_attribute, CUpointer_attribute};

use crate::backend::{Lines, Task};
use crate::error::Result;
use crate::frame::{Location, Plane};
use crate::plan::{Filter, Pass, Taps};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HostAccess {
    /// The GPU has memory of its own. Across the bus, a kernel reads only page-locked frames of which it skips many lines.
    AcrossBus,
    /// It shares the host's memory, as Jetson Xavier and Orin do. It does not cache page-locked memory, so a kernel reads
    /// that only if it needs each byte once. Locking an ordinary frame would take five times as long as gathering it.
    PageLocked,
    /// It follows the host's page tables too, as Jetson Thor does.
    Everything,
}

impl HostAccess {
    pub(super) fn of(context: &CudaContext) -> Result<Self> {
        let has = |attribute| context.attribute(attribute).map(|value| value != 0);
        Ok(if !has(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? {
            Self::AcrossBus
        } else if has(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)?
            && has(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)?
        {
            Self::Everything
        } else {
            Self::PageLocked
        })
    }

    /// Whether this task's kernel should read gathered lines where they lie, without an upload.
    pub(crate) fn reads_gathered_lines(self, task: &Task) -> bool {
        self != Self::AcrossBus && self.reads_in_place(task)
    }

    /// Whether this task's kernel should read a page-locked frame where it lies.
    pub(crate) fn reads_in_place(self, task: &Task) -> bool {
        match self {
            Self::AcrossBus => skips_lines(task),
            Self::PageLocked => reads_each_byte_once(task),
            Self::Everything => true,
        }
    }

    /// The tasks, with each frame in place as if on the device, page-locked indeed, or else ordinary.
    pub fn locate_all<'a>(self, tasks: &[Task<'a>]) -> Vec<Task<'a>> {
        let mut located = Vec::with_capacity(tasks.len());
        for of_one_frame in tasks.chunk_by(|a, b| a.cutting.is_some() && a.cutting == b.cutting) {
            let lines = self.locate(&of_one_frame[0]);
            located.extend(of_one_frame.iter().map(|task| Task { lines, ..*task }));
        }
        located
    }

    fn locate<'a>(self, task @ &Task { lines, .. }: &Task<'a>) -> Lines<'a> {
        let locate = |plane: Plane<'a>| {
            let address = match (plane.location, self) {
                (Location::Device(_), _) => return Some(plane),
                (_, Self::Everything) if plane.is_in_host_memory() => plane.data.as_ptr().addr() as u64,
                (Location::Pinned, _) => mapped_address(plane.data)?,
                (Location::Ordinary, _) => return None,
            };
            Some(if self.reads_in_place(task) { Plane { location: Location::Device(address), ..plane } } else { plane })
        };
        lines.replaced(locate).unwrap_or(Lines { first: Plane::new(lines.first.data, lines.first.step), ..lines })
    }
}

/// A kernel's speed on the bus, over the copy engine's.
const KERNELS_SPEED: f64 = 7.0 / 8.0;

/// Whether the kernel reads each line once, along its length, and skips enough of them to beat the copy engine, which
/// takes a whole rectangle.
pub(super) fn skips_lines(task: &Task) -> bool {
    let Pass { rows, source, .. } = task.plan.reading_pass();
    let lines_for_a_row = rows.per_output + if source.mosaic_red().is_some() { 2 } else { 0 };
    let span = rows.all.first().zip(rows.all.last()).map_or(0, |(first, last)| first.index.abs_diff(last.index));
    let lines_read = (rows.outputs() * lines_for_a_row) as f64;
    reads_along_lines(task) && lines_read < f64::from(span) * KERNELS_SPEED
}

/// Whether neighbouring threads read neighbouring pixels, each with a few taps.
fn reads_along_lines(task: &Task) -> bool {
    let pass = task.plan.reading_pass();
    matches!(pass.filter, Filter::Copy | Filter::Bilinear) && !pass.transposed && task.cutting.is_none()
}

fn reads_each_byte_once(task: &Task) -> bool {
    let Pass { rows, columns, source, .. } = task.plan.reading_pass();
    let are_apart = |taps: &Taps| taps.outputs() == 0 || taps.all.len() <= taps.span().len();
    reads_along_lines(task) && source.mosaic_red().is_none() && are_apart(rows) && are_apart(columns)
}

/// Where the current context has this memory, if all of it is page-locked.
pub(super) fn mapped_address(memory: &[u8]) -> Option<u64> {
    let ask = |attribute, address: u64| {
        let mut answer = 0_u64;
        // SAFETY: each attribute below is a pointer or a size, and the driver only looks the address up.
        let status = unsafe {
            sys::cuPointerGetAttributes(1, &mut { attribute }, &mut (&raw mut answer).cast::<c_void>(), address)
        };
        Some(answer).filter(|&answer| status.result().is_ok() && answer != 0)
    };
    let address = ask(CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER, memory.as_ptr().addr() as u64)?;
    let start = ask(CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address)?;
    let length = ask(CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE, address)?;
    (start <= address && address + memory.len() as u64 <= start + length).then_some(address)
}
