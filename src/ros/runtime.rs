//! A node's life: start, spin, stop, and an exit status that says whether to start it again.

use std::io::Write;

use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use futures_channel::oneshot;
use rclrs::{Context, CreateBasicExecutor, Executor, InitOptions, IntoNodeOptions, Node, SpinOptions, Worker};
use tempfile::NamedTempFile;

use super::arguments::{Arguments, USAGE};
use super::logging;
use crate::middleware::{self, Arrangement};
use crate::params::{self, Parameters, Source};
use crate::sync::lock;

/// Something failed in mid-run. The launch file starts the node again.
pub(super) const FAILED: u8 = 1;
/// The node could not start with these settings, and would not the next time either.
const MISCONFIGURED: u8 = 2;

/// Ends the spinning, from any thread.
#[derive(Clone)]
pub(super) struct Stop(Arc<Mutex<(Option<oneshot::Sender<()>>, u8)>>);

impl Stop {
    pub fn finish(&self) {
        lock(&self.0).0.take().map(|sender| sender.send(()));
    }

    pub fn fail(&self, cause: impl std::fmt::Display) {
        log::error!("stopping: {cause:#}");
        lock(&self.0).1 = FAILED;
        self.finish();
    }
}

pub(super) struct Runtime {
    pub node: Node,
    /// Callbacks run on a worker, since the node's own subscriptions ignore their queue depth.
    pub worker: Worker<()>,
    pub stop: Stop,
    parameters: Vec<Source>,
}

impl Runtime {
    pub fn load<P: Parameters + Default>(&self) -> Result<P> {
        let name = self.node.fully_qualified_name();
        Ok(params::load(&self.parameters, params::Node::Named(&name), &mut |warning| log::warn!("{warning}"))?)
    }
}

/// Runs a node. `start` creates its parts, which are dropped when a signal or a failure ends the spinning.
pub(super) fn run<Parts>(name: &str, start: impl FnOnce(&Runtime) -> Result<Parts>) -> ExitCode {
    if std::env::args_os().skip(1).any(|word| word == "--help" || word == "-h") {
        println!("Usage: {name}_node {USAGE}\ndocs/node.md lists the topics and parameters.");
        return ExitCode::SUCCESS;
    }
    exit_on_panic();
    let (sender, stopped) = oneshot::channel();
    let stop = Stop(Arc::new(Mutex::new((Some(sender), 0))));
    let (mut executor, runtime) = match create(name, stop.clone()) {
        Ok(created) => created,
        Err(error) => {
            eprintln!("[ERROR] [{name}]: cannot start: {error:#}");
            return MISCONFIGURED.into();
        }
    };
    let parts = match start(&runtime) {
        Ok(parts) => parts,
        Err(error) => {
            log::error!("cannot start: {error:#}");
            return MISCONFIGURED.into();
        }
    };
    // A promise, because a request to halt is lost if it comes before the spinning starts.
    for error in executor.spin(SpinOptions::new().until_promise_resolved(stopped)) {
        stop.fail(anyhow::Error::from(error));
    }
    drop(parts);
    lock(&stop.0).1.into()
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

fn create(name: &str, stop: Stop) -> Result<(Executor, Runtime)> {
    let words =
        std::env::args_os().map(|word| word.into_string().map_err(|word| anyhow::anyhow!("{word:?} is not UTF-8")));
    let Arguments { for_rcl, parameters } = Arguments::parse(words.collect::<Result<Vec<_>>>()?.into_iter())?;
    let arrangement = Arrangement::for_this_process();
    let profile = offer_profile(&arrangement);

    let on_signal = stop.clone();
    ctrlc::set_handler(move || on_signal.finish())?;
    let executor = Context::new(for_rcl, InitOptions::default())?.create_basic_executor();
    let node = executor.create_node(name.start_parameter_services(false))?;
    logging::install(node.logger())?;
    match arrangement {
        Arrangement::Segment { bytes, .. } if bytes < middleware::SUFFICIENT_SEGMENT || profile.is_err() => {
            log::warn!("{}", middleware::shortage())
        }
        Arrangement::Segment { .. } => {}
        Arrangement::LeftToUser(setting) => {
            log::info!("the middleware is left as {setting} has it; docs/large-images.md says what tensors need of it");
        }
    }
    let worker = node.create_worker(());
    Ok((executor, Runtime { node, worker, stop, parameters }))
}

/// The file must exist until the node does. It goes in /dev/shm, which even a read-only container can write.
fn offer_profile(arrangement: &Arrangement) -> std::io::Result<Option<NamedTempFile>> {
    let &Arrangement::Segment { bytes, with_udp } = arrangement else { return Ok(None) };
    let mut file = NamedTempFile::with_suffix_in(".fastdds.xml", "/dev/shm")?;
    file.write_all(middleware::profile(bytes, with_udp).as_bytes())?;
    let is_version_3 = !["humble", "jazzy"].contains(&env!("ROS_DISTRO"));
    // SAFETY: no other thread has been started yet.
    unsafe { std::env::set_var(middleware::PROFILE_VARIABLES[usize::from(is_version_3)], file.path()) };
    Ok(Some(file))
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
