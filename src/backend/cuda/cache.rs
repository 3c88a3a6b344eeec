//! The programs and maps whose tables are on the device.

use std::sync::{Arc, Weak};

use super::memory::DeviceBuffer;
use super::pinned::PinnedBuffers;
use super::program::{Program, Tables};
use crate::backend::{Task, WeakCache};
use crate::error::Result;
use crate::plan::{Map, Plan};

/// Boxes that come in ever new combinations cannot grow the cache past this.
const MOST_REGION_BATCHES: usize = 256;

pub(super) struct LoadedProgram {
    pub program: Program,
    pub tables: DeviceBuffer,
}

/// The program for the tiles or regions of one frame, which have a plan each.
struct RegionBatch {
    plans: Vec<Weak<Plan>>,
    is_staged: bool,
    loaded: LoadedProgram,
}

impl RegionBatch {
    fn is_for(&self, group: &[Task]) -> bool {
        let plans = group.iter().map(|task| Arc::as_ptr(task.plan));
        self.is_staged == group[0].is_staged() && self.plans.iter().map(Weak::as_ptr).eq(plans)
    }

    /// Whether one of its plans is gone, so that it can never be used again.
    fn is_stale(&self) -> bool {
        self.plans.iter().any(|plan| plan.strong_count() == 0)
    }
}

#[derive(Default)]
pub(super) struct DeviceCache {
    for_staged_frames: WeakCache<Plan, LoadedProgram>,
    for_whole_frames: WeakCache<Plan, LoadedProgram>,
    /// The oldest first.
    for_regions: Vec<RegionBatch>,
    maps: WeakCache<Map, DeviceBuffer>,
    /// The host's copy of the latest regions' tables, kept for its memory.
    region_tables: Tables,
}

impl DeviceCache {
    pub fn program(&mut self, pinned: &mut PinnedBuffers, group: &[Task]) -> Result<&LoadedProgram> {
        if group[0].is_region() {
            return self.program_for_regions(pinned, group);
        }
        let programs = if group[0].is_staged() { &mut self.for_staged_frames } else { &mut self.for_whole_frames };
        programs.get_or_make(group[0].plan, || {
            let mut tables = Tables::new();
            let program = Program::new(group, &mut tables);
            Ok(LoadedProgram { program, tables: pinned.upload_to_new_buffer(bytemuck::cast_slice(&tables))? })
        })
    }

    /// New boxes take over the device memory of old ones, so that they cost no allocation.
    fn program_for_regions(&mut self, pinned: &mut PinnedBuffers, group: &[Task]) -> Result<&LoadedProgram> {
        let batches = &mut self.for_regions;
        if let Some(known) = batches.iter().position(|batch| batch.is_for(group)) {
            return Ok(&batches[known].loaded);
        }
        let mut tables = match batches.iter().position(RegionBatch::is_stale) {
            Some(stale) => batches.remove(stale).loaded.tables,
            None if batches.len() == MOST_REGION_BATCHES => batches.remove(0).loaded.tables,
            None => DeviceBuffer::default(),
        };
        let program = Program::new(group, &mut self.region_tables);
        pinned.upload(bytemuck::cast_slice(&self.region_tables), &mut tables)?;
        let plans = group.iter().map(|task| Arc::downgrade(task.plan)).collect();
        batches.push(RegionBatch { plans, is_staged: group[0].is_staged(), loaded: LoadedProgram { program, tables } });
        Ok(&batches[batches.len() - 1].loaded)
    }

    /// The address of the map that a group's tasks share, or 0.
    pub fn map(&mut self, pinned: &mut PinnedBuffers, group: &[Task]) -> Result<u64> {
        let Some(map) = group.iter().find_map(|task| task.plan.map()) else { return Ok(0) };
        let load = || pinned.upload_to_new_buffer(bytemuck::cast_slice(&map.points));
        Ok(self.maps.get_or_make(map, load)?.address())
    }
}
