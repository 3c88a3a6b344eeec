//! Programs and maps with their tables on the device.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::memory::DeviceBuffer;
use super::pinned::PinnedBuffers;
use super::program::{Program, Tables};
use super::sheet::Sheet;
use super::staging::Staging;
use crate::backend::{Derived, Task};
use crate::error::Result;
use crate::plan::{Map, Plan};

/// Boxes that come in ever new combinations cannot grow the list of sheets past this.
const MOST_SHEETS: usize = 256;

pub(super) struct LoadedProgram {
    pub staging: Staging,
    pub program: Program,
    pub tables: DeviceBuffer,
}

pub(super) struct LoadedSheet {
    pub sheet: Sheet,
    pub tables: DeviceBuffer,
}

pub(super) struct Loaded {
    stream: Arc<CudaStream>,
    for_staged_frames: Derived<Plan, LoadedProgram>,
    for_whole_frames: Derived<Plan, LoadedProgram>,
    /// The oldest first.
    sheets: Vec<LoadedSheet>,
    sheet_tables: Tables,
    maps: Derived<Map, DeviceBuffer>,
}

impl Loaded {
    pub fn new(stream: Arc<CudaStream>) -> Self {
        Self {
            stream,
            for_staged_frames: Derived::new(),
            for_whole_frames: Derived::new(),
            sheets: Vec::new(),
            sheet_tables: Tables::new(),
            maps: Derived::new(),
        }
    }

    pub fn program(&mut self, pinned: &mut PinnedBuffers, plan: &Arc<Plan>, is_staged: bool) -> Result<&LoadedProgram> {
        let programs = if is_staged { &mut self.for_staged_frames } else { &mut self.for_whole_frames };
        programs.get_or_make(plan, || {
            let (staging, mut tables) = (Staging::new([plan.reading_pass()]), Tables::new());
            let program = Program::new(plan, is_staged.then_some(&staging), &mut tables);
            Ok(LoadedProgram {
                staging,
                program,
                tables: DeviceBuffer::holding(&self.stream, pinned, bytemuck::cast_slice(&tables))?,
            })
        })
    }

    /// New boxes take over the device memory of old ones, so that they cost no allocation.
    pub fn sheet(&mut self, pinned: &mut PinnedBuffers, tasks: &[Task], is_staged: bool) -> Result<&LoadedSheet> {
        if let Some(known) = self.sheets.iter().position(|it| it.sheet.is_for(tasks, is_staged)) {
            return Ok(&self.sheets[known]);
        }
        let spent = self.sheets.iter().position(|it| it.sheet.is_spent());
        let replaced = spent.or((self.sheets.len() == MOST_SHEETS).then_some(0));
        let mut tables = replaced.map(|index| self.sheets.remove(index).tables).unwrap_or_default();
        let sheet = Sheet::new(tasks, is_staged, &mut self.sheet_tables);
        tables.overwrite(&self.stream, pinned, bytemuck::cast_slice(&self.sheet_tables))?;
        self.sheets.push(LoadedSheet { sheet, tables });
        Ok(&self.sheets[self.sheets.len() - 1])
    }

    /// The address of the map that these tasks share, or 0.
    pub fn map(&mut self, pinned: &mut PinnedBuffers, tasks: &[Task]) -> Result<u64> {
        let Some(map) = tasks.iter().find_map(|task| task.plan.map()) else { return Ok(0) };
        let load = || DeviceBuffer::holding(&self.stream, pinned, bytemuck::cast_slice(&map.squares));
        Ok(self.maps.get_or_make(map, load)?.address())
    }
}
