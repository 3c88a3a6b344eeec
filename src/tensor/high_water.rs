//! The room that a stream of tensors needs, whose number of entries may change with every one.

use super::TensorInfo;

#[derive(Default)]
pub(crate) struct HighWater {
    entry_bytes: usize,
    most_entries: usize,
}

impl HighWater {
    /// The bytes of the largest tensor, since the entries last had another size. At least one entry is allowed for.
    pub fn after(&mut self, info: &TensorInfo) -> usize {
        if info.entry_bytes() != self.entry_bytes {
            *self = Self { entry_bytes: info.entry_bytes(), most_entries: 1 };
        }
        self.most_entries = self.most_entries.max(info.shape[0]);
        self.entry_bytes * self.most_entries
    }
}
