//! Clocks that differ by less than `camera_timeout`. Frames with equal stamps are then matched, though they were not
//! taken together.

use std::time::Duration;

use super::pairing::ARRIVAL_NOISE;
use crate::pipeline::{Nanos, SECOND, Timing, duration};

/// One camera's frames may well take this much longer to arrive than another's.
const USUAL_DELAY: Nanos = SECOND / 10;

/// How much older one camera's frames are than another's when they arrive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Skew {
    pub ahead: usize,
    pub behind: usize,
    pub by: Duration,
    /// Whether a frame is from the future, which no delay explains.
    pub is_proven: bool,
}

impl Skew {
    /// Among the frames of a batch, each with its camera. The node's own time is `clock_offset` after a frame's arrival.
    pub(super) fn among(frames: &[(usize, Timing)], tolerance: Nanos, clock_offset: Option<Nanos>) -> Option<Self> {
        let age = |frame: Timing| (frame.arrived - frame.stamp).saturating_add(clock_offset.unwrap_or(0));
        let ages = || frames.iter().map(|&(camera, frame)| (age(frame), camera));
        let ((youngest, ahead), (oldest, behind)) = ages().min().zip(ages().max())?;
        let margin = tolerance.max(ARRIVAL_NOISE);
        // Where every frame is from the future, it may be the node's clock that is wrong.
        let is_proven = clock_offset.is_some() && youngest < -margin && oldest >= -ARRIVAL_NOISE;
        let by = oldest.saturating_sub(youngest);
        let is_large = by > if is_proven { margin } else { tolerance.max(USUAL_DELAY) };
        is_large.then(|| Self { ahead, behind, by: duration(by), is_proven })
    }

    /// The cause and the fix, with each camera called by its `topic`.
    pub fn explain<'a>(self, topic: impl Fn(usize) -> &'a str) -> String {
        let Self { by, .. } = self;
        let (ahead, behind) = (topic(self.ahead), topic(self.behind));
        let fix = "synchronise the clocks, or set `match_by: arrival`";
        if self.is_proven {
            format!(
                "the clock of {ahead} is {by:.3?} ahead of that of {behind}, since its frames arrive before their \
                 stamps. They make no batch: {fix}"
            )
        } else {
            format!(
                "the frames of {behind} are {by:.3?} older than those of {ahead} when they arrive. If their clocks \
                 differ, each batch mixes two moments: {fix}. If they only come late, raise `sync_tolerance` above that"
            )
        }
    }
}
