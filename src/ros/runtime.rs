//! What every part of a node is given, whichever process it runs in.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use rclrs::QoSProfile;

use super::host::{Host, Plain, Publisher};
use super::lifecycle::{Lifecycle, Ticker};
use super::qos::QosOverrides;
use crate::error::Error;
use crate::ffi::contained;
use crate::logging;
use crate::middleware::Middleware;
use crate::params::{self, Loaded, Parameters, Source};
use crate::ros::throttle::Throttle;

#[derive(Clone)]
pub(super) struct Runtime {
    pub host: Host,
    pub lifecycle: Lifecycle,
    pub middleware: Middleware,
    pub qos: Arc<QosOverrides>,
}

impl Runtime {
    /// Reads the node's parameters, which also say how its topics are made.
    pub fn new<P: Parameters + Default>(
        host: Host,
        lifecycle: Lifecycle,
        middleware: Middleware,
        sources: &[Source],
    ) -> Result<(Self, Loaded<P>)> {
        let name = host.full_name();
        let mut loaded =
            params::read(sources, params::Node::Named(&name), &mut |it| log::warn!("{it}"))?.validated()?;
        let qos = Arc::new(QosOverrides(std::mem::take(&mut loaded.qos_overrides)));
        Ok((Self { host, lifecycle, middleware, qos }, loaded))
    }

    /// A reliable publisher, unless `qos_overrides` say otherwise.
    pub fn publisher<T: Plain>(&self, topic: &str, depth: usize) -> Result<Publisher<T>> {
        self.advertise(topic, QoSProfile::topics_default().keep_last(depth as u32))
    }

    /// A publisher of large messages, for a thread that the middleware may block.
    pub fn bulk_publisher<T: Plain>(&self, topic: &str, depth: usize) -> Result<Publisher<T>> {
        if self.middleware.drops_unless_all_are_kept() {
            return self.advertise(topic, QoSProfile::topics_default().keep_all());
        }
        self.publisher(topic, depth)
    }

    fn advertise<T: Plain>(&self, topic: &str, usual: QoSProfile) -> Result<Publisher<T>> {
        self.host.advertise(topic, self.qos.apply(&self.host.resolve(topic)?, "publisher", usual)?)
    }

    /// What to do when frames are lost on their way here.
    pub fn advice_on_losses(&self) -> String {
        if self.host.is_executable() {
            return self.middleware.advice_on_losses();
        }
        "load the camera into this container with `use_intra_process_comms`. For one outside it, see \
         docs/large-images.md"
            .into()
    }

    /// A thread that logs as this node, and whose error or panic is the node's failure.
    pub fn spawn(&self, name: &str, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<JoinHandle<()>> {
        let lifecycle = self.lifecycle.clone();
        let sink = if let Host::Container(host) = &self.host { Some(host.sink()) } else { None };
        let run = move || {
            if let Err(cause) = contained(|| work().map_err(|error| format!("{error:#}"))) {
                lifecycle.fail(cause);
            }
        };
        Ok(thread::Builder::new().name(name.into()).spawn(move || logging::within(sink, run))?)
    }

    /// Calls `tick` after each period, on a thread of its own, until the result is dropped.
    pub fn every(&self, period: Duration, mut tick: impl FnMut() -> Result<()> + Send + 'static) -> Result<Ticker> {
        let (stop, stopped) = mpsc::channel();
        let lifecycle = self.lifecycle.clone();
        let thread = self.spawn("ticker", move || {
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                let _watched = lifecycle.watch("checking the topics");
                // It goes on after a failure, which a node in a container still has to report.
                if let Err(error) = tick() {
                    lifecycle.fail(error);
                }
            }
            Ok(())
        })?;
        Ok(Ticker { _stop: stop, _thread: self.lifecycle.join_on_drop(thread) })
    }

    /// Tries `attempt` until the GPU has room for it. The CPU is no way out: readers may need GPU memory.
    pub fn when_gpu_is_free<T>(&self, mut attempt: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
        let mut throttle = Throttle::new(Throttle::FAULTS);
        loop {
            match attempt() {
                // A container would serve none of its other nodes meanwhile, so there the load fails.
                Err(error @ Error::GpuBusy(_)) if self.host.is_executable() => {
                    throttle.log(log::Level::Warn, &format!("waiting, because {error}"));
                    if !self.lifecycle.sleep(Duration::from_secs(1)) {
                        return Err(error);
                    }
                }
                result => return result,
            }
        }
    }
}
