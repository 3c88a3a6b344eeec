//! Finds the losses that the headers hide.
//!
//! A picture's numbers start again at each key frame, and wrap round. So the headers can fit although a key frame was
//! lost, with the pictures around it. The stamps then show that more time has passed than the headers account for. A
//! pause that is too short to hide such a loss is the camera's own.

use std::collections::VecDeque;

use super::Packet;
use super::groups::Groups;
use super::header::{Header, Kind, Order};
use super::{Result, VideoError};

/// The camera's pace is judged from so many packets.
const STEPS: usize = 31;
/// A rate that has just risen shows in so many.
const LATEST_STEPS: usize = 3;
/// A `pts` that moves further than this is a time, and one that miscounts more often than that in a row is no counter.
const LONGEST_COUNT: i64 = 1000;
const MOST_MISCOUNTS: u32 = 3;

#[derive(Default)]
pub(super) struct Timeline {
    last: Option<Moment>,
    steps: VecDeque<Step>,
    groups: Groups,
    /// How often in a row the sender's counter has not fitted.
    miscounts: u32,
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

/// What the stamps may tell.
#[derive(Clone, Copy)]
enum Stamping {
    /// When each picture was taken.
    Capture,
    /// When each packet came, as from a gateway. It differs only where there are B-frames.
    Arrival,
}

impl Step {
    /// How many of the camera's periods it should take.
    fn periods(self, stamping: Stamping) -> f64 {
        match stamping {
            Stamping::Capture => self.pictures.into(),
            Stamping::Arrival => 1.0,
        }
    }

    /// By how many periods it takes more or less than that.
    fn deviation(self, stamping: Stamping, period: f64) -> f64 {
        (self.nanoseconds / period - self.periods(stamping)).abs()
    }
}

impl Timeline {
    /// Notes the next picture, and fails unless it can directly follow the last.
    pub fn advance(&mut self, header: &Header, packet: &Packet) -> Result<()> {
        let now = Moment { order: header.order, stamp: packet.stamp, counter: packet.counter() };
        let last = self.last.replace(now);
        if header.kind == Kind::ClosedKey {
            self.groups.start_next();
            return Ok(());
        }
        let Some(last) = last else { return Ok(()) };
        let pictures = now.order.zip(last.order).map_or(1, |(now, last)| now.pictures_after(last));
        self.groups.advance(pictures);
        // The order count wraps later than the ids do, and so shows a whole cycle of those that was lost. B-frames make
        // shorter steps.
        if pictures == 0 || pictures.unsigned_abs() >= header.cycle * 3 / 4 {
            return Err(VideoError::AfterLoss);
        }

        let step = Step { pictures, nanoseconds: now.stamp.saturating_sub(last.stamp) as f64 };
        let counted = now.counter.zip(last.counter).map(|(now, last)| now.wrapping_sub(last).cast_signed());
        let verdict = match self.fits_counter(counted, pictures) {
            Some(true) => Ok(()),
            Some(false) => Err(VideoError::AfterLoss),
            None if self.fits(step, header) => Ok(()),
            None => Err(VideoError::AfterPause),
        };
        if self.steps.len() == STEPS {
            self.steps.pop_front();
        }
        self.steps.push_back(step);
        verdict
    }

    /// A sender that counts its packets or its pictures leaves no doubt. There is no answer for any other.
    fn fits_counter(&mut self, counted: Option<i64>, pictures: i32) -> Option<bool> {
        let counted = counted.filter(|&counted| counted != 0 && (-LONGEST_COUNT..LONGEST_COUNT).contains(&counted))?;
        let fits = counted == 1 || counted == i64::from(pictures);
        self.miscounts = if fits { 0 } else { self.miscounts.saturating_add(1) };
        (self.miscounts <= MOST_MISCOUNTS).then_some(fits)
    }

    fn fits(&self, step: Step, header: &Header) -> bool {
        let has_b_frames = self.steps.iter().any(|step| step.pictures < 0);
        let goes_back = self.steps.iter().any(|step| step.nanoseconds < 0.0);
        let may_be_capture = goes_back || !has_b_frames;
        let may_be_arrival = !goes_back;
        (may_be_capture && self.fits_as(Stamping::Capture, step, header))
            || (may_be_arrival && self.fits_as(Stamping::Arrival, step, header))
    }

    fn fits_as(&self, stamping: Stamping, step: Step, header: &Header) -> bool {
        let period = self.median_period(stamping);
        let least_hidden = self.least_hidden(self.groups.length_so_far(), stamping, step, header);
        // Half a period lies midway between the shortest hidden loss and a pause that can hide none.
        let is_in_time = period.is_none_or(|period| step.deviation(stamping, period) < least_hidden - 0.5);
        let is_steady = period.is_some_and(|period| self.jitter(stamping, period) < 0.5);
        match self.groups.usual_length() {
            // Such stamps cannot show a short loss, so we rely on the key frames to keep their distance.
            Some(length) if !is_steady => {
                let least_hidden = self.least_hidden(length, stamping, step, header);
                let period = self.mean_period(stamping);
                // The step must be nearer to no loss than to that one, and not far beyond the sender's habit.
                let tolerance = (least_hidden / 2.0).min(2.0 * self.jitter(stamping, period) + 0.5);
                let is_near = step.deviation(stamping, period) < tolerance;
                self.groups.place() < length && (is_in_time || is_near)
            }
            _ => is_in_time,
        }
    }

    /// By how many periods the picture would at least be late, if its group had this length and the next key frame
    /// were lost.
    ///
    /// For example, the numbers wrap after 16, and the picture seems to have the place 18. If the group had only 18, it
    /// could be the next group's picture 2, and would then be two periods late.
    fn least_hidden(&self, length: i64, stamping: Stamping, step: Step, header: &Header) -> f64 {
        let least_place = i64::from(header.least_place);
        let pictures = match stamping {
            Stamping::Capture => length + least_place - self.groups.place(),
            Stamping::Arrival => {
                // With B-frames, a picture's packet can come this many places before its own.
                let ahead = self.steps.iter().fold(step.pictures.abs(), |most, it| most.max(it.pictures.abs())) - 1;
                length - self.groups.length_so_far() + least_place - i64::from(ahead)
            }
        };
        pictures.clamp(1, header.cycle.into()) as f64
    }

    /// In periods. One step that is out of time is a pause, so the second worst counts.
    fn jitter(&self, stamping: Stamping, period: f64) -> f64 {
        let deviations = sorted(self.steps.iter().map(|step| step.deviation(stamping, period)));
        deviations.into_iter().nth_back(1).unwrap_or(0.0)
    }

    /// Stamps that repeat say nothing of the period.
    fn median_period(&self, stamping: Stamping) -> Option<f64> {
        let median_of_latest = |count: usize| {
            let periods = self.steps.iter().rev().map(|step| (step.nanoseconds / step.periods(stamping)).abs());
            let periods = sorted(periods.filter(|&period| period > 0.0).take(count));
            periods.get(periods.len().checked_sub(1)? / 2).copied()
        };
        let (usual, latest) = (median_of_latest(STEPS)?, median_of_latest(LATEST_STEPS)?);
        // A period that is too long would hide a loss.
        Some(if latest < 0.75 * usual { latest } else { usual })
    }

    /// Unlike the median, it holds for packets that come in bursts.
    fn mean_period(&self, stamping: Stamping) -> f64 {
        let mut times = sorted(self.steps.iter().map(|step| step.nanoseconds.abs()));
        // The longest step may be a pause, unless it is a coarse clock's only tick.
        if let [.., second_longest, longest] = &mut times[..]
            && *second_longest > 0.0
        {
            *longest = *second_longest;
        }
        times.iter().sum::<f64>() / self.steps.iter().map(|step| step.periods(stamping).abs()).sum::<f64>()
    }
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values
}
