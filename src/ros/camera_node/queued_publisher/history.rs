//! The messages that the middleware keeps for subscribers that are behind.
//!
//! It bounds them only in number, and it keeps their memory. So the publisher is replaced when the size of an entry
//! changes a great deal, or tiles are turned on. That pauses the stream, so the number of boxes never does it.

use crate::base::limits;
use crate::pipeline::Room;

/// Messages smaller than this are not worth a pause in the stream.
const WORTH_FREEING: usize = 16 << 20;
/// So that sizes that take turns cause no replacement each time.
const SMALLER_IN_A_ROW: usize = 16;
/// A message with many entries may be larger than the middleware's buffers, and later ones must not displace it while
/// its missing parts are sent again.
const FRAMES_OF_ANY_SIZE: usize = 10;

#[derive(Clone, Copy)]
pub(in crate::ros::camera_node) enum MessagesPerFrame {
    /// So many messages, of a fixed number of entries.
    Fixed(usize),
    /// One message, of any number of entries.
    OneOfAnySize,
    /// Any number of messages.
    Any,
}

pub(super) struct HistoryDepth {
    /// Its items are frames.
    room: Room,
    per_frame: MessagesPerFrame,
    pub depth: usize,
    largest: usize,
    smaller_in_a_row: usize,
}

impl HistoryDepth {
    /// `bytes` is the size of a message with the usual number of entries.
    pub fn new(room: Room, per_frame: MessagesPerFrame, bytes: usize) -> Self {
        let whole_frame = |messages| Room { items: messages, bytes: limits::TENSOR_BYTES as usize }.for_items_of(bytes);
        let depth = match per_frame {
            MessagesPerFrame::Fixed(count) => {
                Room { items: room.items * count, ..room }.for_items_of(bytes).max(whole_frame(count))
            }
            MessagesPerFrame::OneOfAnySize => Room { items: FRAMES_OF_ANY_SIZE, ..room }.for_items_of(bytes),
            MessagesPerFrame::Any => whole_frame(limits::ENTRIES),
        };
        Self { room, per_frame, depth, largest: 0, smaller_in_a_row: 0 }
    }

    /// Whether a frame with so many messages of this size needs a new publisher. If so, `depth` is now that one's.
    pub fn needs_replacing(&mut self, messages: usize, bytes: usize) -> bool {
        if matches!(self.per_frame, MessagesPerFrame::Fixed(expected) if messages > expected) {
            self.per_frame = MessagesPerFrame::Any;
        }
        self.largest = self.largest.max(bytes);
        self.smaller_in_a_row = if bytes <= self.largest / 4 { self.smaller_in_a_row + 1 } else { 0 };
        let fitting = Self::new(self.room, self.per_frame, bytes);
        let has_grown = self.depth > fitting.depth * 3 / 2;
        let has_shrunk = self.smaller_in_a_row >= SMALLER_IN_A_ROW && self.largest >= WORTH_FREEING;
        let is_too_shallow = self.depth < messages.min(fitting.depth);
        let needs_replacing = has_grown || has_shrunk || is_too_shallow;
        if needs_replacing {
            *self = Self { largest: bytes, ..fitting };
        }
        needs_replacing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_that_are_turned_on_later_get_room_once() {
        let mut history = HistoryDepth::new(Room { items: 5, bytes: 128 << 20 }, MessagesPerFrame::Fixed(1), 5 << 20);
        assert_eq!(
            [1, 12, 32, 1].map(|messages| history.needs_replacing(messages, 5 << 20)),
            [false, true, false, false]
        );
        assert!(history.depth >= 32);
    }
}
