//! The messages that wait for a publisher's thread. A frame's messages are one unit: all are sent, or none.

use std::collections::VecDeque;

use crate::base::limits;
use crate::pipeline::Room;

struct FrameMessages<T> {
    messages: VecDeque<(T, usize)>,
    is_partly_sent: bool,
}

impl<T> FrameMessages<T> {
    fn bytes(&self) -> usize {
        self.messages.iter().map(|(_, bytes)| bytes).sum()
    }
}

pub(super) struct FrameQueue<T> {
    /// The oldest first. The last stays even when it is empty, since its frame may give more.
    frames: VecDeque<FrameMessages<T>>,
    /// Its items are frames.
    room: Room,
}

impl<T> FrameQueue<T> {
    pub fn new(room: Room) -> Self {
        Self { frames: VecDeque::new(), room }
    }

    pub fn len(&self) -> usize {
        self.frames.iter().map(|frame| frame.messages.len()).sum()
    }

    /// Returns how many messages there was no room for.
    pub fn push(&mut self, message: T, bytes: usize, starts_frame: bool) -> usize {
        if starts_frame || self.frames.is_empty() {
            self.frames.retain(|frame| !frame.messages.is_empty());
            self.frames.push_back(FrameMessages { messages: VecDeque::new(), is_partly_sent: false });
        }
        let newest = self.frames.back_mut().expect("one was just added if there was none");
        if !newest.messages.is_empty() && newest.bytes() + bytes > limits::TENSOR_BYTES as usize {
            return 1;
        }
        newest.messages.push_back((message, bytes));

        let mut dropped = 0;
        while self.frames.len() > self.room.items
            || self.frames.iter().map(FrameMessages::bytes).sum::<usize>() > self.room.bytes
        {
            // Neither a frame that is partly sent nor the newest is dropped.
            let oldest = usize::from(self.frames[0].is_partly_sent);
            if oldest + 1 >= self.frames.len() {
                break;
            }
            dropped += self.frames.remove(oldest).map_or(0, |frame| frame.messages.len());
        }
        dropped
    }

    /// The oldest message.
    pub fn pop(&mut self) -> Option<T> {
        let oldest = self.frames.front_mut()?;
        let (message, _) = oldest.messages.pop_front()?;
        oldest.is_partly_sent = true;
        if oldest.messages.is_empty() && self.frames.len() > 1 {
            self.frames.pop_front();
        }
        Some(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_sent_whole_or_dropped_whole() {
        let mut queue = FrameQueue::new(Room { items: 5, bytes: 2 });
        let push_frame =
            |queue: &mut FrameQueue<_>, frame| (0..3).map(|n| queue.push(frame + n, 1, n == 0)).sum::<usize>();
        assert_eq!(push_frame(&mut queue, 10), 0);
        assert_eq!(queue.pop(), Some(10));
        assert_eq!([push_frame(&mut queue, 20), push_frame(&mut queue, 30)], [0, 3]);
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| queue.pop())), [11, 12, 30, 31, 32]);
    }
}
