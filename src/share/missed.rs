//! Counts the tensors that were sent to a reader, and that it did not get.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Several readers may share a frame's tensors in any order, so a frame is judged only after this long without a borrow.
const QUIET: Duration = Duration::from_secs(1);
/// A frame is also judged once there are so many newer ones.
const MOST_FRAMES: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum TensorState {
    Unread,
    Borrowed,
    Expired,
}

/// A frame that gave several tensors.
struct SplitFrame {
    first_sequence: u64,
    tensors: Vec<TensorState>,
    last_activity: Instant,
}

impl SplitFrame {
    /// A reader with a short queue loses a frame's tensors to the later ones.
    fn passed_over(&self) -> u64 {
        let last_borrowed = self.tensors.iter().rposition(|&state| state == TensorState::Borrowed).unwrap_or(0);
        self.tensors[..last_borrowed].iter().filter(|&&state| state == TensorState::Unread).count() as u64
    }
}

#[derive(Default)]
pub(super) struct MissedTensors {
    frames: VecDeque<SplitFrame>,
    count: u64,
}

impl MissedTensors {
    pub fn begin_frame(&mut self, first_sequence: u64, tensors: usize) {
        if tensors > 1 {
            let tensors = vec![TensorState::Unread; tensors];
            self.frames.push_back(SplitFrame { first_sequence, tensors, last_activity: Instant::now() });
        }
        if self.frames.len() > MOST_FRAMES {
            self.count += self.frames.pop_front().map_or(0, |frame| frame.passed_over());
        }
    }

    fn state_of(&mut self, sequence: u64) -> Option<&mut TensorState> {
        let frame = self.frames.iter_mut().rfind(|frame| frame.first_sequence <= sequence)?;
        let state = frame.tensors.get_mut((sequence - frame.first_sequence) as usize)?;
        frame.last_activity = Instant::now();
        Some(state)
    }

    pub fn note_borrowed(&mut self, sequence: u64) {
        if let Some(state) = self.state_of(sequence) {
            *state = TensorState::Borrowed;
        }
    }

    pub fn note_expired(&mut self, sequence: u64) {
        if let Some(state @ TensorState::Unread) = self.state_of(sequence) {
            *state = TensorState::Expired;
        }
        self.count += 1;
    }

    /// How many have been missed since the last call.
    pub fn take(&mut self, now: Instant) -> u64 {
        let is_quiet = |frame: &SplitFrame| now - frame.last_activity >= QUIET;
        let passed_over: u64 = self.frames.iter().filter(|it| is_quiet(it)).map(SplitFrame::passed_over).sum();
        self.frames.retain(|frame| !is_quiet(frame));
        std::mem::take(&mut self.count) + passed_over
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missed(borrowed: &[u64], expired: &[u64]) -> u64 {
        let mut counter = MissedTensors::default();
        counter.begin_frame(1, 4);
        counter.begin_frame(5, 1);
        expired.iter().for_each(|&sequence| counter.note_expired(sequence));
        borrowed.iter().for_each(|&sequence| counter.note_borrowed(sequence));
        counter.take(Instant::now() + QUIET)
    }

    #[test]
    fn a_tensor_is_missed_once_if_it_expired_or_a_later_one_of_its_frame_was_borrowed() {
        assert_eq!([missed(&[], &[]), missed(&[4, 2, 3, 1], &[]), missed(&[5], &[])], [0; 3]);
        assert_eq!([missed(&[1, 4], &[]), missed(&[1, 4], &[2]), missed(&[], &[1, 5])], [2; 3]);
    }
}
