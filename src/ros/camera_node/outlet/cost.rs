//! Notices a dead subscriber from what publishing costs.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

pub(super) fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The CPU time that publishing takes. Until Fast DDS gives up on a dead subscriber, it makes and removes that
/// subscriber's port for each 64 KB, which takes most of a core.
#[derive(Default)]
pub(super) struct Cost {
    /// The message size and the subscribers that the times are for.
    of: (usize, usize),
    least: Duration,
    dear_in_a_row: u32,
    last_cheap: Option<Instant>,
}

impl Cost {
    const DEAR: Duration = Duration::from_millis(5);
    /// Fast DDS has given up on a dead subscriber by then.
    const LEASE: Duration = Duration::from_secs(25);

    /// Where the only subscriber seems to be dead, the time that leaves the CPU to the other outputs' readers.
    pub fn rest_after(&mut self, time: Duration, bytes: usize, subscribers: usize) -> Duration {
        let is_new_normal = self.dear_in_a_row > 0 && self.last_cheap.is_none_or(|time| time.elapsed() > Self::LEASE);
        if self.of != (bytes, subscribers) || is_new_normal {
            *self = Self { of: (bytes, subscribers), least: time, ..Self::default() };
        }
        self.least = self.least.min(time);
        self.dear_in_a_row = if time > Self::DEAR.max(self.least * 3) { self.dear_in_a_row + 1 } else { 0 };
        if self.dear_in_a_row == 0 {
            self.last_cheap = Some(Instant::now());
        }
        if subscribers == 1 && self.dear_in_a_row >= 5 {
            (time * 15).min(Duration::from_secs(1))
        } else {
            Duration::ZERO
        }
    }
}
