//! The C interface of the `image_to_tensor` node, for a component container.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::arguments::CommandLine;
use super::camera_node::{self, Running};
use super::host::Host;
use super::host::container::{Container, interface};
use super::lifecycle::{Lifecycle, Ticker, Timeouts};
use super::parameter_services::from_message;
use super::runtime::Runtime;
use crate::ffi::{Failure, attempt};
use crate::logging;
use crate::middleware::Middleware;
use crate::params::{ParameterType, Source};

/// The parameter that holds what the executable takes after `--ros-args`. Through it, files are read by our own loader.
const ARGUMENTS: &str = "ros_arguments";

/// A running node.
pub struct Component {
    running: Running,
    watchdog: Ticker,
    sink: logging::Sink,
}

/// Starts a node. Whether or not that works, `host.release` is called once in the end.
///
/// # Safety
/// The host's functions must do what their documentation says, until `release` has been called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn itt_node_start(
    host: interface::HostFunctions,
    node: &mut *mut Component,
) -> Option<Box<Failure>> {
    let lifecycle = Lifecycle::of_component();
    // SAFETY: the caller promises what `Container::new` asks of the functions.
    let container = Arc::new(unsafe { Container::new(host, lifecycle.clone()) });
    let sink = container.sink();
    logging::within(Some(sink.clone()), || {
        attempt(|| {
            let watchdog = lifecycle.start_watchdog(Timeouts::default(), Some(sink.clone()));
            let watchdog = watchdog.map_err(|error| format!("cannot start a thread: {error}"))?;
            let running = start(container, lifecycle).map_err(|error| format!("cannot start: {error:#}"))?;
            *node = Box::into_raw(Box::new(Component { running, watchdog, sink }));
            Ok(())
        })
    })
}

/// Stops a node, and frees it.
#[unsafe(no_mangle)]
pub extern "C" fn itt_node_stop(node: Option<Box<Component>>) {
    let Some(Component { running, watchdog, sink }) = node.map(|node| *node) else { return };
    logging::within(Some(sink), || {
        attempt(|| {
            drop(running);
            drop(watchdog);
            Ok(())
        })
    });
}

fn start(container: Arc<Container>, lifecycle: Lifecycle) -> Result<Running> {
    let sources = sources(&container)?;
    let middleware = Middleware::in_use().map_err(anyhow::Error::msg)?;
    let (runtime, settings) = Runtime::new(Host::Container(container), lifecycle, middleware, &sources)?;
    camera_node::start(&runtime, settings)
}

/// A container does not say where an override is from, so each counts as a `-p`. The arguments win over them.
fn sources(container: &Container) -> Result<Vec<Source>> {
    let mut overrides = Vec::new();
    let mut words = vec![container.name.clone(), "--ros-args".into()];
    for parameter in container.parameters()?.new_parameters.iter() {
        let Some(value) = from_message(&parameter.value) else { continue };
        if parameter.name.to_string() == ARGUMENTS {
            words.extend(Vec::<String>::read(&value).context(format!("`{ARGUMENTS}` must be a list of words"))?);
        } else {
            overrides.push(Source::Override(format!("{}:={value}", parameter.name)));
        }
    }
    let CommandLine { for_rcl, parameters } = CommandLine::parse(words.into_iter())?;
    anyhow::ensure!(for_rcl.len() == 2, "`{ARGUMENTS}` takes only -p and --params-file, and has {:?}", &for_rcl[2..]);
    Ok([overrides, parameters].concat())
}
