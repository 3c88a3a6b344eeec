//! What keeps cameras from making good batches, and the words for it.

use std::time::Duration;

use crate::pipeline::{Nanos, SECOND, Timing, duration};

/// Frames that were taken together arrive up to about this far apart, whatever tolerance their stamps have.
pub(super) const ARRIVAL_NOISE: Nanos = SECOND / 40;
/// One camera's frames may well take this much longer to arrive than another's.
const USUAL_DELAY: Nanos = SECOND / 10;

/// Why cameras that are all sending make no batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mismatch {
    /// Their nearest frames are further apart than the tolerance.
    Apart { cameras: [usize; 2], gap: Duration },
    /// Of two frames that arrive together, one has a much older stamp.
    Behind { behind: usize, ahead: usize, by: Duration },
}

impl Mismatch {
    /// The cause and the fix, with each camera called by its `topic`.
    pub fn explain<'a>(self, topic: impl Fn(usize) -> &'a str) -> String {
        match self {
            Self::Apart { cameras: [a, b], gap } => format!(
                "the nearest frames of {} and {} are {gap:.3?} apart, and no batch fits `sync_tolerance`: raise that, or \
                 trigger the cameras together",
                topic(a),
                topic(b)
            ),
            Self::Behind { behind, ahead, by } => format!(
                "the cameras' stamps differ by {by:.3?}: those of {} are behind those of {}. If their clocks differ, \
                 synchronise them or set `match_by: arrival`; a `sync_tolerance` well above that difference does the \
                 same. If the frames really come that late, raise `camera_timeout`, with `queue_size` and \
                 `queue_memory` to hold the others for so long",
                topic(behind),
                topic(ahead)
            ),
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Trouble {
    pub stalled: Vec<usize>,
    pub mismatch: Option<Mismatch>,
    pub skew: Option<Skew>,
}

/// How much older one camera's frames are than another's when they arrive. If that is because their clocks differ,
/// frames with equal stamps are matched though they were not taken together.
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
        let (youngest, ahead) = ages().min()?;
        let (oldest, behind) = ages().max()?;
        let margin = tolerance.max(ARRIVAL_NOISE);
        // Where every frame is from the future, it may be the node's clock that is wrong.
        let is_proven = clock_offset.is_some() && youngest < -margin && oldest >= -ARRIVAL_NOISE;
        let by = oldest.saturating_sub(youngest);
        let allowed = if is_proven { margin } else { tolerance.max(USUAL_DELAY) };
        (by > allowed).then(|| Self { ahead, behind, by: duration(by), is_proven })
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
