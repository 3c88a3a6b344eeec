//! Puts frames that were taken at the same time into batches.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::settings::{CameraOptions, OnMissing};

pub(super) enum Outcome<T> {
    /// A frame for each camera, or none for one that is padded.
    Batch(Vec<Option<T>>),
    /// A frame that is in no batch.
    Unmatched,
}

struct Waiting<T> {
    /// In nanoseconds.
    stamp: i64,
    arrived: Instant,
    frame: T,
}

struct Camera<T> {
    waiting: VecDeque<Waiting<T>>,
    /// The last three stamps, the newest first.
    recent: [Option<i64>; 3],
    /// Since when another camera's frame has waited for this one.
    awaited_since: Option<Instant>,
    is_stalled: bool,
}

impl<T> Camera<T> {
    fn new() -> Self {
        Self { waiting: VecDeque::new(), recent: [None; 3], awaited_since: None, is_stalled: false }
    }

    /// The shorter of the last two intervals, so that one lost frame does not double it.
    fn period(&self) -> Option<i64> {
        self.recent.windows(2).filter_map(|pair| Some(pair[0]? - pair[1]?)).min().filter(|&period| period > 0)
    }

    /// Whether a later frame is nearer to `stamp` than the first: one that is here, or one worth waiting for.
    fn has_better_match(&self, stamp: i64, may_wait: bool) -> bool {
        let Some(gap) = self.waiting.front().map(|first| stamp - first.stamp) else { return false };
        match self.waiting.get(1) {
            Some(next) => (next.stamp - stamp).abs() < gap,
            // Well over half a period, or jitter would make cameras that run in antiphase wait for ever.
            None => may_wait && self.period().is_some_and(|period| gap > period / 4 * 3),
        }
    }
}

pub(super) struct Matcher<T> {
    cameras: Vec<Camera<T>>,
    /// Frames of one camera that are kept however long they wait.
    queue_size: usize,
    /// By how much two stamps last missed each other, unless a batch has come since.
    pub mismatch: Option<Duration>,
}

impl<T> Matcher<T> {
    pub fn new(cameras: usize, queue_size: usize) -> Self {
        Self { cameras: (0..cameras).map(|_| Camera::new()).collect(), queue_size, mismatch: None }
    }

    pub fn stalled(&self) -> impl Iterator<Item = usize> {
        (0..self.cameras.len()).filter(|&index| self.cameras[index].is_stalled)
    }

    fn waiting(&self) -> usize {
        self.cameras.iter().map(|camera| camera.waiting.len()).sum()
    }

    /// Starts afresh, and returns how many frames were waiting.
    pub fn reset(&mut self) -> usize {
        std::mem::replace(self, Self::new(self.cameras.len(), self.queue_size)).waiting()
    }

    /// Adds a frame. Call [`next`](Self::next) until it gives nothing. Returns how many frames this one displaced.
    pub fn push(&mut self, index: usize, stamp: i64, frame: T, now: Instant) -> usize {
        let before = self.waiting();
        // Time has jumped back, as when a bag loops: what is nearer to the old time belongs to another pass.
        if let Some(last) = self.cameras[index].recent[0].filter(|&last| stamp < last) {
            self.cameras[index] = Camera::new();
            for camera in &mut self.cameras {
                camera.waiting.retain(|other| other.stamp.abs_diff(stamp) < other.stamp.abs_diff(last));
            }
        }
        let displaced = before - self.waiting();
        let camera = &mut self.cameras[index];
        camera.waiting.push_back(Waiting { stamp, arrived: now, frame });
        camera.recent = [Some(stamp), camera.recent[0], camera.recent[1]];
        (camera.awaited_since, camera.is_stalled) = (None, false);
        displaced
    }

    /// The next thing that can be decided by `now`.
    pub fn next(&mut self, options: &CameraOptions, now: Instant) -> Option<Outcome<T>> {
        if self.waiting() == 0 {
            return None;
        }
        let timeout = Duration::from_secs_f64(options.camera_timeout);
        for camera in &mut self.cameras {
            match camera.waiting.front() {
                None => camera.is_stalled |= now - *camera.awaited_since.get_or_insert(now) >= timeout,
                Some(first) if camera.waiting.len() > self.queue_size && now - first.arrived > timeout => {
                    return camera.waiting.pop_front().map(|_| Outcome::Unmatched);
                }
                Some(_) => {}
            }
        }
        if self.cameras.iter().any(|camera| camera.waiting.is_empty() && !camera.is_stalled) {
            return None;
        }

        let firsts =
            || self.cameras.iter().enumerate().filter_map(|(index, camera)| Some((index, camera.waiting.front()?)));
        let (oldest, first) = firsts().min_by_key(|(_, first)| first.stamp)?;
        let (_, newest) = firsts().max_by_key(|(_, first)| first.stamp)?;
        let spread = Duration::from_nanos((newest.stamp - first.stamp) as u64);
        let is_in_time = spread.as_secs_f64() <= options.sync_tolerance;
        self.mismatch = if is_in_time { self.mismatch } else { Some(spread) };
        // A better match is no use if the frame that it is for will have expired by then.
        let may_wait = now - newest.arrived < timeout / 2;
        let unusable = !is_in_time || (options.on_missing == OnMissing::Drop && self.stalled().next().is_some());
        let outdated = || self.cameras.iter().position(|camera| camera.has_better_match(newest.stamp, may_wait));
        if let Some(index) = unusable.then_some(oldest).or_else(outdated) {
            return self.cameras[index].waiting.pop_front().map(|_| Outcome::Unmatched);
        }
        self.mismatch = None;
        Some(Outcome::Batch(self.cameras.iter_mut().map(|camera| Some(camera.waiting.pop_front()?.frame)).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays `(camera, stamp, arrival)` in milliseconds to two cameras; a batch shows as its stamps, -1 for padding.
    fn play(on_missing: OnMissing, frames: impl IntoIterator<Item = (usize, i64, u64)>) -> Vec<[i64; 2]> {
        play_with(CameraOptions { on_missing, ..Default::default() }, frames)
    }

    fn play_with(options: CameraOptions, frames: impl IntoIterator<Item = (usize, i64, u64)>) -> Vec<[i64; 2]> {
        let (mut matcher, start) = (Matcher::new(2, 1), Instant::now());
        let (mut batches, mut unaccounted) = (Vec::new(), 0);
        for (camera, stamp, arrival) in frames {
            let now = start + Duration::from_millis(arrival);
            unaccounted = unaccounted + 1 - matcher.push(camera, stamp * 1_000_000, stamp, now);
            while let Some(outcome) = matcher.next(&options, now) {
                match outcome {
                    Outcome::Batch(batch) => {
                        unaccounted -= batch.iter().flatten().count();
                        batches.push([0, 1].map(|camera| batch[camera].unwrap_or(-1)));
                    }
                    Outcome::Unmatched => unaccounted -= 1,
                }
            }
        }
        assert_eq!(unaccounted, matcher.waiting());
        batches
    }

    /// Two seconds of two cameras, each given as its period, phase and delay.
    fn running(cameras: [(usize, i64, i64); 2]) -> Vec<(usize, i64, u64)> {
        let frames = |camera: usize| {
            let (period, phase, delay) = cameras[camera];
            (phase..2000).step_by(period).map(move |stamp| (camera, stamp, (stamp + delay) as u64))
        };
        let mut frames: Vec<_> = frames(0).chain(frames(1)).collect();
        frames.sort_by_key(|frame| frame.2);
        frames
    }

    #[test]
    fn free_running_cameras_are_matched_at_any_phase() {
        for phase in 0..33 {
            let batches = play(OnMissing::Drop, running([(33, 0, 0), (33, phase, 0)]));
            assert!(
                batches.len() >= 59 && batches[3..].iter().all(|[a, b]| (a - b).abs() <= 25),
                "{phase}: {batches:?}"
            );
        }
    }

    #[test]
    fn a_slow_or_late_camera_gets_the_nearest_frame() {
        let batches = play(OnMissing::Drop, running([(33, 0, 0), (100, 10, 120)]));
        assert!(batches.len() == 20 && batches.iter().all(|[a, b]| (a - b).abs() <= 17), "{batches:?}");
    }

    #[test]
    fn a_camera_that_is_many_frames_late_is_still_matched() {
        for delay in [180, 400] {
            let batches = play(OnMissing::Drop, running([(16, 0, 0), (16, 0, delay)]));
            assert!(batches.len() == 125 && batches.iter().all(|[a, b]| a == b), "{delay}: {batches:?}");
        }
    }

    #[test]
    fn a_wide_tolerance_matches_clocks_that_disagree() {
        let frames = || {
            running([(33, 0, 0), (33, 0, 1)])
                .into_iter()
                .map(|(camera, stamp, arrival)| (camera, stamp + 2000 * camera as i64, arrival))
        };
        assert!(play(OnMissing::Pad, frames()).is_empty());
        assert!(play_with(CameraOptions { sync_tolerance: 5.0, ..Default::default() }, frames()).len() > 50);
    }

    #[test]
    fn a_healthy_slower_camera_is_not_padded() {
        let batches = play(OnMissing::Pad, running([(33, 0, 0), (200, 5, 0)]));
        assert!(batches.len() == 10 && batches.iter().all(|[a, b]| (a - b).abs() <= 25), "{batches:?}");
    }

    #[test]
    fn triggered_cameras_stay_in_step_after_a_loss() {
        let frames =
            running([(33, 0, 0), (33, 0, 1)]).into_iter().filter(|&frame| !matches!(frame, (0, 330, _) | (1, 660, _)));
        let batches = play(OnMissing::Drop, frames);
        assert!(batches.len() == 59 && batches.iter().all(|[a, b]| a == b), "{batches:?}");
    }

    #[test]
    fn cameras_slower_than_the_timeout_are_not_stalled() {
        assert_eq!(play(OnMissing::Pad, running([(900, 0, 0), (900, 0, 5)])), [[0, 0], [900, 900], [1800, 1800]]);
    }

    #[test]
    fn a_stalled_camera_is_padded_or_stops_the_batches_and_is_never_repeated() {
        let frames =
            || running([(100, 0, 0), (100, 0, 1)]).into_iter().filter(|it| it.0 == 0 || !(200..1800).contains(&it.1));
        assert_eq!(play(OnMissing::Drop, frames()), [[0, 0], [100, 100], [1900, 1900]]);
        let padded = play(OnMissing::Pad, frames());
        assert!(padded[2..18].iter().all(|[_, second]| *second == -1) && padded.contains(&[1900, 1900]), "{padded:?}");
    }

    #[test]
    fn a_looping_bag_starts_afresh() {
        let frames = [(0, 5000, 0), (1, 5000, 1), (1, 5033, 2), (0, 0, 3), (1, 0, 4), (0, 33, 5), (1, 33, 6)];
        assert_eq!(play(OnMissing::Drop, frames), [[5000, 5000], [0, 0], [33, 33]]);
    }
}
