//! Decides what goes into each batch, for the node and for bags alike. It takes its time as an argument.
//!
//! Frames are matched as soon as they arrive. A batch is then held until each of its frames has its calibration.

use super::announced::AnnouncedBatch;
use super::calibrations::{Calibrations, Demand};
use super::matcher::{Matcher, Trouble};
use super::regions::{Miss, RegionMatcher};
use super::{Backlog, Calibrated, FrameSet, Label, Nanos, Room, nanos};
use crate::recipe::{CameraInfo, Stack};
use crate::settings::{CameraOptions, Settings};

/// So many batches may wait for their calibrations, unless `queue_size` is more.
const MOST_HELD: usize = 64;

/// A camera's message, as it arrives.
pub(crate) struct IncomingFrame<T> {
    pub camera: usize,
    pub label: Label,
    pub message: T,
    pub bytes: usize,
    /// The time on the clock that the cameras should have, if there is one.
    pub clock: Option<Nanos>,
}

pub(crate) struct Batcher<T> {
    /// Frames go to `regions` if this is set, and to `matcher` otherwise.
    use_regions: bool,
    /// A stack's boxes are for all its cameras, so its frames are matched before they go to `regions`.
    is_stacked: bool,
    matcher: Matcher<Calibrated<T>>,
    regions: RegionMatcher<Calibrated<T>>,
    announced: AnnouncedBatch<Calibrated<T>>,
    /// One for each camera.
    calibrations: Vec<Calibrations>,
    /// The batches that wait for their calibrations.
    held: Backlog<FrameSet<Calibrated<T>>>,
    room: Room,
    /// The frames that it was given, and has neither passed on nor reported as dropped.
    unaccounted: usize,
}

/// After each `push`, `push_boxes` or `push_info`, call [`next`](Self::next) until it gives nothing.
impl<T: Clone> Batcher<T> {
    /// `calibrations` has one for each camera. `queue` is the room of the queue that the batches go to.
    pub fn new(calibrations: Vec<Calibrations>, settings: &Settings, queue: Room) -> Self {
        let (options, is_stacked) = (&settings.cameras, settings.recipe.stack == Stack::Channels);
        let cameras = calibrations.len();
        let mut batcher = Self {
            use_regions: options.use_regions,
            is_stacked,
            matcher: Matcher::new(cameras, options, queue),
            regions: RegionMatcher::new(if is_stacked { 1 } else { cameras }, options, queue),
            announced: AnnouncedBatch::new(&[], 0),
            calibrations,
            held: Backlog::default(),
            room: Room { items: queue.items.max(MOST_HELD), bytes: queue.bytes.saturating_mul(cameras) },
            unaccounted: 0,
        };
        batcher.configure(options);
        batcher
    }

    pub fn configure(&mut self, options: &CameraOptions) {
        self.matcher.configure(options);
        self.regions.timeout = nanos(options.camera_timeout);
        for calibrations in &mut self.calibrations {
            calibrations.timeout = nanos(options.camera_timeout);
        }
    }

    pub fn set_demand(&mut self, camera: usize, demand: Demand) {
        self.calibrations[camera].demand = demand;
    }

    pub fn push(&mut self, IncomingFrame { camera, label, message, bytes, clock }: IncomingFrame<T>, now: Nanos) {
        self.unaccounted += 1;
        let place_in_rig = self.calibrations[camera].camera;
        for calibrations in &mut self.calibrations {
            calibrations.note_frame_id(place_in_rig, &label.frame_id);
        }
        let ticket = self.calibrations[camera].note_frame(&label, now);
        let frame = Calibrated { message, label: label.clone(), ticket };
        if self.announced.awaits(camera, now) {
            if let Some((set, bytes)) = self.announced.push(camera, frame, bytes) {
                self.held.push(set, bytes);
            }
            return;
        }
        // A frame that the replay has not announced cancels its announcement.
        self.announce(&[], now);
        if self.use_regions && !self.is_stacked {
            self.regions.push(camera, label, frame, bytes);
        } else {
            self.matcher.clock_offset = clock.map(|clock| clock.saturating_sub(now));
            self.matcher.push(camera, label.stamp, frame, bytes, now);
        }
    }

    pub fn push_boxes(&mut self, label: Label, boxes: Vec<[f64; 4]>, now: Nanos) {
        self.regions.push_boxes(label, boxes, now);
    }

    pub fn push_info(&mut self, camera: usize, label: &Label, info: CameraInfo, now: Nanos) {
        self.calibrations[camera].note_info(label, info, now);
    }

    /// Makes the next frame of each of these cameras one batch, whatever the matcher would say.
    pub fn announce(&mut self, cameras: &[bool], now: Nanos) {
        self.announced = AnnouncedBatch::new(cameras, now);
    }

    /// The next batch that can be decided by `now`, and its size in bytes.
    pub fn next(&mut self, now: Nanos) -> Option<(FrameSet<Calibrated<T>>, usize)> {
        for calibrations in &mut self.calibrations {
            calibrations.decide(now);
        }
        while let Some((frames, bytes)) = self.matcher.next(now) {
            let set = FrameSet::of_frames(frames.into_iter().enumerate());
            let first_label = set.present().next().map(|(_, first)| &first.label);
            match first_label.filter(|_| self.use_regions).cloned() {
                Some(label) => self.regions.push_set(0, label, set, bytes),
                None => self.held.push(set, bytes),
            }
        }
        while let Some((set, bytes)) = self.regions.next(now) {
            self.held.push(set, bytes);
        }
        let oldest = self.held.iter().next()?;
        if self.held.is_over(self.room) {
            for (camera, frame) in oldest.present() {
                self.calibrations[camera].decide_now(&frame.ticket, now);
            }
        }
        if oldest.present().any(|(_, frame)| frame.ticket.get().is_none()) {
            return None;
        }
        self.unaccounted -= oldest.new_frames();
        self.held.pop()
    }

    /// When to call [`next`](Self::next) again if nothing comes.
    pub fn wake(&self) -> Option<Nanos> {
        let of_calibrations = self.calibrations.iter().filter_map(Calibrations::wake);
        of_calibrations.chain(self.matcher.wake()).chain(self.regions.wake()).min()
    }

    /// How many frames it has dropped since the last call.
    pub fn take_dropped(&mut self) -> usize {
        let matched: usize = self.held.iter().map(FrameSet::new_frames).sum();
        let waiting = self.matcher.waiting() + self.regions.waiting() + self.announced.waiting() + matched;
        std::mem::replace(&mut self.unaccounted, waiting) - waiting
    }

    /// Drops the frames that it holds, and forgets their rates. The calibrations stay.
    pub fn reset(&mut self) {
        self.announce(&[], 0);
        self.held = Backlog::default();
        self.matcher.reset();
        self.regions.reset();
    }

    pub fn trouble(&self) -> Trouble {
        self.matcher.trouble()
    }

    /// The lists of boxes that have found no frame since the last call.
    pub fn take_misses(&mut self) -> Vec<Miss> {
        std::mem::take(&mut self.regions.misses)
    }
}
