//! The C interface of the `image_to_tensor` node, for a component container.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::arguments::Arguments;
use super::camera_node::{self, Running};
use super::host::Host;
use super::host::container::{Container, interface};
use super::lifecycle::{Lifecycle, Patience, Watchdog};
use super::parameter_services::from_message;
use super::runtime::Runtime;
use crate::ffi::{Failure, attempt, logging};
use crate::middleware::Middleware;
use crate::params::{ParameterType, Source};

/// The parameter that holds what the executable takes after `--ros-args`. Through it, files are read by our own loader.
const ARGUMENTS: &str = "ros_arguments";

/// A running node.
pub struct Node {
    running: Running,
    watchdog: Watchdog,
    sink: logging::Sink,
}

/// Starts a node. Whether or not that works, `host.release` is called once in the end.
///
/// # Safety
/// The host's functions must do what their documentation says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn itt_node_start(host: interface::Host, node: &mut *mut Node) -> Option<Box<Failure>> {
    let lifecycle = Lifecycle::of_component();
    // SAFETY: passed on to the caller.
    let container = Arc::new(unsafe { Container::new(host, lifecycle.clone()) });
    let sink = container.sink();
    logging::within(Some(sink.clone()), || {
        attempt(|| {
            let watchdog = lifecycle.start_watchdog(Patience::default(), Some(sink.clone()));
            let watchdog = watchdog.map_err(|error| format!("cannot start a thread: {error}"))?;
            let running = start(container, lifecycle).map_err(|error| format!("cannot start: {error:#}"))?;
            *node = Box::into_raw(Box::new(Node { running, watchdog, sink }));
            Ok(())
        })
    })
}

/// Stops a node, and frees it.
#[unsafe(no_mangle)]
pub extern "C" fn itt_node_stop(node: Option<Box<Node>>) {
    let Some(Node { running, watchdog, sink }) = node.map(|node| *node) else { return };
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
    let (mut overrides, mut words) = (Vec::new(), vec![container.name.clone(), "--ros-args".into()]);
    for parameter in container.parameters()?.new_parameters.iter() {
        match (parameter.name.to_string(), from_message(&parameter.value)) {
            (name, Some(value)) if name == ARGUMENTS => {
                words.extend(
                    Vec::<String>::read(&value).with_context(|| format!("`{ARGUMENTS}` must be a list of words"))?,
                );
            }
            (name, Some(value)) => overrides.push(Source::Override(format!("{name}:={value}"))),
            (_, None) => {}
        }
    }
    let Arguments { for_rcl, parameters } = Arguments::parse(words.into_iter())?;
    anyhow::ensure!(for_rcl.len() == 2, "`{ARGUMENTS}` takes only -p and --params-file, and has {:?}", &for_rcl[2..]);
    Ok([overrides, parameters].concat())
}
