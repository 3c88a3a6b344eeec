//! Gives each list of boxes the frame that it was found in.

use std::cell::Cell;

use super::{Backlog, FrameSet, Label, Nanos, Room, SECOND, nanos};
use crate::params::shortened;
use crate::settings::CameraOptions;

/// So many frames of each camera are kept, and so many lists wait, unless `queue_size` is more.
const MOST_KEPT: usize = 64;

/// A list of boxes that found no frame.
#[derive(Clone, Debug, thiserror::Error)]
#[error("for the stamp {}.{:09} of {:?}, {cause}", label.stamp / SECOND, label.stamp % SECOND, shortened(&label.frame_id))]
pub(crate) struct Miss {
    label: Label,
    cause: MissCause,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
enum MissCause {
    #[error("it is older than the frames that are kept: raise `queue_size` above 64, and `queue_memory`")]
    TooOld,
    #[error("no such frame came: give the regions the header of the frame that they were found in")]
    NeverCame,
    #[error("no camera has that frame_id: give the regions their frame's whole header")]
    OtherFrameId,
    #[error("several frames have that header: give each its own stamp, and each camera its frame_id")]
    Ambiguous,
}

impl Miss {
    pub fn is_for_another_camera(&self) -> bool {
        self.cause == MissCause::OtherFrameId
    }
}

struct KeptFrame<T> {
    label: Label,
    /// One frame, or all those of a stack.
    set: FrameSet<T>,
    bytes: usize,
    was_used: Cell<bool>,
}

struct BoxList {
    label: Label,
    boxes: Vec<[f64; 4]>,
    arrived: Nanos,
}

pub(crate) struct RegionMatcher<T> {
    /// The latest frames of each camera. A frame stays after its use, since more boxes may come for it.
    frames: Vec<Backlog<KeptFrame<T>>>,
    lists: Vec<BoxList>,
    pub misses: Vec<Miss>,
    room: Room,
    /// The longest that a list waits for its frame.
    pub timeout: Nanos,
}

impl<T: Clone> RegionMatcher<T> {
    pub fn new(cameras: usize, options: &CameraOptions, queue: Room) -> Self {
        Self {
            frames: (0..cameras).map(|_| Backlog::default()).collect(),
            lists: Vec::new(),
            misses: Vec::new(),
            room: queue.for_at_least(MOST_KEPT),
            timeout: nanos(options.camera_timeout),
        }
    }

    fn kept(&self) -> impl Iterator<Item = &KeptFrame<T>> {
        self.frames.iter().flat_map(Backlog::iter)
    }

    /// The frames that it holds, and that no boxes have come for.
    pub fn waiting(&self) -> usize {
        self.kept().filter(|kept| !kept.was_used.get()).map(|kept| kept.set.new_frames()).sum()
    }

    pub fn reset(&mut self) {
        self.frames.fill_with(Backlog::default);
        self.lists.clear();
    }

    pub fn wake(&self) -> Option<Nanos> {
        self.lists.first().map(|list| list.arrived + self.timeout)
    }

    pub fn push(&mut self, camera: usize, label: Label, frame: T, bytes: usize) {
        self.push_set(camera, label, FrameSet::of_frames([(camera, Some(frame))]), bytes);
    }

    /// The frames are found by this camera's label.
    pub fn push_set(&mut self, camera: usize, label: Label, set: FrameSet<T>, bytes: usize) {
        let frames = &mut self.frames[camera];
        // When a bag loops, the earlier pass has the same stamps. A frame that is merely late has a stamp of its own.
        let goes_back = frames.iter().last().is_some_and(|last| label.stamp < last.label.stamp);
        let is_repeated = frames.iter().any(|kept| kept.label.stamp == label.stamp);
        let is_oldest = frames.iter().all(|kept| label.stamp < kept.label.stamp);
        if goes_back && (is_repeated || is_oldest) {
            frames.retain(|kept| kept.label.stamp < label.stamp);
        }
        frames.push(KeptFrame { label, set, bytes, was_used: false.into() }, bytes);
        while frames.pop_surplus(self.room).is_some() {}
    }

    pub fn push_boxes(&mut self, label: Label, boxes: Vec<[f64; 4]>, now: Nanos) {
        self.lists.push(BoxList { label, boxes, arrived: now });
    }

    /// The next list whose frame is here, and that frame's size in bytes. A list may come before its frame.
    pub fn next(&mut self, now: Nanos) -> Option<(FrameSet<T>, usize)> {
        let mut index = 0;
        while let Some(list) = self.lists.get(index) {
            let is_overdue = now - list.arrived >= self.timeout || self.lists.len() > self.room.items;
            match self.find(&list.label) {
                Ok(kept) => {
                    let set = FrameSet::of_frames(kept.set.frames.clone());
                    let bytes = kept.bytes;
                    let is_repeat = kept.was_used.replace(true);
                    let boxes = Some(self.lists.remove(index).boxes);
                    return Some((FrameSet { boxes, is_repeat, ..set }, bytes));
                }
                Err(cause) if is_overdue || cause == MissCause::Ambiguous => {
                    self.misses.push(Miss { label: self.lists.remove(index).label, cause });
                }
                Err(_) => index += 1,
            }
        }
        None
    }

    fn find(&self, label: &Label) -> Result<&KeptFrame<T>, MissCause> {
        // Cameras that are triggered together have the same stamps, so only a lone camera needs no `frame_id`.
        let accepts_any_id = self.frames.len() == 1 && label.frame_id.is_empty();
        let of_camera = || self.kept().filter(|kept| accepts_any_id || kept.label.frame_id == label.frame_id);
        let mut found = of_camera().filter(|kept| kept.label.stamp == label.stamp);
        if let Some(first) = found.next() {
            return if found.next().is_none() { Ok(first) } else { Err(MissCause::Ambiguous) };
        }
        Err(match of_camera().next() {
            Some(oldest) if label.stamp < oldest.label.stamp && label.stamp != 0 => MissCause::TooOld,
            None if self.kept().next().is_some() => MissCause::OtherFrameId,
            _ => MissCause::NeverCame,
        })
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

    fn ask(matcher: &mut RegionMatcher<(usize, Nanos)>, label: Label) -> Result<(usize, Nanos), MissCause> {
        matcher.push_boxes(label, Vec::new(), 0);
        match matcher.next(SECOND) {
            Some((set, _)) => Ok(set.frames[0].1.unwrap()),
            None => Err(matcher.misses.pop().unwrap().cause),
        }
    }

    #[test]
    fn boxes_get_their_own_frame_or_none() {
        let mut one = holding(1, &[(0, 10), (0, 20), (0, 30), (0, 40)]);
        let found = [30, 30, 10, 25].map(|stamp| ask(&mut one, label(stamp, "")));
        assert_eq!(found, [Ok((0, 30)), Ok((0, 30)), Err(MissCause::TooOld), Err(MissCause::NeverCame)]);
        assert_eq!(one.waiting(), 2);
        assert_eq!(ask(&mut one, label(30, "right")), Err(MissCause::OtherFrameId));
        assert_eq!(ask(&mut holding(1, &[(0, 10), (0, 30), (0, 20)]), label(30, "left")), Ok((0, 30)));

        let mut two = holding(2, &[(0, 10), (1, 10)]);
        let found = ["right", "left", "top"].map(|frame_id| ask(&mut two, label(10, frame_id)));
        assert_eq!(found, [Ok((1, 10)), Ok((0, 10)), Err(MissCause::OtherFrameId)]);
    }

    #[test]
    fn a_repeated_stamp_is_no_guide_unless_time_has_jumped_back() {
        assert_eq!(ask(&mut holding(1, &[(0, 0), (0, 0)]), label(0, "")), Err(MissCause::Ambiguous));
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
