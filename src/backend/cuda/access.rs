//! Which of the host's memory a kernel reads where it lies.

use std::ffi::c_void;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUdevice_attribute, CUpointer_attribute};

use crate::backend::Task;
use crate::error::Result;
use crate::frame::{Location, Plane};
use crate::plan::{Filter, Pass, Taps};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HostAccess {
    /// The GPU has memory of its own. A kernel reads a page-locked frame across the bus only if it skips many lines.
    AcrossBus,
    /// It shares the host's memory, as Jetson Xavier and Orin do. It does not cache page-locked memory, so a kernel
    /// reads that only if it needs each byte once. Locking a frame would take five times as long as gathering it.
    PageLocked,
    /// It follows the host's page tables too, as Jetson Thor does.
    Everything,
}

impl HostAccess {
    pub(super) fn of(context: &CudaContext) -> Result<Self> {
        let has = |attribute| context.attribute(attribute).map(|value| value != 0);
        if !has(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? {
            return Ok(Self::AcrossBus);
        }
        let follows_page_tables = has(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)?
            && has(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)?;
        Ok(if follows_page_tables { Self::Everything } else { Self::PageLocked })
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

    /// The tasks, each with the location that its frame is to be read from: `Device` if a kernel reads it in place,
    /// `Pinned` if the copy engine takes it, and `Ordinary` if the CPU gathers it.
    pub fn locate_all<'a>(self, tasks: &[Task<'a>]) -> Vec<Task<'a>> {
        let mut located = Vec::with_capacity(tasks.len());
        for of_one_frame in tasks.chunk_by(|a, b| a.is_region() && a.region_of == b.region_of) {
            let mut lines = of_one_frame[0].lines;
            if !lines.planes_mut().all(|plane| self.locate(&of_one_frame[0], plane)) {
                lines = of_one_frame[0].lines;
                lines.first.location = Location::Ordinary;
            }
            located.extend(of_one_frame.iter().map(|task| Task { lines, ..*task }));
        }
        located
    }

    /// Whether the GPU can reach this plane. If the kernel is to read it in place, it gets its device address.
    fn locate(self, task: &Task, plane: &mut Plane) -> bool {
        let address = match plane.location {
            Location::Device(_) | Location::Jpeg(_) => return true,
            _ if self == Self::Everything && !plane.data.is_empty() => Some(plane.data.as_ptr().addr() as u64),
            Location::Pinned => mapped_address(plane.data),
            Location::Ordinary => None,
        };
        let Some(address) = address else { return false };
        if self.reads_in_place(task) {
            plane.location = Location::Device(address);
        }
        true
    }
}

/// A kernel's speed on the bus, over the copy engine's.
const KERNELS_SPEED: f64 = 7.0 / 8.0;

/// Whether the kernel reads each line once, along its length, and skips enough of them to beat the copy engine, which
/// takes a whole rectangle.
pub(super) fn skips_lines(task: &Task) -> bool {
    if !reads_along_lines(task) {
        return false;
    }
    let Pass { rows, source, .. } = task.first_pass();
    let lines_for_a_row = rows.per_output + if source.mosaic_red().is_some() { 2 } else { 0 };
    let (Some(first), Some(last)) = (rows.all().first(), rows.all().last()) else { return false };
    let lines_read = (rows.outputs() * lines_for_a_row) as f64;
    lines_read < f64::from(first.index.abs_diff(last.index)) * KERNELS_SPEED
}

/// Whether neighbouring threads read neighbouring pixels, each with a few taps.
fn reads_along_lines(task: &Task) -> bool {
    let pass = task.first_pass();
    matches!(pass.filter, Filter::Copy | Filter::Bilinear) && !pass.transposed && !task.is_region()
}

fn reads_each_byte_once(task: &Task) -> bool {
    let Pass { rows, columns, source, .. } = task.first_pass();
    let are_apart = |taps: &Taps| taps.outputs() == 0 || taps.all().len() <= taps.span().len();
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
        if status.result().is_ok() && answer != 0 { Some(answer) } else { None }
    };
    let address = ask(CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER, memory.as_ptr().addr() as u64)?;
    let start = ask(CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address)?;
    let length = ask(CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE, address)?;
    (start <= address && address + memory.len() as u64 <= start + length).then_some(address)
}
