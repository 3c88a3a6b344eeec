//! The end of a node's work: asked for, or forced by a failure.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::base::sync::lock;

/// Any thread may use it.
#[derive(Clone)]
pub(super) struct Stop(Arc<(Mutex<State>, Condvar)>);

struct State {
    /// Gone once the end has come.
    on_end: Option<Box<dyn FnOnce() + Send>>,
    failure: Option<String>,
}

impl Stop {
    /// `on_end` is called once, at the first `finish` or `fail`.
    pub fn new(on_end: impl FnOnce() + Send + 'static) -> Self {
        Self(Arc::new((Mutex::new(State { on_end: Some(Box::new(on_end)), failure: None }), Condvar::new())))
    }

    pub fn finish(&self) {
        let on_end = lock(&self.0.0).on_end.take();
        on_end.into_iter().for_each(|on_end| on_end());
        self.0.1.notify_all();
    }

    pub fn fail(&self, cause: impl std::fmt::Display) {
        let cause = format!("{cause:#}");
        log::error!("stopping: {cause}");
        lock(&self.0.0).failure.get_or_insert(cause);
        self.finish();
    }

    pub fn failure(&self) -> Option<String> {
        lock(&self.0.0).failure.clone()
    }

    /// Whether the node is still to run after this time. A request to stop ends the wait.
    pub fn sleep(&self, time: Duration) -> bool {
        let waited = self.0.1.wait_timeout_while(lock(&self.0.0), time, |state| state.on_end.is_some());
        waited.unwrap_or_else(PoisonError::into_inner).0.on_end.is_some()
    }
}
