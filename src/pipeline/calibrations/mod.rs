//! Gives each of a camera's frames its own calibration, once. It takes its time as an argument.
//!
//! A frame gets a [`Ticket`] when it arrives, and the ticket is filled in as soon as the right `camera_info` is known.
//! This file decides which `frame_id` serves a frame, and `history.rs` which of the messages with that `frame_id`.

mod history;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};

use self::history::{Assignment, InfoHistory};
use super::topics::{camera_info_beside, without_transport};
use super::{Label, Nanos, SECOND, Timing, push_bounded};
use crate::params::shortened;
use crate::recipe::{Calibration, CalibrationError, CameraInfo};

/// The topic is listened to for this long before its only calibration serves frames with another `frame_id`. Until
/// then, their own may be about to come, even from a driver that sends it once a second.
const LISTENING: Nanos = 3 * SECOND / 2;
/// A topic may carry so many `frame_id`s, and so many of the camera's frames are remembered.
const MOST_IDS: usize = 1024;
const MOST_FRAMES: usize = 256;

/// A `camera_info`, and whether frames can be rectified by it.
pub(crate) struct ReceivedInfo {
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

pub(crate) type InfoOrMissing = Result<Arc<ReceivedInfo>, Missing>;

/// The place for one frame's calibration.
#[derive(Clone, Default)]
pub(crate) struct Ticket(Arc<OnceLock<InfoOrMissing>>);

impl Ticket {
    pub fn get(&self) -> Option<&InfoOrMissing> {
        self.0.get()
    }
}

/// A frame whose ticket is still empty.
struct Undecided {
    frame_id: String,
    frame: Timing,
    ticket: Ticket,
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
#[derive(Default)]
pub(crate) struct Calibrations {
    /// Its place among the rig's image topics.
    pub camera: usize,
    /// By `frame_id`.
    histories: BTreeMap<String, InfoHistory>,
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
    undecided: Vec<Undecided>,
    wake: Option<Nanos>,
    pub demand: Demand,
    /// The longest that a frame waits for its own.
    pub timeout: Nanos,
}

impl Calibrations {
    /// For the camera at this place among a rig's image topics.
    pub fn for_camera(topics: &[String], camera: usize) -> Self {
        let mut neighbours = BTreeMap::new();
        for (other, topic) in topics.iter().enumerate() {
            let is_same_camera = without_transport(topic) == without_transport(&topics[camera]);
            if !is_same_camera && camera_info_beside(topic) == camera_info_beside(&topics[camera]) {
                neighbours.insert(other, None);
            }
        }
        Self { camera, neighbours, ..Default::default() }
    }

    /// Call [`decide`](Self::decide) after this.
    pub fn note_info(&mut self, label: &Label, info: CameraInfo, now: Nanos) {
        self.first_heard.get_or_insert(now);
        let message = Timing { stamp: label.stamp, arrived: now };
        if let Some(history) = self.histories.get_mut(&label.frame_id) {
            return history.note(message, info);
        }
        // A lone calibration has been renamed, as when its driver is restarted with other settings.
        let is_replaced = |(id, history): (&String, &InfoHistory)| *id != self.frame_id && history.has_ended(now);
        if self.histories.len() == 1 && self.histories.iter().all(is_replaced) {
            self.histories.clear();
            self.first_heard = Some(now);
        }
        if self.histories.len() == MOST_IDS {
            let quietest = self.histories.iter().min_by_key(|(_, history)| history.last_arrival());
            let quietest = quietest.map(|(id, _)| id.clone()).unwrap_or_default();
            self.histories.remove(&quietest);
        }
        self.histories.insert(label.frame_id.clone(), InfoHistory::new(message, info));
    }

    /// For a recording, before its start: the first message with each `frame_id` also serves the frames before it.
    pub fn foresee(&mut self, label: &Label, info: CameraInfo) {
        self.is_recorded = true;
        if !self.histories.contains_key(&label.frame_id) {
            // It counts as heard so long before the start that no frame waits for a better one.
            self.note_info(label, info, -LISTENING);
        }
    }

    /// Call [`decide`](Self::decide) after this.
    pub fn note_frame(&mut self, label: &Label, now: Nanos) -> Ticket {
        let frame = Timing { stamp: label.stamp, arrived: now };
        // When a bag loops, the frames of the earlier pass say nothing of this one.
        self.frames.retain(|earlier| earlier.stamp < frame.stamp);
        push_bounded(&mut self.frames, frame, MOST_FRAMES);
        self.frame_id.clone_from(&label.frame_id);
        self.histories.values_mut().for_each(|history| history.compare_clocks(frame));
        let ticket = Ticket::default();
        self.undecided.push(Undecided { frame_id: label.frame_id.clone(), frame, ticket: ticket.clone() });
        ticket
    }

    /// Learns the `frame_id` of any camera of the rig, in case that is a neighbour.
    pub fn note_frame_id(&mut self, camera: usize, frame_id: &str) {
        if let Some(latest) = self.neighbours.get_mut(&camera) {
            frame_id.clone_into(latest.get_or_insert_default());
        }
    }

    /// Fills in the tickets of the frames that have nothing more to wait for.
    pub fn decide(&mut self, now: Nanos) {
        self.wake = None;
        for undecided in std::mem::take(&mut self.undecided) {
            let assignment = self.assign(&undecided, now);
            match assignment.wait_until {
                Some(time) if time > now && self.may_wait(&undecided.frame_id) => {
                    self.wake = Some(self.wake.unwrap_or(time).min(time));
                    self.undecided.push(undecided);
                }
                _ => _ = undecided.ticket.0.set(assignment.info),
            }
        }
    }

    /// Ends the wait of this frame, because there is no more room to hold it.
    pub fn decide_now(&mut self, ticket: &Ticket, now: Nanos) {
        let Some(place) = self.undecided.iter().position(|it| Arc::ptr_eq(&it.ticket.0, &ticket.0)) else { return };
        let undecided = self.undecided.remove(place);
        let info = self.assign(&undecided, now).info;
        _ = ticket.0.set(info.map_err(|why| if why == Missing::Late { Missing::NoRoom } else { why }));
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

    /// The only history on a topic that no other camera uses, or else that of this `frame_id`.
    fn history_for(&self, frame_id: &str) -> Option<(&String, &InfoHistory)> {
        let is_lone = self.histories.len() == 1 && self.neighbours.is_empty();
        if is_lone { self.histories.first_key_value() } else { self.histories.get_key_value(frame_id) }
    }

    fn assign(&self, &Undecided { ref frame_id, frame, .. }: &Undecided, now: Nanos) -> Assignment {
        let deadline = frame.arrived + self.timeout;
        let Some(first_heard) = self.first_heard else { return Assignment::until(deadline, Err(Missing::NoneYet)) };
        let Some((id, history)) = self.history_for(frame_id) else {
            let offered = shortened(&format!("{:?}", Vec::from_iter(self.histories.keys().take(16))));
            return Assignment::until(deadline, Err(Missing::ForOthers { offered, wanted: shortened(frame_id) }));
        };
        if id != frame_id && !id.is_empty() && now < first_heard + LISTENING {
            return Assignment::until(first_heard + LISTENING, Err(Missing::Listening));
        }
        if history.has_varied && self.neighbours.values().flatten().any(|neighbours_id| neighbours_id == id) {
            return history.assign_by_exact_stamp(frame, self.timeout);
        }
        let mut assignment = history.assign(frame, &self.frames, self.timeout);
        // A neighbour that has sent no frame yet may turn out to have the same `frame_id`.
        let may_be_contested = history.has_varied && self.neighbours.values().any(Option::is_none);
        if may_be_contested || (self.is_recorded && history.is_behind(frame)) {
            assignment.wait_until = Some(deadline);
        }
        assignment
    }
}
