//! How many of two tensors' values differ, by how much and where.

use std::collections::BTreeMap;

use crate::frame::ColorOrder;
use crate::plan::Letterbox;
use crate::recipe::Layout;
use crate::tensor::{Tensor, TensorInfo};
use crate::tool::levels::{LevelScale, rounded};
use crate::tool::results::KeptTensor;

const MOST_ENTRIES_SHOWN: usize = 4;

/// Where a value lies in a tensor.
pub(super) struct Position {
    pub entry: usize,
    pub channel: usize,
    pub x: usize,
    pub y: usize,
}

impl Position {
    pub fn of(index: usize, info: &TensorInfo) -> Self {
        let [channels, height, width] = info.entry_shape();
        let (channel, pixel) = match info.layout {
            Layout::Nchw => (index / (height * width) % channels, index % (height * width)),
            Layout::Nhwc => (index % channels, index / channels % (height * width)),
        };
        Self { entry: index / (channels * height * width), channel, x: pixel % width, y: pixel / width }
    }

    fn is_in_content(&self, letterbox: &Letterbox) -> bool {
        let is_within =
            |at: usize, start: u32, length: u32| at >= start as usize && at - (start as usize) < length as usize;
        is_within(self.x, letterbox.pad_left, letterbox.content_width)
            && is_within(self.y, letterbox.pad_top, letterbox.content_height)
    }
}

/// One value that is not as expected.
pub(super) struct Deviation {
    pub position: Position,
    /// In the tensor's own units.
    size: f64,
    pub levels: f64,
}

/// The two must have one shape. Bits are compared, as the hash compares them.
pub(super) fn deviations(found: &Tensor, expected: &KeptTensor) -> impl Iterator<Item = Deviation> {
    let scales = LevelScale::of_channels(found.info());
    let pairs = found.floats().zip(expected.dtype.floats(&expected.data)).enumerate();
    pairs.filter(|(_, (now, then))| now.to_bits() != then.to_bits()).map(move |(index, (now, then))| {
        let position = Position::of(index, found.info());
        let size = (f64::from(now) - f64::from(then)).abs();
        Deviation { levels: size / scales[position.channel].step, position, size }
    })
}

/// All the deviations of one tensor.
#[derive(Default)]
pub(super) struct Statistics {
    values: usize,
    has_depth: bool,
    pub differing: usize,
    largest: f64,
    pub largest_levels: f64,
    total_levels: f64,
    areas_by_entry: BTreeMap<usize, Area>,
}

impl Statistics {
    pub fn of(found: &Tensor, expected: &KeptTensor) -> Self {
        let has_depth = found.info().layers().any(|(order, _)| order == ColorOrder::Depth);
        let mut statistics = Self { values: found.floats().len(), has_depth, ..Self::default() };
        for Deviation { position, size, levels } in deviations(found, expected) {
            statistics.differing += 1;
            statistics.largest = statistics.largest.max(size);
            statistics.largest_levels = statistics.largest_levels.max(levels);
            statistics.total_levels += levels;
            let area = statistics.areas_by_entry.entry(position.entry).or_insert_with(|| Area::at(&position));
            area.include(&position, &found.info().letterboxes[position.entry]);
        }
        statistics
    }

    pub fn sentences(&self) -> Vec<String> {
        let Self { values, differing, .. } = *self;
        let unit = if self.has_depth { "8-bit levels, or metres for depth," } else { "8-bit levels" };
        let mut sentences = vec![format!(
            "{differing} of {values} values differ ({}%), by up to {}. In {unit} that is up to {}, and {} on average",
            rounded(100.0 * differing as f64 / values as f64),
            rounded(self.largest),
            rounded(self.largest_levels),
            rounded(self.total_levels / differing as f64),
        )];
        let shown = self.areas_by_entry.iter().take(MOST_ENTRIES_SHOWN);
        sentences.extend(shown.map(|(entry, area)| format!("entry {entry}: {area}")));
        if self.areas_by_entry.len() > MOST_ENTRIES_SHOWN {
            sentences.push(format!("{} entries differ in all", self.areas_by_entry.len()));
        }
        sentences
    }
}

/// The rectangle around one entry's deviations, with its edges included.
struct Area {
    left: usize,
    right: usize,
    top: usize,
    bottom: usize,
    in_content: usize,
    in_padding: usize,
}

impl Area {
    fn at(&Position { x, y, .. }: &Position) -> Self {
        Self { left: x, right: x, top: y, bottom: y, in_content: 0, in_padding: 0 }
    }

    fn include(&mut self, position: &Position, letterbox: &Letterbox) {
        self.left = self.left.min(position.x);
        self.right = self.right.max(position.x);
        self.top = self.top.min(position.y);
        self.bottom = self.bottom.max(position.y);
        if position.is_in_content(letterbox) {
            self.in_content += 1;
        } else {
            self.in_padding += 1;
        }
    }
}

impl std::fmt::Display for Area {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { left, right, top, bottom, in_content, in_padding } = self;
        write!(f, "x {left} to {right}, y {top} to {bottom}, ")?;
        match (in_content, in_padding) {
            (_, 0) => write!(f, "all in the content"),
            (0, _) => write!(f, "all in the padding"),
            _ => write!(f, "{in_content} in the content and {in_padding} in the padding"),
        }
    }
}
