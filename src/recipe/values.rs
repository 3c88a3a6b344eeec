//! The elements that pixels and padding become. All of a recipe's plans share them.

use super::normalization::Normalization;
use super::pad_value::PadValue;

#[derive(Clone, PartialEq)]
pub(crate) struct Values {
    pub normalization: Normalization,
    /// Each channel's element of padding.
    pub padding: [u32; 3],
    /// Each channel's element for every 8-bit level.
    pub table: [[u32; 256]; 3],
    /// Whether each element is its level, so that the table is not needed.
    pub is_plain: bool,
}

impl Values {
    pub fn new(normalization: Normalization, PadValue(pad_value): PadValue) -> Self {
        let levels = |channel| std::array::from_fn(|level| normalization.element(channel, level as f32));
        Self {
            normalization,
            padding: [0, 1, 2].map(|channel| normalization.element(channel, pad_value[channel] as f32)),
            table: [0, 1, 2].map(levels),
            is_plain: normalization.is_identity(),
        }
    }

    /// The fourth channel's element.
    pub fn alpha(&self) -> u32 {
        self.table[0][255]
    }
}

/// Leaves out the table.
impl std::fmt::Debug for Values {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Values").field("normalization", &self.normalization).finish_non_exhaustive()
    }
}
