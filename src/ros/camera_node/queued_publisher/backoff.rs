//! Notices a dead subscriber from the CPU time that publishing takes, and then publishes less often.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

pub(super) fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Until Fast DDS gives up on a dead subscriber, it makes and removes that subscriber's port for each 64 KB, which
/// takes most of a core.
#[derive(Default)]
pub(super) struct Backoff {
    /// The message size and the subscribers that the times are for.
    of: (usize, usize),
    least: Duration,
    slow_in_a_row: u32,
    last_quick: Option<Instant>,
}

impl Backoff {
    const SLOW: Duration = Duration::from_millis(5);
    /// Fast DDS has given up on a dead subscriber by then.
    const LEASE: Duration = Duration::from_secs(25);

    /// Where the only subscriber seems to be dead, a pause that leaves the CPU to the other outputs' readers.
    pub fn pause_after(&mut self, time: Duration, bytes: usize, subscribers: usize) -> Duration {
        let is_new_normal = self.slow_in_a_row > 0 && self.last_quick.is_none_or(|time| time.elapsed() > Self::LEASE);
        if self.of != (bytes, subscribers) || is_new_normal {
            *self = Self { of: (bytes, subscribers), least: time, ..Self::default() };
        }
        self.least = self.least.min(time);
        self.slow_in_a_row = if time > Self::SLOW.max(self.least * 3) { self.slow_in_a_row + 1 } else { 0 };
        if self.slow_in_a_row == 0 {
            self.last_quick = Some(Instant::now());
        }
        if subscribers == 1 && self.slow_in_a_row >= 5 {
            (time * 15).min(Duration::from_secs(1))
        } else {
            Duration::ZERO
        }
    }
}
