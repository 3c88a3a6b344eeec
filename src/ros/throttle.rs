//! Keeps a fault that comes with every frame from flooding the log.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Different messages in one period. Past that, as with a camera whose numbers change with every frame,
/// there is one new message in each [`Throttle::FAULTS`].
const MOST_MESSAGES: usize = 32;

pub(crate) struct Throttle {
    period: Duration,
    recent: VecDeque<(String, Instant)>,
}

impl Throttle {
    pub const FAULTS: Duration = Duration::from_secs(10);
    pub const NOTES: Duration = Duration::from_secs(3600);

    pub fn new(period: Duration) -> Self {
        Self { period, recent: VecDeque::new() }
    }

    /// Whether it is time for a message with this key.
    pub fn allows(&mut self, key: &str) -> bool {
        self.allows_at(key, Instant::now())
    }

    fn allows_at(&mut self, key: &str, now: Instant) -> bool {
        self.recent.retain(|(_, logged)| now - *logged < self.period);
        let is_full = self.recent.len() == MOST_MESSAGES;
        let is_flooding = is_full && self.recent.back().is_some_and(|(_, logged)| now - *logged < Self::FAULTS);
        if is_flooding || self.recent.iter().any(|(recent, _)| recent == key) {
            return false;
        }
        if is_full {
            self.recent.pop_front();
        }
        self.recent.push_back((key.into(), now));
        true
    }

    /// Logs `message` unless the same was logged within the period.
    pub fn log(&mut self, level: log::Level, message: &str) {
        if self.allows(message) {
            log::log!(level, "{message}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_but_news_gets_through_soon() {
        let (mut throttle, start) = (Throttle::new(Throttle::NOTES), Instant::now());
        assert_eq!((0..100).filter(|n| throttle.allows_at(&n.to_string(), start)).count(), MOST_MESSAGES);
        let allowed = ["5", "news", "more news"].map(|key| throttle.allows_at(key, start + Throttle::FAULTS));
        assert_eq!(allowed, [false, true, false]);
    }
}
