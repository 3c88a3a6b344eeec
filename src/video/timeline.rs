//! Finds the losses that the headers hide.
//!
//! A picture's numbers start again at each key frame, and wrap round. So if a whole group of pictures is lost, from the
//! middle of one to the middle of the next, the headers fit. The stamps then show that more time has passed than the
//! headers account for. A shorter pause can hide no loss, and is the camera's own.

use std::collections::VecDeque;

use super::Packet;
use super::header::{Header, Kind, Order};

/// The camera's period is judged from so many packets.
const STEPS: usize = 15;
/// A camera often skips one frame, and hardly ever sends two key frames in a row.
const SHORTEST_GROUP: u32 = 2;

#[derive(Default)]
pub(super) struct Timeline {
    last: Option<Moment>,
    steps: VecDeque<Step>,
    /// Whether the sender has been seen to count its pictures, which leaves no doubt.
    has_counter: bool,
}

#[derive(Clone, Copy)]
struct Moment {
    order: Option<Order>,
    stamp: i64,
    counter: Option<u64>,
}

/// From one packet to the next.
#[derive(Clone, Copy)]
struct Step {
    /// By the headers. It is negative for a B-frame that is shown earlier.
    pictures: i32,
    nanoseconds: f64,
}

impl Timeline {
    /// Notes the next picture, and says whether it can directly follow the last. Its group has had `group` pictures.
    pub fn advance(&mut self, header: &Header, packet: &Packet, group: u32) -> bool {
        let now = Moment { order: header.order, stamp: packet.stamp, counter: packet.counter() };
        let Some(last) = self.last.replace(now).filter(|_| header.kind != Kind::ClosedKey) else { return false };
        let pictures = now.order.zip(last.order).map_or(1, |(now, last)| now.pictures_after(last));
        let step = Step { pictures, nanoseconds: now.stamp.saturating_sub(last.stamp) as f64 };
        // The order count wraps later than the ids do, and so shows a whole cycle of those that was lost.
        if pictures == 0 || pictures.unsigned_abs() >= header.cycle * 3 / 4 {
            return false;
        }

        let counted = now.counter.zip(last.counter).map(|(now, last)| now.wrapping_sub(last).cast_signed());
        let had_counter = self.has_counter && counted.is_some();
        self.has_counter = counted.is_some_and(|counted| counted == 1 || counted == i64::from(pictures));
        let fits = self.has_counter || (!had_counter && self.fits(step, group.clamp(SHORTEST_GROUP, header.cycle)));
        if self.steps.len() == STEPS {
            self.steps.pop_front();
        }
        self.steps.push_back(step);
        fits
    }

    /// `least_hidden` is the fewest pictures whose loss the headers would not show.
    fn fits(&self, step: Step, least_hidden: u32) -> bool {
        let Some(period) = self.typical(|step| step.nanoseconds / f64::from(step.pictures)) else { return true };
        let is_near =
            |expected: f64, unit: f64| (step.nanoseconds - expected).abs() < (f64::from(least_hidden) - 0.5) * unit;
        if is_near(period * f64::from(step.pictures), period) {
            return true;
        }
        // A gateway stamps its packets as they come, and not by when their pictures were taken. A B-frame proves that.
        let never_step_back = self.steps.iter().all(|step| step.nanoseconds >= 0.0);
        let has_b_frame = self.steps.iter().any(|step| step.pictures < 0);
        let interval = self.typical(|step| step.nanoseconds).unwrap_or(period);
        never_step_back && is_near(interval, if has_b_frame { interval } else { period })
    }

    /// The median length of this time over the steps. Stamps that repeat say nothing of it.
    fn typical(&self, time: fn(&Step) -> f64) -> Option<f64> {
        let mut times: Vec<f64> = self.steps.iter().map(|step| time(step).abs()).filter(|&time| time > 0.0).collect();
        times.sort_by(f64::total_cmp);
        times.get(times.len().checked_sub(1)? / 2).copied()
    }
}
