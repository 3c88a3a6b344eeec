//! The programs and maps whose tables are on the device.

use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, Weak};

use super::device::Device;
use super::memory::DeviceBuffer;
use super::pinned::PinnedBuffers;
use super::program::{Program, plans_of};
use super::tables::Tables;
use crate::backend::{Task, WeakCache};
use crate::error::Result;
use crate::frame::Location;
use crate::plan::{Map, Plan};

/// Regions that come in ever new combinations cannot grow the cache past this. The programs of single plans need no
/// limit, since the engine keeps only so many plans.
const MOST_COMBINATIONS: usize = 256;

pub(super) struct LoadedProgram {
    plans: Vec<Weak<Plan>>,
    location: Discriminant<Location>,
    pub program: Program,
    pub tables: DeviceBuffer,
}

impl LoadedProgram {
    fn is_for(&self, group: &[Task]) -> bool {
        let plans = plans_of(group).iter().map(|task| Arc::as_ptr(task.plan));
        !self.has_windows()
            && self.location == discriminant(&group[0].lines.first.location)
            && self.plans.iter().map(Weak::as_ptr).eq(plans)
    }

    /// Their plan does not tell windows apart, so such a program is used only once.
    fn has_windows(&self) -> bool {
        self.program.taps_job.is_some()
    }

    /// Whether it can never be used again, as when one of its plans is gone.
    fn is_stale(&self) -> bool {
        self.has_windows() || self.plans.iter().any(|plan| plan.strong_count() == 0)
    }
}

#[derive(Default)]
pub(super) struct DeviceCache {
    /// The oldest first.
    programs: Vec<LoadedProgram>,
    maps: WeakCache<Map, DeviceBuffer>,
    /// The host's copy of the latest tables, kept for its memory.
    host_tables: Tables,
}

impl DeviceCache {
    /// A new program takes over the device memory of an old one, so that new boxes cost no allocation.
    pub fn program(&mut self, device: &Device, pinned: &mut PinnedBuffers, group: &[Task]) -> Result<&LoadedProgram> {
        let programs = &mut self.programs;
        if let Some(known) = programs.iter().position(|loaded| loaded.is_for(group)) {
            return Ok(&programs[known]);
        }
        let combinations: Vec<_> = (0..programs.len()).filter(|&index| programs[index].plans.len() > 1).collect();
        let mut tables = match programs.iter().position(LoadedProgram::is_stale) {
            Some(stale) => programs.remove(stale).tables,
            None if combinations.len() >= MOST_COMBINATIONS => programs.remove(combinations[0]).tables,
            None => DeviceBuffer::default(),
        };
        let program = Program::new(group, &mut self.host_tables);
        let (bytes, offset) = self.host_tables.to_upload();
        pinned.upload(bytes, &mut tables, offset)?;
        if let Some(job) = &program.taps_job {
            // SAFETY: the buffer has room for all the tables, and is freed in the stream's order.
            unsafe { device.make_taps(job, tables.address()) }?;
        }
        let plans = plans_of(group).iter().map(|task| Arc::downgrade(task.plan)).collect();
        programs.push(LoadedProgram { plans, location: discriminant(&group[0].lines.first.location), program, tables });
        Ok(&programs[programs.len() - 1])
    }

    /// The address of the map that a group's tasks share, or 0.
    pub fn map(&mut self, pinned: &mut PinnedBuffers, group: &[Task]) -> Result<u64> {
        self.maps.prune();
        let Some(map) = group.iter().find_map(|task| task.plan.map()) else { return Ok(0) };
        let load = || {
            // A map never grows, so it gets no room to spare.
            let mut buffer = DeviceBuffer::default();
            buffer.reserve(&pinned.stream, size_of_val(map.points.as_slice()))?;
            pinned.upload(bytemuck::cast_slice(&map.points), &mut buffer, 0)?;
            Ok(buffer)
        };
        Ok(self.maps.get_or_make(map, load)?.address())
    }
}
