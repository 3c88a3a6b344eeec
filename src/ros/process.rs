//! An executable's life: start, spin, stop, and an exit status that says whether to start it again.
//!
//! Only this file, `environment.rs`, `heap.rs` and the watchdog act on the whole process.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_channel::oneshot;
use log::Level;
use rclrs::{
    Context, CreateBasicExecutor, Executor, InitOptions, IntoNodeOptions, LogSeverity, Logger, Node, SpinOptions,
};

use super::arguments::{CommandLine, USAGE};
use super::environment::Preparation;
use super::heap;
use super::host::{Executable, Host};
use super::lifecycle::{FAILED, Lifecycle, Timeouts, exit_now};
use super::runtime::Runtime;
use crate::error::Error;
use crate::middleware::Middleware;
use crate::params::{Loaded, Parameters, Source};

/// The node could not start with these settings, and would not the next time either.
const MISCONFIGURED: u8 = 2;

/// Runs a node. `start` creates its parts, which are dropped when a signal or a failure ends the spinning.
pub(super) fn run<P: Parameters + Default, Parts>(
    name: &str,
    start: impl FnOnce(&Runtime, &Node, Loaded<P>) -> Result<Parts>,
) -> ExitCode {
    if std::env::args_os().skip(1).any(|word| word == "--help" || word == "-h") {
        println!("Usage: {name}_node {USAGE}\ndocs/node.md lists the topics and parameters.");
        return ExitCode::SUCCESS;
    }
    exit_on_panic();
    heap::keep_freed_frames();
    let (sender, stopped) = oneshot::channel();
    let lifecycle = Lifecycle::of_executable(move || sender.send(()).unwrap_or_default());
    let starting = lifecycle.watch("starting");
    let (mut executor, host, middleware, sources) = match create(name, &lifecycle) {
        Ok(created) => created,
        Err(error) => {
            eprintln!("[ERROR] [{name}]: cannot start: {error:#}");
            return MISCONFIGURED.into();
        }
    };
    let start_parts = move |lifecycle: &Lifecycle| -> Result<_> {
        let (runtime, loaded) = Runtime::new(Host::Executable(host.clone()), lifecycle.clone(), middleware, &sources)?;
        let parts = start(&runtime, &host.node, loaded)?;
        Ok((runtime.every(Duration::from_secs(1), host.heartbeat(lifecycle))?, parts))
    };
    let parts = match start_parts(&lifecycle) {
        Ok(parts) => parts,
        Err(error) => {
            log::error!("cannot start: {error:#}");
            // Only a signal ends the wait for a busy GPU.
            let was_waiting = matches!(error.downcast_ref(), Some(Error::GpuBusy(_)));
            return if was_waiting { ExitCode::SUCCESS } else { MISCONFIGURED.into() };
        }
    };
    drop(starting);
    // A promise, because a request to halt is lost if it comes before the spinning starts.
    for error in executor.spin(SpinOptions::new().until_promise_resolved(stopped)) {
        lifecycle.fail(anyhow::Error::from(error));
    }
    drop(parts);
    if lifecycle.failure().is_some() { FAILED.into() } else { ExitCode::SUCCESS }
}

/// A panic would otherwise end one thread, and leave a node that runs but does no work.
fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        exit_now();
    }));
}

fn log_through(logger: Logger) -> Result<()> {
    // rclrs logs an error for every publisher that it is asked about, since DDS does not reveal history.
    Logger::new("QoSProfile.conversion")?.set_level(LogSeverity::Fatal)?;
    crate::logging::install(move |level, message| {
        let message = message.replace('\0', "\\0");
        match level {
            Level::Error => rclrs::log_error!(&logger, "{message}"),
            Level::Warn => rclrs::log_warn!(&logger, "{message}"),
            Level::Info => rclrs::log_info!(&logger, "{message}"),
            Level::Debug | Level::Trace => rclrs::log_debug!(&logger, "{message}"),
        }
    });
    Ok(())
}

fn create(name: &str, lifecycle: &Lifecycle) -> Result<(Executor, Executable, Middleware, Vec<Source>)> {
    let words = std::env::args_os().map(|word| word.into_string().map_err(|word| anyhow!("{word:?} is not UTF-8")));
    let CommandLine { for_rcl, parameters } = CommandLine::parse(words.collect::<Result<Vec<_>>>()?.into_iter())?;
    let middleware = Middleware::in_use().map_err(anyhow::Error::msg)?;
    // SAFETY: no other thread has been started yet.
    let preparation = unsafe { Preparation::new(&middleware) };

    // It also watches over the exit handlers, so it is never stopped.
    std::mem::forget(lifecycle.start_watchdog(Timeouts::default(), None)?);
    let on_signal = lifecycle.clone();
    ctrlc::set_handler(move || on_signal.close())?;
    let executor = Context::new(for_rcl.clone(), InitOptions::default())?.create_basic_executor();
    let node = executor.create_node(name.start_parameter_services(false))?;
    log_through(node.logger().clone())?;
    preparation.finish();
    Ok((executor, Executable::new(node, for_rcl), middleware, parameters))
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
