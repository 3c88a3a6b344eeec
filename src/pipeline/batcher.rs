//! Decides what goes into each batch, for the node and for bags alike. It takes its time as an argument.
//!
//! Frames are matched as soon as they arrive. A batch is then held until each of its frames has its calibration.

use super::calibrations::{Calibrations, Demand};
use super::dictation::Dictation;
use super::matcher::{Matcher, Trouble};
use super::regions::{Miss, RegionMatcher};
use super::settings::CameraOptions;
use super::{Backlog, Calibrated, Label, Nanos, Room, Work, nanos};
use crate::recipe::CameraInfo;

/// So many batches may wait for their calibrations, unless `queue_size` is more.
const MOST_HELD: usize = 64;

/// A camera's message, as it arrives.
pub(crate) struct Arrived<T> {
    pub camera: usize,
    pub label: Label,
    pub message: T,
    pub bytes: usize,
    /// The time on the clock that the cameras should have, if there is one.
    pub clock: Option<Nanos>,
}

enum Grouping<T> {
    /// A frame of each camera makes a batch.
    Cameras(Matcher<T>),
    /// A list of boxes and their frame make one.
    Regions(RegionMatcher<T>),
}

pub(crate) struct Batcher<T> {
    grouping: Grouping<Calibrated<T>>,
    dictation: Dictation<Calibrated<T>>,
    /// One for each camera.
    calibrations: Vec<Calibrations>,
    held: Backlog<Work<Calibrated<T>>>,
    room: Room,
}

impl<T: Clone> Batcher<T> {
    /// `calibrations` has one for each camera. `queue` is the room of the queue that the batches go to.
    pub fn new(calibrations: Vec<Calibrations>, options: &CameraOptions, queue: Room) -> Self {
        let cameras = calibrations.len();
        let grouping = match options.use_regions {
            false => Grouping::Cameras(Matcher::new(cameras, options, queue)),
            true => Grouping::Regions(RegionMatcher::new(cameras, options, queue)),
        };
        let room = Room { items: queue.items.max(MOST_HELD), bytes: queue.bytes.saturating_mul(cameras) };
        let mut batcher =
            Self { grouping, dictation: Dictation::new(&[], 0), calibrations, held: Backlog::default(), room };
        batcher.configure(options);
        batcher
    }

    pub fn configure(&mut self, options: &CameraOptions) {
        self.calibrations.iter_mut().for_each(|it| it.timeout = nanos(options.camera_timeout));
        match &mut self.grouping {
            Grouping::Cameras(matcher) => matcher.configure(options),
            Grouping::Regions(matcher) => matcher.configure(options),
        }
    }

    pub fn set_demand(&mut self, camera: usize, demand: Demand) {
        self.calibrations[camera].demand = demand;
    }

    /// Adds a frame that has arrived `now`. Call [`next`](Self::next) afterwards until it gives nothing.
    pub fn push(&mut self, Arrived { camera, label, message, bytes, clock }: Arrived<T>, now: Nanos) {
        let number = self.calibrations[camera].camera;
        self.calibrations.iter_mut().for_each(|it| it.note_rigs_frame(number, &label.frame_id));
        let frame = Calibrated { message, ticket: self.calibrations[camera].note_frame(&label, now) };
        if self.dictation.awaits(camera, now) {
            if let Some((work, bytes)) = self.dictation.push(camera, frame, bytes) {
                self.held.push(work, bytes);
            }
            return;
        }
        self.dictate(&[], now);
        match &mut self.grouping {
            Grouping::Cameras(matcher) => {
                matcher.clock_offset = clock.map(|clock| clock.saturating_sub(now));
                matcher.push(camera, label.stamp, frame, bytes, now);
            }
            Grouping::Regions(matcher) => matcher.push(camera, label, frame, bytes),
        }
    }

    /// Likewise for a list of boxes.
    pub fn push_boxes(&mut self, label: Label, boxes: Vec<[f64; 4]>, now: Nanos) {
        if let Grouping::Regions(matcher) = &mut self.grouping {
            matcher.push_boxes(label, boxes, now);
        }
    }

    /// Likewise for a message on a camera's `camera_info` topic.
    pub fn push_info(&mut self, camera: usize, label: &Label, info: CameraInfo, now: Nanos) {
        self.calibrations[camera].note_info(label, info, now);
    }

    /// Makes the next frame of each of these cameras one batch, whatever the matcher would say.
    pub fn dictate(&mut self, cameras: &[bool], now: Nanos) {
        self.dictation = Dictation::new(cameras, now);
    }

    /// The next batch that can be decided by `now`, and its size in bytes.
    pub fn next(&mut self, now: Nanos) -> Option<(Work<Calibrated<T>>, usize)> {
        self.calibrations.iter_mut().for_each(|calibrations| calibrations.decide(now));
        while let Some((work, bytes)) = self.next_matched(now) {
            self.held.push(work, bytes);
        }
        let oldest = self.held.iter().next()?;
        if self.held.is_over(self.room) {
            oldest.present().for_each(|(camera, frame)| self.calibrations[camera].decide_now(&frame.ticket, now));
        }
        let is_ready = oldest.present().all(|(_, frame)| frame.ticket.get().is_some());
        if is_ready { self.held.pop() } else { None }
    }

    fn next_matched(&mut self, now: Nanos) -> Option<(Work<Calibrated<T>>, usize)> {
        match &mut self.grouping {
            Grouping::Cameras(matcher) => {
                matcher.next(now).map(|(frames, bytes)| (Work::of_frames(frames.into_iter().enumerate()), bytes))
            }
            Grouping::Regions(matcher) => matcher.next(now),
        }
    }

    /// When to call [`next`](Self::next) again if nothing comes.
    pub fn wake(&self) -> Option<Nanos> {
        let of_matcher = match &self.grouping {
            Grouping::Cameras(matcher) => matcher.wake(),
            Grouping::Regions(matcher) => matcher.wake(),
        };
        self.calibrations.iter().filter_map(Calibrations::wake).chain(of_matcher).min()
    }

    /// The frames that it holds. Any other that it was given has been in a batch, or has been dropped.
    pub fn waiting(&self) -> usize {
        let unmatched = match &self.grouping {
            Grouping::Cameras(matcher) => matcher.waiting(),
            Grouping::Regions(matcher) => matcher.waiting(),
        };
        unmatched + self.dictation.waiting() + self.held.iter().map(Work::new_frames).sum::<usize>()
    }

    /// Drops the frames that it holds, and forgets their rates. The calibrations stay.
    pub fn reset(&mut self) {
        self.dictate(&[], 0);
        self.held = Backlog::default();
        match &mut self.grouping {
            Grouping::Cameras(matcher) => matcher.reset(),
            Grouping::Regions(matcher) => matcher.reset(),
        }
    }

    pub fn trouble(&self) -> Trouble {
        if let Grouping::Cameras(matcher) = &self.grouping { matcher.trouble() } else { Trouble::default() }
    }

    /// The lists of boxes that have found no frame since the last call.
    pub fn take_misses(&mut self) -> Vec<Miss> {
        if let Grouping::Regions(matcher) = &mut self.grouping { matcher.take_misses() } else { Vec::new() }
    }
}
