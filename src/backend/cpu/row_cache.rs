//! The source rows used last, since neighbouring outputs share them when enlarging.

/// For rows that are wanted in pairs.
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

    fn slot_of(&self, number: u32) -> Option<usize> {
        self.numbers.iter().position(|&held| held == Some(number))
    }

    /// The `wanted` rows, from the cache or from `make`.
    pub fn get(&mut self, wanted: [u32; 2], mut make: impl FnMut(u32, &mut Vec<T>)) -> [&[T]; 2] {
        let slots = [0, 1].map(|n| {
            self.recent = self.slot_of(wanted[n]).unwrap_or_else(|| {
                // The new row must not displace the other wanted one. If that is not here, the older row goes.
                let kept = self.slot_of(wanted[1 - n]).unwrap_or(self.recent);
                let free = 1 - kept;
                make(wanted[n], &mut self.rows[free]);
                self.numbers[free] = Some(wanted[n]);
                free
            });
            self.recent
        });
        slots.map(|slot| self.rows[slot].as_slice())
    }
}

/// For rows that are wanted one at a time. Any four neighbours fit, which is all that a cubic filter reads.
#[derive(Default)]
pub(super) struct RowRing<T>([(Option<u32>, Vec<T>); 4]);

impl<T> RowRing<T> {
    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|(number, _)| *number = None);
    }

    pub fn get(&mut self, wanted: u32, make: impl FnOnce(u32, &mut Vec<T>)) -> &[T] {
        let (number, row) = &mut self.0[wanted as usize % 4];
        if number.replace(wanted) != Some(wanted) {
            make(wanted, row);
        }
        row
    }
}
