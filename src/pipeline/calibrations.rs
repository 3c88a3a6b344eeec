//! Which of a camera's `camera_info` messages describes a frame, when the calibration changes.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::topics::{camera_info_beside, without_transport};
use super::{Label, Nanos, SECOND, duration};
use crate::base::sync::lock;
use crate::recipe::{Calibration, CalibrationError, CameraInfo};

/// A frame's own `camera_info` may come this long after it.
const LATEST_AFTER_FRAME: Nanos = SECOND / 20;
/// Messages whose stamps are about as far behind their arrival are stamped by one clock.
const SAME_CLOCK: Nanos = 2 * SECOND;
/// After this long a change that another clock has stamped applies, whatever its stamp says.
const SURELY_IN_EFFECT: Nanos = SECOND;
/// A running node remembers so many changes, and the stamps of so many messages.
const REMEMBERED: usize = 64;

/// A `camera_info`, and whether frames can be rectified by it.
pub(crate) struct Known {
    pub info: CameraInfo,
    pub calibration: Result<Calibration, CalibrationError>,
}

struct Change {
    label: Label,
    arrived: Nanos,
    known: Arc<Known>,
}

impl Change {
    fn applies_to(&self, stamp: Nanos, arrived: Nanos) -> bool {
        let (age, stamp_age) = (arrived.saturating_sub(self.arrived), stamp.saturating_sub(self.label.stamp));
        if self.label.stamp != 0 && age.abs_diff(stamp_age) < SAME_CLOCK as u64 {
            return stamp_age >= 0;
        }
        age >= SURELY_IN_EFFECT || (stamp_age >= 0 && age >= -LATEST_AFTER_FRAME)
    }
}

/// The changes of one camera's calibration.
#[derive(Default)]
pub(crate) struct Calibrations {
    /// The oldest first.
    changes: VecDeque<Change>,
    /// Whether the topic is another camera's too, so that only the `frame_id` says whose a message is.
    is_shared: bool,
}

impl Calibrations {
    /// For the camera at this place among a rig's image topics.
    pub fn for_camera(topics: &[String], camera: usize) -> Self {
        let is_neighbour = |a: &String, b: &String| {
            without_transport(a) != without_transport(b) && camera_info_beside(a) == camera_info_beside(b)
        };
        let is_shared = topics.get(camera).is_some_and(|own| topics.iter().any(|other| is_neighbour(own, other)));
        Self { is_shared, ..Self::default() }
    }

    fn of_camera(&self, label: &Label) -> impl DoubleEndedIterator<Item = &Change> {
        self.changes.iter().filter(|change| !self.is_shared || change.label.frame_id == label.frame_id)
    }

    pub fn note(&mut self, label: &Label, arrived: Nanos, info: CameraInfo) {
        if self.of_camera(label).next_back().is_none_or(|last| last.known.info != info) {
            let known = Arc::new(Known { calibration: Calibration::new(info.clone()), info });
            self.changes.push_back(Change { label: label.clone(), arrived, known });
        }
    }

    /// The one for a frame with this label, which arrived then. The first also serves the frames before it.
    pub fn at(&self, label: &Label, arrived: Nanos) -> Option<Arc<Known>> {
        let latest = self.of_camera(label).rfind(|change| change.applies_to(label.stamp, arrived));
        latest.or_else(|| self.of_camera(label).next()).map(|change| change.known.clone())
    }
}

/// A camera's calibrations, between the thread that receives them and the one that converts.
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
    pub fn new(calibrations: Calibrations) -> Self {
        Self { state: Mutex::new(State { calibrations, ..State::default() }), has_changed: Condvar::new() }
    }

    pub fn note(&self, label: &Label, arrived: Nanos, info: CameraInfo) {
        let state = &mut *lock(&self.state);
        state.calibrations.note(label, arrived, info);
        state.recent_stamps.push_back(label.stamp);
        let changes = &mut state.calibrations.changes;
        changes.drain(..changes.len().saturating_sub(REMEMBERED));
        state.recent_stamps.drain(..state.recent_stamps.len().saturating_sub(REMEMBERED));
        self.has_changed.notify_all();
    }

    pub fn at(&self, label: &Label, arrived: Nanos) -> Option<Arc<Known>> {
        lock(&self.state).calibrations.at(label, arrived)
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

    fn label(stamp: Nanos, frame_id: &str) -> Label {
        Label { stamp, frame_id: frame_id.into() }
    }

    /// The width in effect for a frame, when it goes from 1 to 2 in a message with this stamp that comes at 10 s.
    fn width(change_stamp: Nanos, frame_stamp: Nanos, arrived: Nanos) -> u32 {
        let mut calibrations = Calibrations::default();
        for (stamp, arrived, width) in [(0, 5 * SECOND, 1), (change_stamp, 10 * SECOND, 2), (i64::MAX, 11 * SECOND, 2)]
        {
            calibrations.note(&label(stamp, ""), arrived, CameraInfo { width, ..Default::default() });
        }
        calibrations.at(&label(frame_stamp, ""), arrived).unwrap().info.width
    }

    #[test]
    fn a_change_applies_from_its_own_frame_on() {
        let [just_before, just_after] = [10 * SECOND - 1000, 10 * SECOND + 1000];
        assert_eq!([width(100, 99, just_after), width(100, 100, just_before), width(100, 101, just_after)], [1, 2, 2]);
        assert_eq!(width(100, 1, 0), 1);
        let [well_before, well_after] = [9 * SECOND, 11 * SECOND + 1];
        assert_eq!([width(100, 99, well_after), width(100, 100, well_before)], [1, 2]);
    }

    #[test]
    fn cameras_that_share_a_topic_get_their_own_calibration_or_none() {
        let widths = |topics: [&str; 2]| {
            let mut calibrations = Calibrations::for_camera(&topics.map(String::from), 0);
            for (frame_id, width) in [("left", 1), ("right", 2)] {
                calibrations.note(&label(5, frame_id), 0, CameraInfo { width, ..Default::default() });
            }
            ["left", "right", "top"].map(|frame_id| Some(calibrations.at(&label(5, frame_id), 0)?.info.width))
        };
        assert_eq!(widths(["/stereo/left", "/stereo/right/compressed"]), [Some(1), Some(2), None]);
        assert_eq!(widths(["/left/image", "/right/image"]), [Some(2); 3]);
    }

    #[test]
    fn a_change_without_a_useful_stamp_applies_from_about_its_arrival() {
        assert_eq!([width(0, 100, 9 * SECOND), width(0, 100, 10 * SECOND)], [1, 2]);
        assert_eq!(width(i64::MAX, 100, 11 * SECOND), 2);
    }
}
