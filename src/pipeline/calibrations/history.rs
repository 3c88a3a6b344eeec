//! The `camera_info` messages with one `frame_id`, and which of them describes a frame.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Assigned, Known, Missing};
use crate::pipeline::{Nanos, SECOND, Timing};
use crate::recipe::{Calibration, CameraInfo};

/// So many changes are remembered, and the stamps of so many messages.
const REMEMBERED: usize = 256;
/// A calibration is steady once so many messages in a row have had it.
const STEADY_MESSAGES: usize = 64;
/// So many frames show whether the camera sends a message with each.
const WITNESSES: usize = 8;
/// Stamps that are about as far behind their arrival are from one clock.
const SAME_CLOCK: Nanos = 2 * SECOND;
/// A driver may read its clock once for the frame, and again for its message.
const SAME_MOMENT: Nanos = SECOND / 500;
/// Messages that are further apart than this are not taken for one with each frame, until frames show that they are.
const FRAME_PERIOD: Nanos = SECOND / 2;
/// A camera that sends no message for this long has stopped changing, and one that sends no rival has none.
const SILENCE: Nanos = 2 * SECOND;

/// What a frame gets if nothing more arrives, and until when something may.
pub(super) struct Choice {
    pub so_far: Assigned,
    pub open_until: Option<Nanos>,
}

impl Choice {
    pub fn until(time: Nanos, so_far: Assigned) -> Self {
        Self { so_far, open_until: Some(time) }
    }

    fn settled(so_far: Assigned) -> Self {
        Self { so_far, open_until: None }
    }
}

/// Messages in a row that have the same calibration.
struct Run {
    first_stamp: Nanos,
    last_stamp: Nanos,
    messages: usize,
    known: Arc<Known>,
}

impl Run {
    fn new(stamp: Nanos, info: CameraInfo) -> Self {
        let known = Arc::new(Known { calibration: Calibration::new(info.clone()), info });
        Self { first_stamp: stamp, last_stamp: stamp, messages: 1, known }
    }

    fn covers(&self, stamp: Nanos) -> bool {
        (self.first_stamp..=self.last_stamp).contains(&stamp)
    }
}

pub(super) struct History {
    latest: Run,
    /// The oldest first.
    earlier: VecDeque<Run>,
    has_forgotten: bool,
    /// Whether there have ever been two calibrations.
    pub has_varied: bool,
    /// Of the latest messages, the oldest first.
    stamps: VecDeque<Nanos>,
    /// The one that came last, which is an old one again when a bag loops.
    last_message: Timing,
    /// Whether a message has ever been stamped by the frames' clock.
    has_frames_clock: bool,
    /// When two calibrations last came with one stamp.
    contested_at: Option<Nanos>,
}

impl History {
    pub fn new(message: Timing, info: CameraInfo) -> Self {
        Self {
            latest: Run::new(message.stamp, info),
            earlier: VecDeque::new(),
            has_forgotten: false,
            has_varied: false,
            stamps: [message.stamp].into(),
            last_message: message,
            has_frames_clock: false,
            contested_at: None,
        }
    }

    pub fn last_arrival(&self) -> Nanos {
        self.last_message.arrived
    }

    /// Whether it sent messages steadily, and has stopped.
    pub fn has_ended(&self, now: Nanos) -> bool {
        self.stamps.len() >= WITNESSES && now - self.last_arrival() > SILENCE
    }

    /// Whether a message that describes this frame may still come.
    pub fn is_behind(&self, frame: Timing) -> bool {
        (1..frame.stamp).contains(&self.latest.last_stamp)
    }

    pub fn is_changing(&self) -> bool {
        !self.earlier.is_empty() && self.latest.messages < STEADY_MESSAGES
    }

    fn runs(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.earlier.iter().chain([&self.latest])
    }

    /// Learns whether the frames and the messages have one clock.
    pub fn compare_clocks(&mut self, frame: Timing) {
        self.has_frames_clock |= self.is_in_step_with(frame);
    }

    pub fn note(&mut self, message @ Timing { stamp, arrived }: Timing, info: CameraInfo) {
        self.last_message = message;
        self.has_varied |= info != self.latest.known.info;
        if stamp < self.latest.last_stamp {
            // It is delivered twice or its bag loops, or else its clock has started again.
            if stamp == 0 || !self.runs().any(|run| run.covers(stamp) && run.known.info == info) {
                *self = Self { has_varied: self.has_varied, ..Self::new(message, info) };
            }
            return;
        }
        if info == self.latest.known.info {
            self.latest.last_stamp = stamp;
            self.latest.messages += 1;
        } else {
            let has_clock = self.stamps.front() != self.stamps.back();
            if stamp == self.latest.last_stamp && has_clock {
                self.contested_at = Some(arrived);
            }
            self.earlier.push_back(std::mem::replace(&mut self.latest, Run::new(stamp, info)));
        }
        self.stamps.push_back(stamp);
        if self.stamps.len() > REMEMBERED {
            self.stamps.pop_front();
        }
        if self.earlier.len() > REMEMBERED {
            self.earlier.pop_front();
            self.has_forgotten = true;
        }
    }

    /// `frames` are the camera's latest, the oldest first.
    pub fn choose(&self, frame: Timing, frames: &VecDeque<Timing>, timeout: Nanos) -> Choice {
        let frame = Timing { stamp: self.message_for(frame.stamp).unwrap_or(frame.stamp), ..frame };
        if self.contested_at.is_some_and(|time| frame.arrived - time < SILENCE) {
            Choice::settled(Err(Missing::Contested))
        } else if frame.stamp == 0 || self.latest.last_stamp == 0 {
            Choice::settled(Ok(self.latest.known.clone()))
        } else if frame.stamp <= self.latest.last_stamp {
            // When time has jumped back, the first message of the new time may come after its frame.
            let is_before_all = self.runs().all(|run| frame.stamp < run.first_stamp);
            let has_jumped = is_before_all && self.has_frames_clock && !self.is_in_step_with(frame);
            let open_until = (has_jumped && self.is_changing()).then_some(frame.arrived + timeout);
            let so_far = self.for_earlier_frame(frame, frames);
            // Its own was sent before the topic was heard. A second message shows whether another will do.
            let has_lost_own = is_before_all && !self.has_forgotten && self.comes_with_each_frame(frames) == Some(true);
            if has_lost_own && self.has_varied {
                Choice::settled(Err(Missing::Lost))
            } else if has_lost_own && self.stamps.len() == 1 {
                Choice::until(self.last_arrival() + timeout, so_far)
            } else {
                Choice { so_far, open_until }
            }
        } else {
            self.for_later_frame(frame, frames, timeout)
        }
    }

    /// For a frame whose `frame_id` another camera has too. Only a message that alone has its very stamp is its own.
    pub fn choose_by_stamp(&self, frame: Timing, timeout: Nanos) -> Choice {
        let mut runs = self.runs().filter(|run| run.covers(frame.stamp) && self.stamps.contains(&frame.stamp));
        match (runs.next(), runs.next()) {
            (Some(run), None) if frame.stamp != 0 && self.contested_at.is_none() => {
                Choice::settled(Ok(run.known.clone()))
            }
            (None, _) => Choice::until(frame.arrived + timeout, Err(Missing::Contested)),
            _ => Choice::settled(Err(Missing::Contested)),
        }
    }

    /// The stamp of the message that is from the same moment as this frame's stamp.
    fn message_for(&self, stamp: Nanos) -> Option<Nanos> {
        let first = self.stamps.partition_point(|&it| it < stamp - SAME_MOMENT);
        let near = self.stamps.range(first..).take_while(|&&it| it <= stamp + SAME_MOMENT);
        near.copied().min_by_key(|it| it.abs_diff(stamp))
    }

    /// For a frame whose own message, if it has one, has come by now.
    fn for_earlier_frame(&self, frame: Timing, frames: &VecDeque<Timing>) -> Assigned {
        let in_effect = self.runs().rfind(|run| run.first_stamp <= frame.stamp);
        let comes_with_each_frame = || self.comes_with_each_frame(frames) == Some(true);
        let run = match in_effect {
            Some(run) if run.covers(frame.stamp) => run,
            Some(_) if comes_with_each_frame() => return Err(Missing::Lost),
            None if self.has_forgotten && comes_with_each_frame() => return Err(Missing::Forgotten),
            _ if !self.has_frames_clock && !self.is_in_step_with(frame) => &self.latest,
            Some(run) => run,
            None if self.has_forgotten => return Err(Missing::Forgotten),
            None => self.earlier.front().unwrap_or(&self.latest),
        };
        Ok(run.known.clone())
    }

    /// For a frame that is newer than every message.
    fn for_later_frame(&self, frame: Timing, frames: &VecDeque<Timing>, timeout: Nanos) -> Choice {
        let (latest, last_stamp) = (Ok(self.latest.known.clone()), self.latest.last_stamp);
        let first_without = frames.iter().find(|it| it.stamp > last_stamp).unwrap_or(&frame);
        let is_recent = first_without.stamp.saturating_sub(last_stamp) < SAME_CLOCK
            && frame.arrived - first_without.arrived < SILENCE;
        let is_frequent =
            self.stamps.iter().nth_back(1).is_none_or(|before| (1..FRAME_PERIOD).contains(&(last_stamp - before)));
        let comes_with_each_frame = self.comes_with_each_frame(frames);
        if comes_with_each_frame.is_none() && is_recent && !is_frequent && self.is_changing() {
            // It may be a slow camera's or an occasional change, so the frame waits but does not insist.
            return Choice::until(frame.arrived + timeout, latest);
        }
        if !comes_with_each_frame.unwrap_or(is_recent) {
            // A message for this frame would come about as long after it as the last one did after its own.
            let first_described = frames.iter().find(|it| it.stamp >= last_stamp).unwrap_or(&frame);
            let lateness = self.last_arrival() - first_described.arrived;
            if self.is_changing() && (1..timeout).contains(&lateness) {
                return Choice::until(frame.arrived + timeout.min(lateness * 3 / 2), latest);
            }
            return Choice::settled(latest);
        }
        let silent_since = self.last_arrival().max(first_without.arrived);
        if !self.is_changing() {
            Choice::until(frame.arrived.min(silent_since) + timeout, latest)
        } else if frame.arrived - silent_since < SILENCE.max(timeout) {
            Choice::until(frame.arrived + timeout, Err(Missing::Late))
        } else {
            Choice::settled(latest)
        }
    }

    /// Of the last frames that could have had a message with their stamp, whether most did, or the last two. Nothing, if
    /// none could.
    fn comes_with_each_frame(&self, frames: &VecDeque<Timing>) -> Option<bool> {
        let covered = self.stamps.front()? - SAME_MOMENT..=self.latest.last_stamp + SAME_MOMENT;
        let witnesses = frames.iter().rev().filter(|frame| covered.contains(&frame.stamp)).take(WITNESSES);
        let have_own: Vec<_> = witnesses.map(|frame| self.message_for(frame.stamp).is_some()).collect();
        let have_most = have_own.iter().filter(|&&has| has).count() * 2 > have_own.len();
        (!have_own.is_empty()).then(|| have_most || have_own.starts_with(&[true, true]))
    }

    fn is_in_step_with(&self, frame: Timing) -> bool {
        frame.lateness_to(self.last_message).abs() < SAME_CLOCK
    }
}
