//! Finds the losses that the headers hide.
//!
//! A picture's numbers start again at each key frame, and wrap round. So the headers can fit although a key frame was
//! lost, with the pictures around it. The stamps then show that more time has passed than the headers account for. A
//! pause that is too short to hide such a loss is the camera's own.

use std::collections::VecDeque;

use super::Packet;
use super::error::{Result, VideoError};
use super::groups::Groups;
use super::header::{Header, Kind, Order};

/// The camera's pace is judged from so many packets.
const STEPS: usize = 31;

#[derive(Default)]
pub(super) struct Timeline {
    last: Option<Moment>,
    steps: VecDeque<Step>,
    groups: Groups,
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
        // The order count wraps later than the ids do, and so shows a whole cycle of those that was lost.
        if pictures == 0 || pictures.unsigned_abs() >= header.cycle * 3 / 4 {
            return Err(VideoError::AfterLoss);
        }

        let step = Step { pictures, nanoseconds: now.stamp.saturating_sub(last.stamp) as f64 };
        let counted = now.counter.zip(last.counter).map(|(now, last)| now.wrapping_sub(last).cast_signed());
        let had_counter = self.has_counter && counted.is_some();
        self.has_counter = counted.is_some_and(|counted| counted == 1 || counted == i64::from(pictures));
        let verdict = match (self.has_counter, had_counter) {
            (true, _) => Ok(()),
            (false, true) => Err(VideoError::AfterLoss),
            (false, false) if self.fits(step, header) => Ok(()),
            (false, false) => Err(VideoError::AfterPause),
        };
        if self.steps.len() == STEPS {
            self.steps.pop_front();
        }
        self.steps.push_back(step);
        verdict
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
        let least_hidden = self.least_hidden(self.groups.shortest_length(), stamping, step, header);
        let is_in_time = period.is_none_or(|period| step.deviation(stamping, period) < least_hidden - 0.5);
        let is_steady = period.is_some_and(|period| self.is_steady(stamping, period));
        match self.groups.usual_length() {
            // Such stamps cannot show a short loss, so we rely on the key frames to keep their distance.
            Some(length) if !is_steady => {
                let least_hidden = self.least_hidden(length, stamping, step, header);
                let is_near = step.deviation(stamping, self.mean_period(stamping)) < least_hidden / 2.0;
                self.groups.place() < length && (is_in_time || is_near)
            }
            _ => is_in_time,
        }
    }

    /// By how many periods the picture would at least be late, if its group had this length and the next key frame
    /// were lost.
    fn least_hidden(&self, length: i64, stamping: Stamping, step: Step, header: &Header) -> f64 {
        let least_place = i64::from(header.least_place);
        let pictures = match stamping {
            Stamping::Capture => length + least_place - self.groups.place(),
            Stamping::Arrival => {
                // With B-frames, a picture's packet can come this many places before its own.
                let ahead = self.steps.iter().fold(step.pictures.abs(), |most, it| most.max(it.pictures.abs())) - 1;
                length - self.groups.shortest_length() + least_place - i64::from(ahead)
            }
        };
        pictures.clamp(1, header.cycle.into()) as f64
    }

    /// One step that is out of time is a pause. More are the sender's habit.
    fn is_steady(&self, stamping: Stamping, period: f64) -> bool {
        self.steps.iter().filter(|step| step.deviation(stamping, period) >= 0.5).count() <= 1
    }

    /// Stamps that repeat say nothing of the period.
    fn median_period(&self, stamping: Stamping) -> Option<f64> {
        let periods = self.steps.iter().map(|step| (step.nanoseconds / step.periods(stamping)).abs());
        let mut periods: Vec<f64> = periods.filter(|&period| period > 0.0).collect();
        periods.sort_by(f64::total_cmp);
        periods.get(periods.len().checked_sub(1)? / 2).copied()
    }

    /// Unlike the median, it holds for packets that come in bursts.
    fn mean_period(&self, stamping: Stamping) -> f64 {
        let mut times: Vec<f64> = self.steps.iter().map(|step| step.nanoseconds.abs()).collect();
        times.sort_by(f64::total_cmp);
        // The longest step may be a pause.
        if let [.., second_longest, longest] = &mut times[..] {
            *longest = *second_longest;
        }
        times.iter().sum::<f64>() / self.steps.iter().map(|step| step.periods(stamping).abs()).sum::<f64>()
    }
}
