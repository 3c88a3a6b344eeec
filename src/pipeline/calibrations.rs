//! Which of a camera's `camera_info` messages describes a frame, when the calibration changes.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::{Nanos, SECOND, duration};
use crate::base::sync::lock;
use crate::recipe::{Calibration, CalibrationError, CameraInfo};

/// A frame's own `camera_info` may come this long after it.
const LATEST_AFTER_FRAME: Nanos = SECOND / 20;
/// After this long a change applies whatever its stamp says, since that may be from another clock.
const SURELY_IN_EFFECT: Nanos = SECOND;
/// A running node remembers so many changes, and the stamps of so many messages.
const REMEMBERED: usize = 64;

/// A `camera_info`, and whether frames can be rectified by it.
pub(crate) struct Known {
    pub info: CameraInfo,
    pub calibration: Result<Calibration, CalibrationError>,
}

struct Change {
    stamp: Nanos,
    arrived: Nanos,
    known: Arc<Known>,
}

/// The changes of one camera's calibration, the oldest first.
#[derive(Default)]
pub(crate) struct Calibrations(VecDeque<Change>);

impl Calibrations {
    pub fn note(&mut self, stamp: Nanos, arrived: Nanos, info: CameraInfo) {
        if self.0.back().is_none_or(|last| last.known.info != info) {
            let known = Arc::new(Known { calibration: Calibration::new(info.clone()), info });
            self.0.push_back(Change { stamp, arrived, known });
        }
    }

    /// The one for a frame with this stamp, which arrived then. The first also serves the frames before it.
    pub fn at(&self, stamp: Nanos, arrived: Nanos) -> Option<Arc<Known>> {
        let applies = |change: &&Change| {
            let age = arrived.saturating_sub(change.arrived);
            age >= SURELY_IN_EFFECT || (change.stamp <= stamp && age >= -LATEST_AFTER_FRAME)
        };
        self.0.iter().rfind(applies).or(self.0.front()).map(|change| change.known.clone())
    }
}

/// A camera's calibrations, between the thread that receives them and the one that converts.
#[derive(Default)]
pub(crate) struct LiveCalibrations {
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default)]
struct State {
    calibrations: Calibrations,
    recent_stamps: VecDeque<Nanos>,
    last_frame: Option<Nanos>,
}

impl LiveCalibrations {
    pub fn note(&self, stamp: Nanos, arrived: Nanos, info: CameraInfo) {
        let state = &mut *lock(&self.state);
        state.calibrations.note(stamp, arrived, info);
        state.recent_stamps.push_back(stamp);
        state.calibrations.0.drain(..state.calibrations.0.len().saturating_sub(REMEMBERED));
        state.recent_stamps.drain(..state.recent_stamps.len().saturating_sub(REMEMBERED));
        self.has_changed.notify_all();
    }

    pub fn at(&self, stamp: Nanos, arrived: Nanos) -> Option<Arc<Known>> {
        lock(&self.state).calibrations.at(stamp, arrived)
    }

    /// Waits briefly for this frame's own `camera_info`, if the camera sends one with every frame.
    pub fn wait_for(&self, stamp: Nanos) {
        let mut state = lock(&self.state);
        if state.last_frame.replace(stamp).is_none_or(|last| state.recent_stamps.contains(&last)) {
            let is_due = |state: &mut State| state.recent_stamps.back().is_none_or(|&newest| newest < stamp);
            let waited = self.has_changed.wait_timeout_while(state, duration(LATEST_AFTER_FRAME), is_due);
            drop(waited.unwrap_or_else(PoisonError::into_inner));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The width in effect for a frame, when it goes from 1 to 2 in a message with this stamp that comes at 10 s.
    fn width(change_stamp: Nanos, frame_stamp: Nanos, arrived: Nanos) -> u32 {
        let mut calibrations = Calibrations::default();
        for (stamp, arrived, width) in [(0, 5 * SECOND, 1), (change_stamp, 10 * SECOND, 2), (i64::MAX, 11 * SECOND, 2)]
        {
            calibrations.note(stamp, arrived, CameraInfo { width, ..Default::default() });
        }
        calibrations.at(frame_stamp, arrived).unwrap().info.width
    }

    #[test]
    fn a_change_applies_from_its_own_frame_on() {
        let [just_before, just_after] = [10 * SECOND - 1000, 10 * SECOND + 1000];
        assert_eq!([width(100, 99, just_after), width(100, 100, just_before), width(100, 101, just_after)], [1, 2, 2]);
        assert_eq!(width(100, 1, 0), 1);
    }

    #[test]
    fn a_change_without_a_useful_stamp_applies_from_about_its_arrival() {
        assert_eq!([width(0, 100, 9 * SECOND), width(0, 100, 10 * SECOND)], [1, 2]);
        assert_eq!(width(i64::MAX, 100, 11 * SECOND), 2);
    }
}
