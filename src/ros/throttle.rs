//! Keeps a fault that comes with every frame from flooding the log.

use std::time::{Duration, Instant};

/// Different messages in one period. A camera whose numbers change with every frame stops there.
const MOST_MESSAGES: usize = 32;

pub(super) struct Throttle {
    period: Duration,
    recent: Vec<(String, Instant)>,
}

impl Throttle {
    pub const FAULTS: Duration = Duration::from_secs(10);
    pub const NOTES: Duration = Duration::from_secs(3600);

    pub fn new(period: Duration) -> Self {
        Self { period, recent: Vec::new() }
    }

    /// Whether it is time for a message with this key.
    pub fn allows(&mut self, key: &str) -> bool {
        self.recent.retain(|(_, logged)| logged.elapsed() < self.period);
        let is_new = self.recent.len() < MOST_MESSAGES && self.recent.iter().all(|(recent, _)| recent != key);
        if is_new {
            self.recent.push((key.into(), Instant::now()));
        }
        is_new
    }

    /// Logs `message` unless the same was logged within the period.
    pub fn log(&mut self, level: log::Level, message: &str) {
        if self.allows(message) {
            log::log!(level, "{message}");
        }
    }
}
