//! A node's life: its phase, and the watchdog that ends it when a watched task or its closing is stuck.
//!
//! ```text
//! Running --fail--> Failed    In a container, which the node cannot end. It goes on reporting its failure.
//!    |                 |
//!    +------close------+----> Closing    An executable goes here at once when it fails.
//!
//! Any phase --a watched task or the closing takes too long--> Stuck    An executable then exits.
//! ```

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::{Duration, Instant};

use crate::base::sync::lock;
use crate::logging;

/// The exit status after a failure in mid-run. The launch file starts the node again.
pub(super) const FAILED: u8 = 1;

/// Time is counted in the watchdog's own ticks, so that a suspended process is not taken for a stuck one.
const TICK: Duration = Duration::from_millis(100);
/// The log may be what is stuck, so the watchdog's last line is waited for no longer than this.
const LOG_TIMEOUT: Duration = Duration::from_secs(1);

/// How long things may take.
#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    pub task: Duration,
    pub closing: Duration,
}

impl Default for Timeouts {
    /// `ros2 launch` kills a node ten seconds after it has asked it to stop.
    fn default() -> Self {
        Self { task: Duration::from_secs(60), closing: Duration::from_secs(6) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Phase {
    #[default]
    Running,
    Failed,
    Closing,
    Stuck,
}

/// Any thread may use it.
#[derive(Clone, Default)]
pub(super) struct Lifecycle {
    owns_process: bool,
    state: Arc<Mutex<LifecycleState>>,
    has_changed: Arc<Condvar>,
}

#[derive(Default)]
struct LifecycleState {
    phase: Phase,
    failure: Option<String>,
    on_close: Option<Box<dyn FnOnce() + Send>>,
    tasks: Vec<WatchedTask>,
    tasks_begun: u64,
    closing_for: Duration,
}

struct WatchedTask {
    number: u64,
    name: &'static str,
    thread: ThreadId,
    running_for: Duration,
}

/// A task that the watchdog times, until this is dropped.
pub(super) struct Watched {
    lifecycle: Lifecycle,
    number: u64,
}

/// A thread that is waited for when this is dropped, and left behind if the node is stuck.
pub(super) struct JoinOnDrop {
    lifecycle: Lifecycle,
    thread: Option<JoinHandle<()>>,
}

/// A thread that does something once a period, until this is dropped.
pub(super) struct Ticker {
    /// Dropped first, which ends the thread's wait.
    pub _stop: mpsc::Sender<()>,
    pub _thread: JoinOnDrop,
}

impl Lifecycle {
    /// `on_close` is called once, when the node begins to close.
    pub fn of_executable(on_close: impl FnOnce() + Send + 'static) -> Self {
        let state = LifecycleState { on_close: Some(Box::new(on_close)), ..Default::default() };
        Self { owns_process: true, state: Arc::new(Mutex::new(state)), ..Default::default() }
    }

    /// A failure ends such a node's work, and nothing else in the process.
    pub fn of_component() -> Self {
        Self::default()
    }

    pub fn close(&self) {
        let mut state = lock(&self.state);
        if state.phase != Phase::Stuck {
            state.phase = Phase::Closing;
        }
        let on_close = state.on_close.take();
        drop(state);
        self.has_changed.notify_all();
        if let Some(on_close) = on_close {
            on_close();
        }
    }

    /// Only the first failure counts.
    pub fn fail(&self, cause: impl std::fmt::Display) {
        let cause = format!("{cause:#}");
        let mut state = lock(&self.state);
        if state.failure.is_some() {
            return;
        }
        state.failure = Some(cause.clone());
        if state.phase == Phase::Running {
            state.phase = Phase::Failed;
        }
        drop(state);
        let logging = self.watch("logging");
        log::error!("stopping: {cause}");
        drop(logging);
        self.has_changed.notify_all();
        if self.owns_process {
            self.close();
        }
    }

    pub fn failure(&self) -> Option<String> {
        lock(&self.state).failure.clone()
    }

    pub fn is_stuck(&self) -> bool {
        lock(&self.state).phase == Phase::Stuck
    }

    /// Whether the node is still running after this time. Its end cuts the wait short. A thread that sleeps is not stuck.
    pub fn sleep(&self, time: Duration) -> bool {
        let is_running = |state: &mut LifecycleState| state.phase == Phase::Running;
        let waited = self.has_changed.wait_timeout_while(lock(&self.state), time, is_running);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        for task in state.tasks.iter_mut().filter(|task| task.thread == thread::current().id()) {
            task.running_for = Duration::ZERO;
        }
        is_running(&mut state)
    }

    pub fn join_on_drop(&self, thread: JoinHandle<()>) -> JoinOnDrop {
        JoinOnDrop { lifecycle: self.clone(), thread: Some(thread) }
    }

    /// `name` completes the sentence "... has taken 60 s".
    pub fn watch(&self, name: &'static str) -> Watched {
        let mut state = lock(&self.state);
        state.tasks_begun += 1;
        let number = state.tasks_begun;
        state.tasks.push(WatchedTask { number, name, thread: thread::current().id(), running_for: Duration::ZERO });
        Watched { lifecycle: self.clone(), number }
    }

    /// Does work that may rightly take any time, whatever this thread is watched for.
    pub fn unwatched<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_ours = |task: &mut WatchedTask| task.thread == thread::current().id();
        let paused: Vec<_> = lock(&self.state).tasks.extract_if(.., is_ours).collect();
        let result = work();
        lock(&self.state).tasks.extend(paused);
        result
    }

    /// `sink` is where a component logs.
    pub fn start_watchdog(&self, timeouts: Timeouts, sink: Option<logging::Sink>) -> std::io::Result<Ticker> {
        let (stop, stopped) = mpsc::channel();
        let lifecycle = self.clone();
        let thread = thread::Builder::new().name("watchdog".into()).spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                if let Some(cause) = lifecycle.tick(timeouts) {
                    return lifecycle.give_up(cause, sink);
                }
            }
        })?;
        Ok(Ticker { _stop: stop, _thread: self.join_on_drop(thread) })
    }

    /// What has taken too long, if anything has.
    fn tick(&self, timeouts: Timeouts) -> Option<String> {
        let mut state = lock(&self.state);
        state.tasks.iter_mut().for_each(|task| task.running_for += TICK);
        if state.phase == Phase::Closing {
            state.closing_for += TICK;
        }
        let overdue = state.tasks.iter().find(|task| task.running_for > timeouts.task);
        let (name, time) = match overdue {
            Some(task) => (task.name, timeouts.task),
            None if state.closing_for > timeouts.closing => ("closing", timeouts.closing),
            None => return None,
        };
        Some(format!("{name} has taken {time:?}, so the GPU, the middleware or the log's reader is stuck"))
    }

    fn give_up(&self, cause: String, sink: Option<logging::Sink>) {
        let mut state = lock(&self.state);
        state.phase = Phase::Stuck;
        state.failure.get_or_insert(cause.clone());
        drop(state);
        self.has_changed.notify_all();

        let (has_logged, logged) = mpsc::channel::<()>();
        let log = move || {
            logging::within(sink, || log::error!("stopping: {cause}"));
            drop(has_logged);
        };
        if thread::Builder::new().name("last-log".into()).spawn(log).is_ok() {
            logged.recv_timeout(LOG_TIMEOUT).ok();
        }
        if self.owns_process {
            exit_now();
        }
    }
}

/// Skips the exit handlers, which could wait for a lock or a GPU that will never be free.
pub(super) fn exit_now() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(FAILED.into()) }
}

impl Drop for Watched {
    fn drop(&mut self) {
        lock(&self.lifecycle.state).tasks.retain(|task| task.number != self.number);
    }
}

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        let start = Instant::now();
        while !thread.is_finished() {
            // The watchdog's own thread may need this long for its last line.
            if self.lifecycle.is_stuck() && start.elapsed() > LOG_TIMEOUT {
                return;
            }
            thread::sleep(Duration::from_micros(200));
        }
        thread.join().ok();
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const BRIEF: Timeouts = Timeouts { task: Duration::from_millis(300), closing: Duration::from_millis(300) };

    fn for_ever() {
        loop {
            thread::park();
        }
    }

    #[test]
    fn only_a_task_that_neither_ends_nor_sleeps_is_overdue() {
        let lifecycle = Lifecycle::of_component();
        let waiting = lifecycle.watch("waiting");
        for _ in 0..10 {
            let _short = lifecycle.watch("a short task");
            assert!(lifecycle.tick(BRIEF).is_none() && lifecycle.sleep(Duration::ZERO));
        }
        assert!(lifecycle.unwatched(|| (0..10).all(|_| lifecycle.tick(BRIEF).is_none())));
        let verdicts: Vec<_> = (0..4).filter_map(|_| lifecycle.tick(BRIEF)).collect();
        assert!(matches!(&verdicts[..], [only] if only.starts_with("waiting has taken 300ms")), "{verdicts:?}");
        drop(waiting);
        assert_eq!(lifecycle.tick(BRIEF), None);
    }

    #[test]
    fn a_component_lets_go_of_a_thread_that_hangs_after_a_failure_while_its_log_hangs_too() {
        let lifecycle = Lifecycle::of_component();
        let _watchdog = lifecycle.start_watchdog(BRIEF, Some(Arc::new(|_, _| for_ever()))).unwrap();
        lifecycle.fail("the first cause");
        assert!(!lifecycle.sleep(Duration::from_secs(3600)) && !lifecycle.is_stuck());
        lifecycle.close();
        drop(lifecycle.join_on_drop(thread::spawn(for_ever)));
        assert!(lifecycle.is_stuck());
        assert_eq!(lifecycle.failure().unwrap(), "the first cause");
    }

    #[test]
    fn an_executable_exits_when_a_task_or_its_closing_hangs() {
        if let Ok(hang) = std::env::var("HANG") {
            let lifecycle = Lifecycle::of_executable(|| {});
            let _watchdog = lifecycle.start_watchdog(BRIEF, None).unwrap();
            let _task = (hang == "in a task").then(|| lifecycle.watch("decoding"));
            match hang.as_str() {
                "after a signal" => lifecycle.close(),
                "after a failure" => lifecycle.fail("a cause"),
                _ => {}
            }
            for_ever();
        }
        for hang in ["in a task", "after a signal", "after a failure"] {
            let mut this_test = Command::new(std::env::current_exe().unwrap());
            let output = this_test.arg("an_executable_exits_when").env("HANG", hang).output().unwrap();
            assert_eq!(output.status.code(), Some(FAILED.into()), "{hang}");
        }
    }
}
