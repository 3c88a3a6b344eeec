//! A batch whose cameras a player has named. A replay does not keep the recording's times, which the matcher goes by.

use super::{FrameSet, Nanos, SECOND};

/// A player that has died must not keep the cameras from the matcher.
const VALID_FOR: Nanos = 5 * SECOND;

pub(super) struct AnnouncedBatch<T> {
    is_awaited: Vec<bool>,
    frames: Vec<Option<T>>,
    bytes: usize,
    expires: Nanos,
}

impl<T> AnnouncedBatch<T> {
    /// `cameras` says of each camera whether the batch has a frame of it.
    pub fn new(cameras: &[bool], now: Nanos) -> Self {
        let frames = cameras.iter().map(|_| None).collect();
        Self { is_awaited: cameras.into(), frames, bytes: 0, expires: now + VALID_FOR }
    }

    pub fn awaits(&self, camera: usize, now: Nanos) -> bool {
        now < self.expires && self.is_awaited.get(camera) == Some(&true)
    }

    pub fn waiting(&self) -> usize {
        self.frames.iter().flatten().count()
    }

    /// Adds an awaited frame. If that was the last, it returns the batch and its size in bytes.
    pub fn push(&mut self, camera: usize, frame: T, bytes: usize) -> Option<(FrameSet<T>, usize)> {
        self.is_awaited[camera] = false;
        self.frames[camera] = Some(frame);
        self.bytes += bytes;
        if self.is_awaited.contains(&true) {
            return None;
        }
        Some((FrameSet { is_announced: true, ..FrameSet::of_frames(self.frames.drain(..).enumerate()) }, self.bytes))
    }
}
