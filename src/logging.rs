//! Where the library's log goes. In somebody else's process this library has a `log` crate of its own, so that
//! process's logging is untouched.

use std::cell::RefCell;
use std::sync::{Arc, Once};

use log::{Level, LevelFilter, Log, Metadata, Record};

/// Where one node's records go.
pub(crate) type Sink = Arc<dyn Fn(Level, &str) + Send + Sync>;

thread_local! {
    /// The sink of the component that this thread is working for.
    static CURRENT: RefCell<Option<Sink>> = const { RefCell::new(None) };
}

struct Logger(Sink);

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let current = CURRENT.with_borrow(Clone::clone);
            current.as_ref().unwrap_or(&self.0)(record.level(), &record.args().to_string());
        }
    }

    fn flush(&self) {}
}

/// Sends the records of every thread that has no sink of its own to this one. Only the first call counts.
pub(crate) fn install(sink: impl Fn(Level, &str) + Send + Sync + 'static) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if log::set_boxed_logger(Box::new(Logger(Arc::new(sink)))).is_ok() {
            log::set_max_level(LevelFilter::Debug);
        }
    });
}

/// Runs `action` with this thread's records going to `sink`.
pub(crate) fn within<T>(sink: Option<Sink>, action: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(sink);
    let outcome = action();
    CURRENT.set(outer);
    outcome
}
