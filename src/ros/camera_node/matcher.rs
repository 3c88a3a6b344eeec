//! Puts frames that were taken at the same time into batches.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::settings::{CameraOptions, OnMissing};

/// Frames of one camera that wait for the others', whose messages may be several periods later.
const LEAST_WAITING: usize = 8;

pub(super) enum Outcome<T> {
    /// A frame for each camera, or none for one that is padded.
    Batch(Vec<Option<T>>),
    /// A frame that is in no batch.
    Unmatched,
}

struct Camera<T> {
    /// Stamps in nanoseconds, with their frames.
    waiting: VecDeque<(i64, T)>,
    /// The last three stamps, the newest first.
    recent: [Option<i64>; 3],
    /// Since when another camera's frame has waited for this one.
    awaited_since: Option<Instant>,
    is_stalled: bool,
}

impl<T> Camera<T> {
    /// The shorter of the last two intervals, so that one lost frame does not double it.
    fn period(&self) -> Option<i64> {
        self.recent.windows(2).filter_map(|pair| Some(pair[0]? - pair[1]?)).min().filter(|&period| period > 0)
    }

    /// Whether a later frame, here or still to come, is nearer to `stamp` than the first.
    fn has_better_match(&self, first: i64, stamp: i64) -> bool {
        match self.waiting.get(1) {
            Some((next, _)) => (next - stamp).abs() < stamp - first,
            // Well over half a period, or jitter would make cameras that run in antiphase wait for ever.
            None => self.period().is_some_and(|period| stamp - first > period / 4 * 3),
        }
    }
}

pub(super) struct Matcher<T> {
    cameras: Vec<Camera<T>>,
    most_waiting: usize,
    /// By how much two stamps last missed each other, unless a full batch has come since.
    pub mismatch: Option<Duration>,
}

impl<T> Matcher<T> {
    pub fn new(cameras: usize, queue_size: usize) -> Self {
        let camera = |_| Camera { waiting: VecDeque::new(), recent: [None; 3], awaited_since: None, is_stalled: false };
        Self {
            cameras: (0..cameras).map(camera).collect(),
            most_waiting: queue_size.max(LEAST_WAITING),
            mismatch: None,
        }
    }

    pub fn stalled(&self) -> impl Iterator<Item = usize> {
        (0..self.cameras.len()).filter(|&index| self.cameras[index].is_stalled)
    }

    pub fn waiting(&self) -> usize {
        self.cameras.iter().map(|camera| camera.waiting.len()).sum()
    }

    /// Adds a frame. Call [`next`](Self::next) until it gives nothing. Returns how many frames this one displaced.
    pub fn push(&mut self, index: usize, stamp: i64, frame: T, now: Instant) -> usize {
        let camera = &mut self.cameras[index];
        let before = camera.waiting.len();
        // Time has jumped back, as when a bag loops: what waits belongs to another pass.
        if camera.recent[0].is_some_and(|last| stamp < last) {
            camera.waiting.clear();
            camera.recent = [None; 3];
        }
        if camera.waiting.len() == self.most_waiting {
            camera.waiting.pop_front();
        }
        let displaced = before - camera.waiting.len();
        camera.waiting.push_back((stamp, frame));
        camera.recent = [Some(stamp), camera.recent[0], camera.recent[1]];
        (camera.awaited_since, camera.is_stalled) = (None, false);
        for other in self.cameras.iter_mut().filter(|camera| camera.waiting.is_empty()) {
            other.awaited_since.get_or_insert(now);
        }
        displaced
    }

    /// The next thing that can be decided by `now`.
    pub fn next(&mut self, options: &CameraOptions, now: Instant) -> Option<Outcome<T>> {
        let timeout = Duration::from_secs_f64(options.camera_timeout);
        let is_anything_waiting = self.waiting() > 0;
        for camera in self.cameras.iter_mut().filter(|camera| camera.waiting.is_empty()) {
            if is_anything_waiting {
                camera.awaited_since.get_or_insert(now);
            }
            camera.is_stalled |=
                is_anything_waiting && camera.awaited_since.is_some_and(|since| now - since >= timeout);
        }
        if !is_anything_waiting || self.cameras.iter().any(|camera| camera.waiting.is_empty() && !camera.is_stalled) {
            return None;
        }

        let firsts =
            || self.cameras.iter().enumerate().filter_map(|(index, camera)| Some((index, camera.waiting.front()?.0)));
        let (oldest, newest) = (firsts().min_by_key(|first| first.1)?, firsts().map(|first| first.1).max()?);
        let tolerance = (options.sync_tolerance * 1e9) as i64;
        let is_in_time = newest - oldest.1 <= tolerance;
        let is_complete = is_in_time && self.stalled().next().is_none();
        if !is_in_time {
            self.mismatch = Some(Duration::from_nanos((newest - oldest.1) as u64));
        }

        let outdated =
            firsts().find(|&(index, first)| is_in_time && self.cameras[index].has_better_match(first, newest));
        let unusable = (!is_complete && options.on_missing == OnMissing::Drop).then_some(oldest);
        if let Some((index, _)) = outdated.or(unusable) {
            self.cameras[index].waiting.pop_front();
            return Some(Outcome::Unmatched);
        }
        if is_complete {
            self.mismatch = None;
        }
        let take = |camera: &mut Camera<T>| {
            let is_member = camera.waiting.front().is_some_and(|(stamp, _)| stamp - oldest.1 <= tolerance);
            is_member.then(|| camera.waiting.pop_front()).flatten().map(|(_, frame)| frame)
        };
        Some(Outcome::Batch(self.cameras.iter_mut().map(take).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays `(camera, stamp, arrival)` in milliseconds to two cameras; a batch shows as its stamps, -1 for padding.
    fn play(on_missing: OnMissing, frames: impl IntoIterator<Item = (usize, i64, u64)>) -> Vec<[i64; 2]> {
        let (mut matcher, options, start) =
            (Matcher::new(2, 1), CameraOptions { on_missing, ..Default::default() }, Instant::now());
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
        assert_eq!(play(OnMissing::Drop, frames), [[5000, 5000], [33, 33]]);
    }
}
