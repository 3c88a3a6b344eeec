//! The log, inside somebody else's process. This library's logger is its own, so the process's logging is untouched.

use std::cell::RefCell;
use std::io::Write;
use std::sync::Arc;

use log::{Level, LevelFilter, Log, Metadata, Record};

/// Where one node's records go.
pub(crate) type Sink = Arc<dyn Fn(Level, &str) + Send + Sync>;

thread_local! {
    /// The sink of the node that this thread is working for. Without one, warnings go to standard error.
    static CURRENT: RefCell<Option<Sink>> = const { RefCell::new(None) };
}

struct Router;

impl Log for Router {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record) {
        match CURRENT.with_borrow(Clone::clone) {
            _ if !self.enabled(record.metadata()) => {}
            Some(sink) => sink(record.level(), &record.args().to_string()),
            None if record.level() <= Level::Warn => {
                drop(writeln!(std::io::stderr(), "image_to_tensor: {}", record.args()))
            }
            None => {}
        }
    }

    fn flush(&self) {}
}

pub(super) fn install() {
    if log::set_logger(&Router).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
}

/// Runs `action` with this thread's records going to `sink`.
#[cfg(feature = "ros")]
pub(crate) fn within<T>(sink: Option<Sink>, action: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(sink);
    let outcome = action();
    CURRENT.set(outer);
    outcome
}
