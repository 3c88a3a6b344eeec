//! Gives each list of boxes the frame that it was found in.

use std::fmt;

use super::{Backlog, Label, Nanos, Room, SECOND, Work, nanos};
use crate::params::shortened;
use crate::pipeline::settings::CameraOptions;

/// So many frames of each camera are kept, and so many lists wait, unless `queue_size` is more.
const MOST_KEPT: usize = 64;

/// A list of boxes that gave no tensor.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Miss {
    label: Label,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    Gone,
    NeverCame,
    OtherFrameId,
    Ambiguous,
}

impl Miss {
    pub fn is_for_another_camera(&self) -> bool {
        self.cause == Cause::OtherFrameId
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.cause {
            Cause::Gone => "it is older than the frames that are kept: raise `queue_size` above 64, and `queue_memory`",
            Cause::NeverCame => "no such frame came: give the regions the header of the frame that they were found in",
            Cause::OtherFrameId => "no camera has that frame_id: give the regions their frame's whole header",
            Cause::Ambiguous => {
                "several frames have that header: give each its own stamp, and each camera its frame_id"
            }
        };
        let Label { stamp, frame_id } = &self.label;
        write!(f, "for the stamp {}.{:09} of {:?}, {cause}", stamp / SECOND, stamp % SECOND, shortened(frame_id))
    }
}

struct Kept<T> {
    label: Label,
    frame: T,
    bytes: usize,
    was_used: std::cell::Cell<bool>,
}

struct Request {
    label: Label,
    boxes: Vec<[f64; 4]>,
    arrived: Nanos,
}

pub(crate) struct RegionMatcher<T> {
    /// The latest frames of each camera. A frame stays after its use, since more boxes may come for it.
    frames: Vec<Backlog<Kept<T>>>,
    requests: Vec<Request>,
    misses: Vec<Miss>,
    room: Room,
    timeout: Nanos,
}

impl<T: Clone> RegionMatcher<T> {
    pub fn new(cameras: usize, options: &CameraOptions, queue: Room) -> Self {
        Self {
            frames: (0..cameras).map(|_| Backlog::default()).collect(),
            requests: Vec::new(),
            misses: Vec::new(),
            room: Room { items: queue.items.max(MOST_KEPT), ..queue },
            timeout: nanos(options.camera_timeout),
        }
    }

    pub fn configure(&mut self, options: &CameraOptions) {
        self.timeout = nanos(options.camera_timeout);
    }

    fn kept(&self) -> impl Iterator<Item = (usize, &Kept<T>)> {
        self.frames.iter().enumerate().flat_map(|(camera, frames)| frames.iter().map(move |kept| (camera, kept)))
    }

    /// The frames that it holds, and that no boxes have come for.
    pub fn waiting(&self) -> usize {
        self.kept().filter(|(_, kept)| !kept.was_used.get()).count()
    }

    pub fn reset(&mut self) {
        self.frames.fill_with(Backlog::default);
        self.requests.clear();
    }

    pub fn wake(&self) -> Option<Nanos> {
        self.requests.first().map(|request| request.arrived + self.timeout)
    }

    pub fn take_misses(&mut self) -> Vec<Miss> {
        std::mem::take(&mut self.misses)
    }

    pub fn push(&mut self, camera: usize, label: Label, frame: T, bytes: usize) {
        let frames = &mut self.frames[camera];
        // When a bag loops, the earlier pass has the same stamps. A frame that is merely late has a stamp of its own.
        let is_repeated = || frames.iter().any(|kept| kept.label.stamp == label.stamp);
        let is_oldest = || frames.iter().all(|kept| label.stamp < kept.label.stamp);
        if frames.iter().last().is_some_and(|last| label.stamp < last.label.stamp) && (is_repeated() || is_oldest()) {
            frames.retain(|kept| kept.label.stamp < label.stamp);
        }
        frames.push(Kept { label, frame, bytes, was_used: false.into() }, bytes);
        while frames.pop_surplus(self.room).is_some() {}
    }

    pub fn push_boxes(&mut self, label: Label, boxes: Vec<[f64; 4]>, now: Nanos) {
        self.requests.push(Request { label, boxes, arrived: now });
    }

    /// The next list whose frame is here, and that frame's size in bytes. A list may come before its frame.
    pub fn next(&mut self, now: Nanos) -> Option<(Work<T>, usize)> {
        let mut index = 0;
        while let Some(request) = self.requests.get(index) {
            let must_go = now - request.arrived >= self.timeout || self.requests.len() > self.room.items;
            match self.find(&request.label) {
                Ok((camera, kept)) => {
                    let (frames, bytes) = (vec![(camera, Some(kept.frame.clone()))], kept.bytes);
                    let is_repeat = kept.was_used.replace(true);
                    let boxes = Some(self.requests.remove(index).boxes);
                    return Some((Work { frames, boxes, is_repeat, is_played: false }, bytes));
                }
                Err(cause) if must_go || cause == Cause::Ambiguous => {
                    self.misses.push(Miss { label: self.requests.remove(index).label, cause });
                }
                Err(_) => index += 1,
            }
        }
        None
    }

    fn find(&self, label: &Label) -> Result<(usize, &Kept<T>), Cause> {
        // Cameras that are triggered together have the same stamps.
        let is_of_camera = |Kept { label: own, .. }: &Kept<T>| {
            own.frame_id == label.frame_id || (self.frames.len() == 1 && label.frame_id.is_empty())
        };
        let of_camera = || self.kept().filter(|(_, kept)| is_of_camera(kept));
        let mut found = of_camera().filter(|(_, kept)| kept.label.stamp == label.stamp);
        match (found.next(), found.next(), of_camera().next()) {
            (Some(only), None, _) => Ok(only),
            (Some(_), Some(_), _) => Err(Cause::Ambiguous),
            (None, _, Some((_, oldest))) if label.stamp < oldest.label.stamp && label.stamp != 0 => Err(Cause::Gone),
            (None, _, None) if self.kept().next().is_some() => Err(Cause::OtherFrameId),
            (None, ..) => Err(Cause::NeverCame),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn label(stamp: Nanos, frame_id: &str) -> Label {
        Label { stamp, frame_id: frame_id.into() }
    }

    /// Each frame is its camera and stamp. There is room for three of a camera.
    fn holding(cameras: usize, frames: &[(usize, Nanos)]) -> RegionMatcher<(usize, Nanos)> {
        let mut matcher = RegionMatcher::new(cameras, &CameraOptions::default(), Room { items: 1, bytes: 3 });
        for &(camera, stamp) in frames {
            matcher.push(camera, label(stamp, ["left", "right"][camera]), (camera, stamp), 1);
        }
        matcher
    }

    fn ask(matcher: &mut RegionMatcher<(usize, Nanos)>, label: Label) -> Result<(usize, Nanos), Cause> {
        matcher.push_boxes(label, Vec::new(), 0);
        match matcher.next(SECOND) {
            Some((work, _)) => Ok(work.frames[0].1.unwrap()),
            None => Err(matcher.take_misses()[0].cause),
        }
    }

    #[test]
    fn boxes_get_their_own_frame_or_none() {
        let mut one = holding(1, &[(0, 10), (0, 20), (0, 30), (0, 40)]);
        let found = [30, 30, 10, 25].map(|stamp| ask(&mut one, label(stamp, "")));
        assert_eq!(found, [Ok((0, 30)), Ok((0, 30)), Err(Cause::Gone), Err(Cause::NeverCame)]);
        assert_eq!(one.waiting(), 2);
        assert_eq!(ask(&mut one, label(30, "right")), Err(Cause::OtherFrameId));
        assert_eq!(ask(&mut holding(1, &[(0, 10), (0, 30), (0, 20)]), label(30, "left")), Ok((0, 30)));

        let mut two = holding(2, &[(0, 10), (1, 10)]);
        let found = ["right", "left", "top"].map(|frame_id| ask(&mut two, label(10, frame_id)));
        assert_eq!(found, [Ok((1, 10)), Ok((0, 10)), Err(Cause::OtherFrameId)]);
    }

    #[test]
    fn a_repeated_stamp_is_no_guide_unless_time_has_jumped_back() {
        assert_eq!(ask(&mut holding(1, &[(0, 0), (0, 0)]), label(0, "")), Err(Cause::Ambiguous));
        assert_eq!(ask(&mut holding(1, &[(0, 10), (0, 20), (0, 10)]), label(10, "")), Ok((0, 10)));
    }

    #[test]
    fn boxes_wait_for_their_frame_and_hold_up_no_others() {
        let mut matcher = holding(1, &[(0, 10)]);
        matcher.push_boxes(label(20, ""), Vec::new(), 0);
        matcher.push_boxes(label(10, ""), Vec::new(), 0);
        assert_eq!(matcher.next(0).unwrap().0.frames, [(0, Some((0, 10)))]);
        assert!(matcher.next(0).is_none());
        assert_eq!(matcher.wake(), Some(SECOND / 2));
        matcher.push(0, label(20, ""), (0, 20), 1);
        assert_eq!(matcher.next(1).unwrap().0.frames, [(0, Some((0, 20)))]);
    }
}
