//! Which of the host's memory a kernel reads where it lies.

use std::ffi::c_void;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUdevice_attribute, CUpointer_attribute};

use crate::backend::{Lines, Task};
use crate::error::Result;
use crate::frame::{Location, Plane};
use crate::plan::{Filter, Pass};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HostAccess {
    /// Everything is copied first. This is for kernels that must wait behind a caller's work.
    CopiedFirst,
    /// The GPU has memory of its own. Across the bus, a kernel reads only page-locked frames of which it skips many lines.
    AcrossBus,
    /// It shares the host's memory, as Jetson Orin does. Locking an ordinary frame would take five times as long as
    /// gathering it, so that is still gathered, and only its upload is saved.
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

    pub(super) fn shares_memory(self) -> bool {
        matches!(self, Self::PageLocked | Self::Everything)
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
            let is_in_place = self.shares_memory() || (self == Self::AcrossBus && skips_lines(task));
            Some(if is_in_place { Plane { location: Location::Device(address), ..plane } } else { plane })
        };
        lines.replaced(locate).unwrap_or(Lines { first: Plane::new(lines.first.data, lines.first.step), ..lines })
    }
}

/// A kernel's speed on the bus, over the copy engine's.
const KERNELS_SPEED: f64 = 7.0 / 8.0;

/// Whether the kernel reads each line once, along its length, and skips enough of them to beat the copy engine, which
/// takes a whole rectangle.
pub(super) fn skips_lines(task: &Task) -> bool {
    let pass @ Pass { rows, source, .. } = task.plan.reading_pass();
    let lines_for_a_row = rows.per_output + if source.mosaic_red().is_some() { 2 } else { 0 };
    let span = rows.all.first().zip(rows.all.last()).map_or(0, |(first, last)| first.index.abs_diff(last.index));
    let is_read_once = matches!(pass.filter, Filter::Copy | Filter::Bilinear) && task.cutting.is_none();
    let lines_read = (rows.outputs() * lines_for_a_row) as f64;
    is_read_once && !pass.transposed && lines_read < f64::from(span) * KERNELS_SPEED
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
