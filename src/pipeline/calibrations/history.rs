//! The `camera_info` messages with one `frame_id`, and which of them describes a frame.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{InfoOrMissing, Missing, ReceivedInfo};
use crate::pipeline::{Nanos, SECOND, Timing, push_bounded};
use crate::recipe::{Calibration, CameraInfo};

/// So many changes are remembered, and the stamps of so many messages.
const REMEMBERED: usize = 256;
/// A calibration is steady once so many messages in a row have had it.
const STEADY_MESSAGES: usize = 64;
/// So many frames show whether the camera sends a message with each.
const SAMPLE: usize = 8;
/// Stamps that are about as far behind their arrival are from one clock.
const SAME_CLOCK: Nanos = 2 * SECOND;
/// A driver may read its clock once for the frame, and again for its message.
const SAME_MOMENT: Nanos = SECOND / 500;
/// Messages that are further apart than this are not taken for one with each frame, until frames show that they are.
const FRAME_PERIOD: Nanos = SECOND / 2;
/// A camera that sends no message for this long has stopped changing, and one that sends no rival has none.
const SILENCE: Nanos = 2 * SECOND;

/// How a camera's driver sends its `camera_info`, as far as one frame can tell. Each mode has its own rule.
enum Mode {
    /// Two calibrations come with one header. The frame gets neither.
    Contested,
    /// The stamps are absent or from another clock. The frame gets the message that came last.
    ByArrival,
    /// A message comes with each frame. The frame waits for its own, and while the calibration changes it takes no other.
    WithEachFrame,
    /// A message comes now and then, and applies from its stamp on. The frame waits only if a change came late before.
    Occasional,
    /// It is too early to tell a slow camera from occasional changes. The frame waits, and then takes the latest.
    Unclear,
}

/// What a frame gets if nothing more arrives, and until when something better may.
pub(super) struct Assignment {
    pub info: InfoOrMissing,
    pub wait_until: Option<Nanos>,
}

impl Assignment {
    pub fn until(time: Nanos, info: InfoOrMissing) -> Self {
        Self { info, wait_until: Some(time) }
    }

    fn at_once(info: InfoOrMissing) -> Self {
        Self { info, wait_until: None }
    }
}

/// Messages in a row that have the same calibration.
struct Series {
    first_stamp: Nanos,
    last_stamp: Nanos,
    messages: usize,
    received: Arc<ReceivedInfo>,
}

impl Series {
    fn new(stamp: Nanos, info: CameraInfo) -> Self {
        let received = Arc::new(ReceivedInfo { calibration: Calibration::new(info.clone()), info });
        Self { first_stamp: stamp, last_stamp: stamp, messages: 1, received }
    }

    fn info(&self) -> InfoOrMissing {
        Ok(self.received.clone())
    }

    fn covers(&self, stamp: Nanos) -> bool {
        (self.first_stamp..=self.last_stamp).contains(&stamp)
    }
}

pub(super) struct InfoHistory {
    latest: Series,
    /// The oldest first.
    earlier: VecDeque<Series>,
    has_forgotten: bool,
    /// Whether there have ever been two calibrations.
    pub has_varied: bool,
    /// Of the latest messages, the oldest first.
    stamps: VecDeque<Nanos>,
    /// The one that came last, which is an old one again when a bag loops.
    last_message: Timing,
    /// Whether a message has ever been stamped by the frames' clock.
    has_frames_clock: bool,
    /// The latest message that had the stamp of the one before it, and another calibration.
    contested: Option<Timing>,
}

impl InfoHistory {
    pub fn new(message: Timing, info: CameraInfo) -> Self {
        Self {
            latest: Series::new(message.stamp, info),
            earlier: VecDeque::new(),
            has_forgotten: false,
            has_varied: false,
            stamps: [message.stamp].into(),
            last_message: message,
            has_frames_clock: false,
            contested: None,
        }
    }

    pub fn last_arrival(&self) -> Nanos {
        self.last_message.arrived
    }

    /// Whether it sent messages steadily, and has stopped.
    pub fn has_ended(&self, now: Nanos) -> bool {
        self.stamps.len() >= SAMPLE && now - self.last_arrival() > SILENCE
    }

    /// Whether a message that describes this frame may still come.
    pub fn is_behind(&self, frame: Timing) -> bool {
        (1..frame.stamp).contains(&self.latest.last_stamp)
    }

    pub fn is_changing(&self) -> bool {
        !self.earlier.is_empty() && self.latest.messages < STEADY_MESSAGES
    }

    fn series(&self) -> impl DoubleEndedIterator<Item = &Series> {
        self.earlier.iter().chain([&self.latest])
    }

    /// Learns whether the frames and the messages have one clock.
    pub fn compare_clocks(&mut self, frame: Timing) {
        self.has_frames_clock |= self.is_in_step_with(frame);
    }

    pub fn note(&mut self, message: Timing, info: CameraInfo) {
        let stamp = message.stamp;
        self.last_message = message;
        self.has_varied |= info != self.latest.received.info;
        if stamp < self.latest.last_stamp {
            // It is delivered twice or its bag loops, or else its clock has started again.
            let is_repeat = stamp != 0 && self.series().any(|it| it.covers(stamp) && it.received.info == info);
            if !is_repeat {
                *self = Self { has_varied: self.has_varied, ..Self::new(message, info) };
            }
            return;
        }
        if info == self.latest.received.info {
            self.latest.last_stamp = stamp;
            self.latest.messages += 1;
        } else {
            let has_clock = self.stamps.front() != self.stamps.back();
            if stamp == self.latest.last_stamp && has_clock {
                self.contested = Some(message);
            }
            let ended = std::mem::replace(&mut self.latest, Series::new(stamp, info));
            self.has_forgotten |= push_bounded(&mut self.earlier, ended, REMEMBERED).is_some();
        }
        push_bounded(&mut self.stamps, stamp, REMEMBERED);
    }

    /// `frames` are the camera's latest, the oldest first.
    pub fn assign(&self, frame: Timing, frames: &VecDeque<Timing>, timeout: Nanos) -> Assignment {
        let frame = Timing { stamp: self.message_for(frame.stamp).unwrap_or(frame.stamp), ..frame };
        let is_newer = frame.stamp > self.latest.last_stamp;
        match self.mode(frame, frames) {
            Mode::Contested => Assignment::at_once(Err(Missing::Contested)),
            Mode::ByArrival => Assignment::at_once(self.latest.info()),
            Mode::WithEachFrame if is_newer => self.wait_for_own(frame, frames, timeout),
            Mode::WithEachFrame => self.find_own(frame, timeout),
            Mode::Occasional if is_newer => self.wait_for_late_change(frame, frames, timeout),
            Mode::Occasional => self.in_effect_at(frame, timeout),
            Mode::Unclear => Assignment::until(frame.arrived + timeout, self.latest.info()),
        }
    }

    /// For a frame whose `frame_id` another camera has too. Only a message that alone has its very stamp is its own.
    pub fn assign_by_exact_stamp(&self, frame: Timing, timeout: Nanos) -> Assignment {
        let mut covering = self.series().filter(|it| it.covers(frame.stamp));
        let (Some(series), true) = (covering.next(), self.stamps.contains(&frame.stamp)) else {
            return Assignment::until(frame.arrived + timeout, Err(Missing::Contested));
        };
        // Slow cameras are silent between any two frames, so a rival has gone only once another stamp has had none.
        let rival_may_follow =
            self.contested.is_some_and(|last| self.stamps.iter().all(|&it| it <= last.stamp || it == frame.stamp));
        let has_rival = covering.next().is_some() || self.is_contested(frame) || rival_may_follow;
        Assignment::at_once(if has_rival || frame.stamp == 0 { Err(Missing::Contested) } else { series.info() })
    }

    fn mode(&self, frame: Timing, frames: &VecDeque<Timing>) -> Mode {
        let last_stamp = self.latest.last_stamp;
        if self.is_contested(frame) {
            return Mode::Contested;
        }
        if frame.stamp == 0 || last_stamp == 0 {
            return Mode::ByArrival;
        }
        let comes_with_each_frame = self.comes_with_each_frame(frames);
        if comes_with_each_frame == Some(true) {
            return Mode::WithEachFrame;
        }
        if frame.stamp <= last_stamp {
            let has_other_clock = !self.has_frames_clock && !self.is_in_step_with(frame);
            let is_covered = self.series().any(|it| it.covers(frame.stamp));
            return if has_other_clock && !is_covered { Mode::ByArrival } else { Mode::Occasional };
        }
        // Until a frame has shown how the messages come, their own spacing must do.
        let first_newer = self.first_newer_frame(frame, frames);
        let is_recent =
            first_newer.stamp.saturating_sub(last_stamp) < SAME_CLOCK && frame.arrived - first_newer.arrived < SILENCE;
        let is_frequent =
            self.stamps.iter().nth_back(1).is_none_or(|before| (1..FRAME_PERIOD).contains(&(last_stamp - before)));
        if comes_with_each_frame == Some(false) || !is_recent {
            Mode::Occasional
        } else if is_frequent || !self.is_changing() {
            Mode::WithEachFrame
        } else {
            Mode::Unclear
        }
    }

    /// For a frame whose own message is still to come.
    fn wait_for_own(&self, frame: Timing, frames: &VecDeque<Timing>, timeout: Nanos) -> Assignment {
        let silent_since = self.last_arrival().max(self.first_newer_frame(frame, frames).arrived);
        if !self.is_changing() {
            Assignment::until(frame.arrived.min(silent_since) + timeout, self.latest.info())
        } else if frame.arrived - silent_since < SILENCE.max(timeout) {
            Assignment::until(frame.arrived + timeout, Err(Missing::Late))
        } else {
            Assignment::at_once(self.latest.info())
        }
    }

    /// For a frame whose own message has come by now, or never will.
    fn find_own(&self, frame: Timing, timeout: Nanos) -> Assignment {
        match self.series().rfind(|it| it.first_stamp <= frame.stamp) {
            Some(series) if series.covers(frame.stamp) => Assignment::at_once(series.info()),
            Some(_) => Assignment::at_once(Err(Missing::Lost)),
            None if self.has_forgotten => self.in_effect_at(frame, timeout),
            // Its own was sent before the topic was heard. A second message shows whether another will do.
            None if self.has_varied => Assignment::at_once(Err(Missing::Lost)),
            None if self.stamps.len() == 1 => Assignment::until(self.last_arrival() + timeout, self.latest.info()),
            None => Assignment::at_once(self.latest.info()),
        }
    }

    /// A change for this frame would come about as long after it as the last one did after its own.
    fn wait_for_late_change(&self, frame: Timing, frames: &VecDeque<Timing>, timeout: Nanos) -> Assignment {
        let first_described = frames.iter().find(|it| it.stamp >= self.latest.last_stamp).unwrap_or(&frame);
        let lateness = self.last_arrival() - first_described.arrived;
        if self.is_changing() && (1..timeout).contains(&lateness) {
            return Assignment::until(frame.arrived + timeout.min(lateness * 3 / 2), self.latest.info());
        }
        Assignment::at_once(self.latest.info())
    }

    /// The last calibration from before the frame's stamp. The very first also serves the frames before it.
    fn in_effect_at(&self, frame: Timing, timeout: Nanos) -> Assignment {
        if let Some(series) = self.series().rfind(|it| it.first_stamp <= frame.stamp) {
            return Assignment::at_once(series.info());
        }
        let oldest = self.earlier.front().unwrap_or(&self.latest);
        let info = if self.has_forgotten { Err(Missing::Forgotten) } else { oldest.info() };
        // When time has jumped back, the first message of the new time may come after its frame.
        if self.has_frames_clock && !self.is_in_step_with(frame) && self.is_changing() {
            return Assignment::until(frame.arrived + timeout, info);
        }
        Assignment::at_once(info)
    }

    fn is_contested(&self, frame: Timing) -> bool {
        self.contested.is_some_and(|message| frame.arrived - message.arrived < SILENCE)
    }

    /// The first of the frames that are newer than every message, of which `frame` is one.
    fn first_newer_frame(&self, frame: Timing, frames: &VecDeque<Timing>) -> Timing {
        frames.iter().copied().find(|it| it.stamp > self.latest.last_stamp).unwrap_or(frame)
    }

    /// The stamp of the message that is from the same moment as this frame's stamp.
    fn message_for(&self, stamp: Nanos) -> Option<Nanos> {
        let first = self.stamps.partition_point(|&it| it < stamp - SAME_MOMENT);
        let near = self.stamps.range(first..).take_while(|&&it| it <= stamp + SAME_MOMENT);
        near.copied().min_by_key(|it| it.abs_diff(stamp))
    }

    /// Of the last frames that could have had a message with their stamp, whether most did, or the last two. Nothing, if
    /// none could.
    fn comes_with_each_frame(&self, frames: &VecDeque<Timing>) -> Option<bool> {
        let covered = self.stamps.front()? - SAME_MOMENT..=self.latest.last_stamp + SAME_MOMENT;
        let sample = frames.iter().rev().filter(|frame| covered.contains(&frame.stamp)).take(SAMPLE);
        let have_own: Vec<_> = sample.map(|frame| self.message_for(frame.stamp).is_some()).collect();
        let have_most = have_own.iter().filter(|&&has| has).count() * 2 > have_own.len();
        (!have_own.is_empty()).then(|| have_most || have_own.starts_with(&[true, true]))
    }

    fn is_in_step_with(&self, frame: Timing) -> bool {
        frame.lateness_to(self.last_message).abs() < SAME_CLOCK
    }
}
