//! Locks without poisoning, and waiting without sleeping.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Waking a thread on an idle machine takes up to a tenth of a millisecond, so a wait first polls for this long.
pub(crate) const POLLING: Duration = Duration::from_micros(300);

/// In a node a panic ends the process, and no state here is left half changed by one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the wait was over within this time. Any other thread that wants the core gets it.
pub(crate) fn poll(patience: Duration, mut is_over: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_over() {
        if start.elapsed() > patience {
            return false;
        }
        std::thread::yield_now();
    }
    true
}
