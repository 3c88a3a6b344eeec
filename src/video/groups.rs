//! Follows the groups of pictures, each of which starts at a closed key frame.

use std::collections::VecDeque;

/// A camera often skips one frame, and hardly ever sends two key frames in a row.
const SHORTEST: i64 = 2;
/// So many groups are remembered.
const MEMORY: usize = 3;

#[derive(Default)]
pub(super) struct Groups {
    /// How many pictures after its key frame the last picture is shown. Unlike the headers' numbers, it never wraps.
    place: i64,
    /// The highest place before that one.
    furthest: i64,
    /// The lengths of the latest groups.
    lengths: VecDeque<i64>,
    has_had_key_frame: bool,
}

impl Groups {
    pub fn start_next(&mut self) {
        if self.lengths.len() == MEMORY {
            self.lengths.pop_front();
        }
        self.lengths.extend(self.has_had_key_frame.then_some(self.furthest.max(self.place) + 1));
        (self.place, self.furthest, self.has_had_key_frame) = (0, 0, true);
    }

    /// The next picture is shown so many after the last.
    pub fn advance(&mut self, pictures: i32) {
        self.furthest = self.furthest.max(self.place);
        self.place += i64::from(pictures);
        // A key frame was lost, or the encoder has changed its ways.
        if self.usual_length().is_some_and(|length| self.furthest >= length) {
            self.lengths.clear();
        }
    }

    pub fn place(&self) -> i64 {
        self.place
    }

    /// The least length of this group, should the last picture prove to belong to a later one.
    pub fn length_so_far(&self) -> i64 {
        (self.furthest + 1).max(SHORTEST)
    }

    /// There is none where the encoder also makes key frames at changes of scene. Nor do key frames in a row set one,
    /// since senders repeat them for new subscribers.
    pub fn usual_length(&self) -> Option<i64> {
        let first = *self.lengths.front().filter(|&&length| length >= SHORTEST)?;
        (self.lengths.len() > 1 && self.lengths.iter().all(|&length| length == first)).then_some(first)
    }
}
