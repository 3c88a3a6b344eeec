//! The rows that were made last, since neighbouring outputs share them when enlarging.

/// Holds any `N` neighbouring rows.
pub(super) struct RowCache<T, const N: usize>([(Option<u32>, Vec<T>); N]);

impl<T, const N: usize> Default for RowCache<T, N> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| (None, Vec::new())))
    }
}

impl<T, const N: usize> RowCache<T, N> {
    /// Forgets the rows and keeps the memory.
    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|(number, _)| *number = None);
    }

    /// Has `make` write row `y`, unless that is here.
    pub fn load(&mut self, y: u32, make: impl FnOnce(&mut Vec<T>)) {
        let (number, row) = &mut self.0[y as usize % N];
        if number.replace(y) != Some(y) {
            make(row);
        }
    }

    /// A row that has been loaded.
    pub fn get(&self, y: u32) -> &[T] {
        let (number, row) = &self.0[y as usize % N];
        assert_eq!(*number, Some(y), "only neighbouring rows are held at once");
        row
    }
}
