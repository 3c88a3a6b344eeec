//! The rows that were made last, since neighbouring outputs share them.

use super::row::Planes;

#[derive(Default)]
pub(super) struct RowCache {
    slots: Vec<(Option<u32>, Planes)>,
    /// A row's slot is its number with this mask.
    mask: usize,
}

impl RowCache {
    /// Forgets the rows and keeps the memory. From now on it holds any so many neighbouring rows.
    pub fn reset(&mut self, rows: usize) {
        let slots = rows.next_power_of_two();
        self.slots.resize_with(self.slots.len().max(slots), Default::default);
        self.slots[..slots].iter_mut().for_each(|(number, _)| *number = None);
        self.mask = slots - 1;
    }

    /// Has `make` write row `y`, unless that is here.
    pub fn load(&mut self, y: u32, make: impl FnOnce(&mut Planes)) {
        let (number, row) = &mut self.slots[y as usize & self.mask];
        if number.replace(y) != Some(y) {
            make(row);
        }
    }

    /// A row that has been loaded.
    pub fn get(&self, y: u32) -> &Planes {
        let (number, row) = &self.slots[y as usize & self.mask];
        assert_eq!(*number, Some(y), "only neighbouring rows are held at once");
        row
    }
}
