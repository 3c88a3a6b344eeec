//! The C interface of the `image_to_tensor` node, for a component container.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::arguments::Arguments;
use super::camera_node::{self, Running};
use super::host::Host;
use super::host::container::{Container, interface};
use super::parameter_services::from_message;
use super::runtime::Runtime;
use super::stop::Stop;
use crate::ffi::{Failure, attempt, logging};
use crate::middleware::Middleware;
use crate::params::{ParameterType, Source};

/// The parameter that holds what the executable takes after `--ros-args`. Through it, files are read by our own loader.
const ARGUMENTS: &str = "ros_arguments";

/// A running node.
pub struct Node {
    running: Running,
    sink: logging::Sink,
}

/// Starts a node. Whether or not that works, `host.release` is called once in the end.
///
/// # Safety
/// The host's functions must do what their documentation says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn itt_node_start(host: interface::Host, node: &mut *mut Node) -> Option<Box<Failure>> {
    // A failure ends the node's work, and nothing else in the process.
    let stop = Stop::new(|| {});
    // SAFETY: passed on to the caller.
    let container = Arc::new(unsafe { Container::new(host, stop.clone()) });
    let sink = container.sink();
    logging::within(Some(sink.clone()), || {
        attempt(|| {
            let running = start(container, stop).map_err(|error| format!("cannot start: {error:#}"))?;
            *node = Box::into_raw(Box::new(Node { running, sink }));
            Ok(())
        })
    })
}

/// Stops a node, and frees it.
#[unsafe(no_mangle)]
pub extern "C" fn itt_node_stop(node: Option<Box<Node>>) {
    let Some(Node { running, sink }) = node.map(|node| *node) else { return };
    logging::within(Some(sink), || {
        attempt(|| {
            drop(running);
            Ok(())
        })
    });
}

fn start(container: Arc<Container>, stop: Stop) -> Result<Running> {
    let sources = sources(&container)?;
    let middleware = Middleware::in_use().map_err(anyhow::Error::msg)?;
    let (runtime, settings) = Runtime::new(Host::Container(container), stop, middleware, &sources)?;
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
