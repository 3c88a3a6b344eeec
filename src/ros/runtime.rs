//! A node's life: start, spin, stop, and an exit status that says whether to start it again.

use std::process::ExitCode;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use futures_channel::oneshot;
use rclrs::{
    Context, CreateBasicExecutor, Executor, InitOptions, IntoNodeOptions, IntoPrimitiveOptions, Node, Publisher,
    QoSProfile, SpinOptions, Worker,
};
use rosidl_runtime_rs::Message;

use super::arguments::{Arguments, USAGE};
use super::environment::Preparation;
use super::logging;
use super::qos::QosOverrides;
use crate::base::sync::lock;
use crate::base::throttle::Throttle;
use crate::error::Error;
use crate::middleware::Middleware;
use crate::params::{self, Loaded, Parameters};

/// Something failed in mid-run. The launch file starts the node again.
pub(super) const FAILED: u8 = 1;
/// The node could not start with these settings, and would not the next time either.
const MISCONFIGURED: u8 = 2;

/// Ends the spinning, from any thread.
#[derive(Clone)]
pub(super) struct Stop(Arc<(Mutex<Ending>, Condvar)>);

struct Ending {
    /// Gone once the end has been asked for.
    sender: Option<oneshot::Sender<()>>,
    status: u8,
}

impl Stop {
    pub fn finish(&self) {
        lock(&self.0.0).sender.take().map(|sender| sender.send(()));
        self.0.1.notify_all();
    }

    pub fn fail(&self, cause: impl std::fmt::Display) {
        log::error!("stopping: {cause:#}");
        lock(&self.0.0).status = FAILED;
        self.finish();
    }

    /// Whether the node is still to run after this time. A request to stop ends the wait.
    pub fn sleep(&self, time: Duration) -> bool {
        let waited = self.0.1.wait_timeout_while(lock(&self.0.0), time, |ending| ending.sender.is_some());
        waited.unwrap_or_else(PoisonError::into_inner).0.sender.is_some()
    }
}

#[derive(Clone)]
pub(super) struct Runtime {
    pub node: Node,
    /// Callbacks run on a worker, since the node's own subscriptions ignore their queue depth.
    pub worker: Worker<()>,
    pub stop: Stop,
    pub middleware: Middleware,
    pub qos: Arc<QosOverrides>,
}

impl Runtime {
    /// A topic's name after remapping.
    pub fn resolve(&self, topic: &str) -> Result<String> {
        // rclrs reveals it only through an endpoint. Outside ROS's naming conventions, no ROS tool or topic sees one.
        let qos = QoSProfile { avoid_ros_namespace_conventions: true, ..QoSProfile::topics_default() };
        let endpoint = self.node.create_publisher::<ros_env::std_msgs::msg::rmw::Empty>(topic.qos(qos));
        Ok(endpoint.with_context(|| format!("{topic:?} cannot be a topic's name"))?.topic_name())
    }

    /// A reliable publisher, unless `qos_overrides` say otherwise.
    pub fn publisher<T: Message>(&self, topic: &str, depth: usize) -> Result<Publisher<T>> {
        let qos =
            self.qos.for_publisher(&self.resolve(topic)?, QoSProfile::topics_default().keep_last(depth as u32))?;
        self.node.create_publisher(topic.qos(qos)).with_context(|| format!("cannot publish on {topic}"))
    }

    /// Tries `attempt` until the GPU has room for it. The CPU is no way out: readers may need GPU memory.
    pub fn when_gpu_is_free<T>(&self, mut attempt: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
        let mut throttle = Throttle::new(Throttle::FAULTS);
        loop {
            match attempt() {
                Err(error @ Error::GpuBusy(_)) => {
                    throttle.log(log::Level::Warn, &format!("waiting, because {error}"));
                    if !self.stop.sleep(Duration::from_secs(1)) {
                        return Err(error);
                    }
                }
                result => return result,
            }
        }
    }
}

/// Runs a node. `start` creates its parts, which are dropped when a signal or a failure ends the spinning.
pub(super) fn run<P: Parameters + Default, Parts>(
    name: &str,
    start: impl FnOnce(&Runtime, Loaded<P>) -> Result<Parts>,
) -> ExitCode {
    if std::env::args_os().skip(1).any(|word| word == "--help" || word == "-h") {
        println!("Usage: {name}_node {USAGE}\ndocs/node.md lists the topics and parameters.");
        return ExitCode::SUCCESS;
    }
    exit_on_panic();
    let (sender, stopped) = oneshot::channel();
    let stop = Stop(Arc::new((Mutex::new(Ending { sender: Some(sender), status: 0 }), Condvar::new())));
    let (mut executor, mut runtime, sources) = match create(name, stop.clone()) {
        Ok(created) => created,
        Err(error) => {
            eprintln!("[ERROR] [{name}]: cannot start: {error:#}");
            return MISCONFIGURED.into();
        }
    };
    let full_name = runtime.node.fully_qualified_name();
    let loaded = params::load_all(&sources, params::Node::Named(&full_name), &mut |warning| log::warn!("{warning}"));
    let started = loaded.map_err(Into::into).and_then(|loaded| {
        runtime.qos = Arc::new(QosOverrides(loaded.qos_overrides.clone()));
        start(&runtime, loaded)
    });
    let parts = match started {
        Ok(parts) => parts,
        Err(error) => {
            log::error!("cannot start: {error:#}");
            let was_waiting = matches!(error.downcast_ref(), Some(Error::GpuBusy(_)));
            return if was_waiting { ExitCode::SUCCESS } else { MISCONFIGURED.into() };
        }
    };
    // A promise, because a request to halt is lost if it comes before the spinning starts.
    for error in executor.spin(SpinOptions::new().until_promise_resolved(stopped)) {
        stop.fail(anyhow::Error::from(error));
    }
    drop(parts);
    lock(&stop.0.0).status.into()
}

/// A panic would otherwise end one thread, and leave a node that is alive but deaf.
fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        exit_now();
    }));
}

/// Skips the exit handlers, which could wait for a lock or a GPU that will never be free.
pub(super) fn exit_now() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(FAILED.into()) }
}

fn create(name: &str, stop: Stop) -> Result<(Executor, Runtime, Vec<params::Source>)> {
    let words = std::env::args_os().map(|word| word.into_string().map_err(|word| anyhow!("{word:?} is not UTF-8")));
    let Arguments { for_rcl, parameters } = Arguments::parse(words.collect::<Result<Vec<_>>>()?.into_iter())?;
    // SAFETY: no other thread has been started yet.
    let preparation = unsafe { Preparation::new(Middleware::in_use().map_err(anyhow::Error::msg)?) };

    let on_signal = stop.clone();
    ctrlc::set_handler(move || on_signal.finish())?;
    let executor = Context::new(for_rcl, InitOptions::default())?.create_basic_executor();
    let node = executor.create_node(name.start_parameter_services(false))?;
    logging::install(node.logger())?;
    let (middleware, worker) = (preparation.finish(), node.create_worker(()));
    Ok((executor, Runtime { node, worker, stop, middleware, qos: Arc::default() }, parameters))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn a_panic_on_any_thread_ends_the_process() {
        if std::env::var_os("PANIC_NOW").is_some() {
            super::exit_on_panic();
            std::thread::spawn(|| panic!("the cause")).join().ok();
            return;
        }
        let mut this_test = Command::new(std::env::current_exe().unwrap());
        let output = this_test.args(["a_panic_on_any_thread", "--nocapture"]).env("PANIC_NOW", "1").output().unwrap();
        assert_eq!(output.status.code(), Some(super::FAILED.into()));
        assert!(String::from_utf8_lossy(&output.stderr).contains("the cause"));
    }
}
