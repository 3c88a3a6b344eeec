//! Gives each of a camera's frames its own calibration, once. It takes its time as an argument.
//!
//! A frame gets a [`Ticket`] when it arrives, and the ticket is filled in as soon as the right `camera_info` is known.

mod history;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};

use self::history::{Choice, History};
use super::topics::{camera_info_beside, without_transport};
use super::{Label, Nanos, SECOND, Timing};
use crate::params::shortened;
use crate::recipe::{Calibration, CalibrationError, CameraInfo};

/// The topic is listened to for this long before its only calibration serves frames with another `frame_id`. Until
/// then, their own may be about to come, even from a driver that sends it once a second.
const LISTENING: Nanos = 3 * SECOND / 2;
/// A topic may carry so many `frame_id`s, and so many of the camera's frames are remembered.
const MOST_IDS: usize = 1024;
const MOST_FRAMES: usize = 256;

/// A `camera_info`, and whether frames can be rectified by it.
pub(crate) struct Known {
    pub info: CameraInfo,
    pub calibration: Result<Calibration, CalibrationError>,
}

/// Why a frame has no `camera_info`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Missing {
    #[error("no `camera_info` has arrived")]
    NoneYet,
    #[error("the `camera_info` is for {offered}, and the frame's `frame_id` is {wanted:?}: make the two the same")]
    ForOthers { offered: String, wanted: String },
    #[error("it changes with each frame, and this frame's own `camera_info` has not come: raise `camera_timeout`")]
    Late,
    #[error("the frames that wait for their `camera_info` have filled `queue_memory`: raise that")]
    NoRoom,
    #[error("the `camera_info` has another `frame_id`, and serves only once the frame's own has had 1.5 s to come")]
    Listening,
    #[error("it has just changed, and this frame's own `camera_info` was lost")]
    Lost,
    #[error("the frame is older than the calibrations that are remembered")]
    Forgotten,
    #[error("two cameras publish their `camera_info` with one `frame_id`: give each its own `frame_id`")]
    Contested,
}

pub(crate) type Assigned = Result<Arc<Known>, Missing>;

/// The place for one frame's calibration.
#[derive(Clone, Default)]
pub(crate) struct Ticket(Arc<OnceLock<Assigned>>);

impl Ticket {
    pub fn get(&self) -> Option<&Assigned> {
        self.0.get()
    }
}

/// What a camera's calibration is needed for, which decides when its frames wait for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Demand {
    /// They never wait.
    #[default]
    None,
    /// For `tensor/camera_info`. They wait while it is changing.
    Intrinsics,
    Rectifying,
}

/// One camera's side of a `camera_info` topic.
pub(crate) struct Calibrations {
    /// Its place among the rig's image topics.
    pub camera: usize,
    /// By `frame_id`.
    histories: BTreeMap<String, History>,
    /// The node's other cameras on this topic, with the `frame_id` of each one's latest frame. If there are any, only the
    /// `frame_id` can say whose a message is.
    neighbours: BTreeMap<usize, Option<String>>,
    /// In a recording a wait costs nothing, so every frame waits for any message that may describe it.
    is_recorded: bool,
    first_heard: Option<Nanos>,
    /// That of the latest frame.
    frame_id: String,
    /// The oldest first.
    frames: VecDeque<Timing>,
    undecided: Vec<(String, Timing, Ticket)>,
    wake: Option<Nanos>,
    pub demand: Demand,
    /// The longest that a frame waits for its own.
    pub timeout: Nanos,
}

impl Calibrations {
    /// For the camera at this place among a rig's image topics.
    pub fn for_camera(topics: &[String], camera: usize) -> Self {
        let is_neighbour = |a: &String, b: &String| {
            without_transport(a) != without_transport(b) && camera_info_beside(a) == camera_info_beside(b)
        };
        let neighbours = (0..topics.len()).filter(|&other| is_neighbour(&topics[camera], &topics[other]));
        Self {
            histories: BTreeMap::new(),
            neighbours: neighbours.map(|other| (other, None)).collect(),
            camera,
            is_recorded: false,
            first_heard: None,
            frame_id: String::new(),
            frames: VecDeque::new(),
            undecided: Vec::new(),
            wake: None,
            demand: Demand::None,
            timeout: 0,
        }
    }

    /// Call [`decide`](Self::decide) after this.
    pub fn note_info(&mut self, label: &Label, info: CameraInfo, now: Nanos) {
        self.first_heard.get_or_insert(now);
        let message = Timing { stamp: label.stamp, arrived: now };
        if let Some(history) = self.histories.get_mut(&label.frame_id) {
            return history.note(message, info);
        }
        // A lone calibration has been renamed, as when its driver is restarted with other settings.
        let is_replaced = |(id, history): (&String, &History)| *id != self.frame_id && history.has_ended(now);
        if self.histories.len() == 1 && self.histories.iter().all(is_replaced) {
            self.histories.clear();
            self.first_heard = Some(now);
        }
        if self.histories.len() == MOST_IDS {
            let quietest = self.histories.iter().min_by_key(|(_, history)| history.last_arrival());
            let quietest = quietest.map(|(id, _)| id.clone()).unwrap_or_default();
            self.histories.remove(&quietest);
        }
        self.histories.insert(label.frame_id.clone(), History::new(message, info));
    }

    /// For a recording, before its start: the first message with each `frame_id` also serves the frames before it.
    pub fn foresee(&mut self, label: &Label, info: CameraInfo) {
        self.is_recorded = true;
        if !self.histories.contains_key(&label.frame_id) {
            self.note_info(label, info, -LISTENING);
        }
    }

    /// Call [`decide`](Self::decide) after this.
    pub fn note_frame(&mut self, label: &Label, now: Nanos) -> Ticket {
        let (frame, ticket) = (Timing { stamp: label.stamp, arrived: now }, Ticket::default());
        // When a bag loops, the frames of the earlier pass say nothing of this one.
        self.frames.retain(|earlier| earlier.stamp < frame.stamp);
        if self.frames.len() == MOST_FRAMES {
            self.frames.pop_front();
        }
        self.frames.push_back(frame);
        self.frame_id.clone_from(&label.frame_id);
        self.histories.values_mut().for_each(|history| history.compare_clocks(frame));
        self.undecided.push((label.frame_id.clone(), frame, ticket.clone()));
        ticket
    }

    /// Hears of a frame from any camera of the rig.
    pub fn note_rigs_frame(&mut self, camera: usize, frame_id: &str) {
        if let Some(known) = self.neighbours.get_mut(&camera).filter(|known| known.as_deref() != Some(frame_id)) {
            *known = Some(frame_id.into());
        }
    }

    /// Fills in the tickets of the frames that have nothing more to wait for.
    pub fn decide(&mut self, now: Nanos) {
        self.wake = None;
        for (frame_id, frame, ticket) in std::mem::take(&mut self.undecided) {
            match self.choose(&frame_id, frame, now) {
                Choice { open_until: Some(time), .. } if time > now && self.may_wait(&frame_id) => {
                    self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
                    self.undecided.push((frame_id, frame, ticket));
                }
                Choice { so_far, .. } => drop(ticket.0.set(so_far)),
            }
        }
    }

    /// Ends the wait of this frame, because there is no more room to hold it.
    pub fn decide_now(&mut self, ticket: &Ticket, now: Nanos) {
        let Some(place) = self.undecided.iter().position(|(.., it)| Arc::ptr_eq(&it.0, &ticket.0)) else { return };
        let (frame_id, frame, _) = self.undecided.remove(place);
        let so_far = self.choose(&frame_id, frame, now).so_far;
        ticket.0.set(so_far.map_err(|why| if why == Missing::Late { Missing::NoRoom } else { why })).ok();
    }

    /// When to call [`decide`](Self::decide) again if nothing comes.
    pub fn wake(&self) -> Option<Nanos> {
        self.wake
    }

    fn may_wait(&self, frame_id: &str) -> bool {
        match self.demand {
            Demand::None => false,
            Demand::Intrinsics => self.history_for(frame_id).is_some_and(|(_, history)| history.is_changing()),
            Demand::Rectifying => true,
        }
    }

    /// That of this `frame_id`, or else the only one.
    fn history_for(&self, frame_id: &str) -> Option<(&String, &History)> {
        let is_lone = self.histories.len() == 1 && self.neighbours.is_empty();
        self.histories.get_key_value(frame_id).or(self.histories.first_key_value().filter(|_| is_lone))
    }

    fn choose(&self, frame_id: &str, frame: Timing, now: Nanos) -> Choice {
        let timeout = frame.arrived + self.timeout;
        let Some(first_heard) = self.first_heard else { return Choice::until(timeout, Err(Missing::NoneYet)) };
        let for_others = || {
            let offered = shortened(&format!("{:?}", Vec::from_iter(self.histories.keys().take(16))));
            Err(Missing::ForOthers { offered, wanted: shortened(frame_id) })
        };
        match self.history_for(frame_id) {
            None => Choice::until(timeout, for_others()),
            Some((id, _)) if id != frame_id && !id.is_empty() && now < first_heard + LISTENING => {
                Choice::until(first_heard + LISTENING, Err(Missing::Listening))
            }
            Some((id, history)) if history.has_varied && self.neighbours.values().flatten().any(|it| it == id) => {
                history.choose_by_stamp(frame, self.timeout)
            }
            Some((_, history)) => {
                let choice = history.choose(frame, &self.frames, self.timeout);
                let may_be_contested = history.has_varied && self.neighbours.values().any(Option::is_none);
                if may_be_contested || (self.is_recorded && history.is_behind(frame)) {
                    Choice::until(timeout, choice.so_far)
                } else {
                    choice
                }
            }
        }
    }
}
