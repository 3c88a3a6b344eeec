//! The two source rows used last, since neighbouring outputs share them when enlarging.

#[derive(Default)]
pub(super) struct RowCache<T> {
    numbers: [Option<u32>; 2],
    rows: [Vec<T>; 2],
    /// The slot used last.
    recent: usize,
}

impl<T> RowCache<T> {
    /// Forgets the rows and keeps the memory.
    pub fn clear(&mut self) {
        self.numbers = [None; 2];
    }

    /// The `wanted` rows, from the cache or from `make`.
    pub fn get(&mut self, wanted: [u32; 2], mut make: impl FnMut(u32, &mut Vec<T>)) -> [&[T]; 2] {
        let slots = wanted.map(|number| {
            let holding = |number| self.numbers.iter().position(|&held| held == Some(number));
            self.recent = holding(number).unwrap_or_else(|| {
                let slot = 1 - wanted.into_iter().find_map(holding).unwrap_or(self.recent);
                make(number, &mut self.rows[slot]);
                slot
            });
            self.numbers[self.recent] = Some(number);
            self.recent
        });
        slots.map(|slot| self.rows[slot].as_slice())
    }
}
