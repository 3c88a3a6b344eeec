//! Tells from the last tensor whether the next will be written so quickly that it can be announced beforehand.

use std::sync::Arc;
use std::time::Duration;

use crate::engine::Batch;
use crate::plan::Plan;

/// A reader would notice a longer wait.
const QUICK: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Pace {
    /// The last batch, if it was quick.
    last: Option<QuickBatch>,
    /// Whether the batches now differ from the last one in nothing but their boxes, whose plans are always new.
    pub are_only_boxes_new: bool,
}

struct QuickBatch {
    plans: Vec<Arc<Plan>>,
    windows: Option<usize>,
    time: Duration,
}

impl Pace {
    pub fn note(&mut self, batch: &Batch, time: Duration) {
        let describe = || QuickBatch { plans: batch.plans().cloned().collect(), windows: batch.windows(), time };
        self.last = (time < QUICK).then(describe);
    }

    /// Work of a new kind never counts as quick, since the driver may have to compile a kernel for it. New boxes are of
    /// the same kind only if they have windows: a box with a plan of its own may get another filter.
    pub fn will_be_quick(&self, batch: &Batch) -> bool {
        let Some(last) = &self.last else { return false };
        if self.are_only_boxes_new
            && let (Some(boxes), Some(last_boxes)) = (batch.windows(), last.windows)
        {
            return last.time * (boxes as u32) < QUICK * last_boxes as u32;
        }
        batch.plans().map(Arc::as_ptr).eq(last.plans.iter().map(Arc::as_ptr))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Backend, Engine, EngineOptions, Entry};
    use crate::frame::Frame;
    use crate::recipe::Recipe;

    #[test]
    fn new_boxes_are_quick_while_their_number_allows_it() {
        let mut engine = Engine::new(&EngineOptions { backend: Backend::Cpu, ..Default::default() }).unwrap();
        let frame = Frame::packed(8, 8, "mono8", &[0; 64]).unwrap();
        let boxes = [[0.0, 0.0, 4.0, 4.0], [1.0, 1.0, 8.0, 6.0], [2.0, 2.0, 5.0, 7.0], [0.0, 3.0, 6.0, 8.0]];
        let mut plan = |boxes| engine.plan(&Recipe::default(), [Entry::from(frame).with_boxes(boxes)]).unwrap();
        let (first, other, three) = (plan(&boxes[..1]), plan(&boxes[1..2]), plan(&boxes[1..]));
        let outside = plan(&[[20.0, 20.0, 30.0, 30.0]]);
        let expectations = |pace: &Pace| [&first, &other, &three].map(|batch| pace.will_be_quick(batch));

        let mut pace = Pace::default();
        assert_eq!(expectations(&pace), [false; 3]);
        pace.note(&first, QUICK / 2);
        assert_eq!(expectations(&pace), [true, false, false]);
        pace.are_only_boxes_new = true;
        assert_eq!(expectations(&pace), [true, true, false]);
        pace.note(&first, QUICK);
        assert_eq!(expectations(&pace), [false; 3]);
        // A box outside the frame is padding, which runs another kernel.
        pace.note(&outside, QUICK / 100);
        assert_eq!(expectations(&pace), [false; 3]);
    }
}
