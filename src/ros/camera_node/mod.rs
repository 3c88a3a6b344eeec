//! The `image_to_tensor` node. A frame passes three threads on its way to the tensor's subscribers:
//!
//! ```text
//! the host's thread   FrameReceiver::receive   cameras.rs          counts the frame
//!                     Inbox::feed              pipeline/           matches it with other frames and its camera_info
//! "converter"         Converter::run           converter.rs        takes the frames of a batch from the inbox
//!                     BatchDecoder::decode     decoder.rs          decodes the compressed ones
//!                     Session::plan_each       session/            judges them, and plans the batch
//!                     Outputs::share           outputs.rs          has the `Lender` run the engine into a shared slot
//!                     Outputs::publish_on_host outputs.rs          runs the engine into a message, or copies that slot
//!                     QueuedPublisher::send    queued_publisher/   queues the message
//! "publisher"         PublisherThread::run     queued_publisher/   hands it to the middleware
//! ```
//!
//! A video's packets take one more before the inbox: their camera's "video" thread, in video.rs.
//!
//! Beside them, the [`Supervisor`] keeps the subscriptions in step with the cameras, and publishes the diagnostics.

mod cameras;
mod converter;
mod decoder;
mod diagnostics;
mod frame_problems;
mod handshake;
mod intrinsics;
mod outputs;
mod publishers;
mod queued_publisher;
mod state;
mod supervisor;
mod video;

use std::any::Any;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use self::converter::Converter;
use self::diagnostics::Diagnostics;
use self::handshake::Delivery;
use self::outputs::Outputs;
use self::publishers::Publishers;
use self::state::NodeState;
use self::supervisor::Supervisor;
use super::lifecycle::Lifecycle;
use super::runtime::Runtime;
use super::subscription::TICK;
use super::{parameter_services, process};
use crate::base::sync::lock;
use crate::engine::Engine;
use crate::params::Loaded;
use crate::session::Session;
use crate::settings::Settings;
use crate::share::Lender;

/// The node runs until this is dropped.
pub(super) struct Running {
    state: Arc<NodeState>,
    lifecycle: Lifecycle,
    /// Its threads and services, in the order in which they end.
    parts: Option<Box<dyn Any>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.lifecycle.close();
        self.state.inbox.close();
        self.parts = None;
        // The log may be what is stuck.
        if !self.lifecycle.is_stuck() {
            let totals = self.state.statistics.totals().named();
            let totals: Vec<_> = totals.iter().map(|(name, count)| format!("{name}={count}")).collect();
            log::info!("stopped: {}", totals.join(" "));
        }
    }
}

pub(super) fn start(runtime: &Runtime, loaded: Loaded<Settings>) -> Result<Running> {
    let Loaded { parameters: settings, origins, unapplied, .. } = loaded;
    let engine = runtime.when_gpu_is_free(|| Engine::unless_gpu_is_busy(&settings.engine))?;
    let lender = outputs::lender(runtime, &engine, &settings)?;
    let state = Arc::new(NodeState::new(runtime, &settings, &engine)?);
    let live = lock(&state.live).clone();
    let publishers = Arc::new(Publishers::new(runtime, &settings, &live.recipe, &state.statistics)?);
    let cameras = cameras::subscribe(runtime, &settings, &state)?;
    let topics: Vec<_> = cameras.iter().map(|camera| camera.topic().to_string()).collect();
    let summary = format!("{} -> {}: {live}; on {engine}", topics.join(", "), publishers.tensor.topic());

    let clock = settings.input.use_sim_time.then(|| cameras::subscribe_to_clock(runtime, state.clone())).transpose()?;
    let regions = settings.cameras.use_regions.then(|| cameras::subscribe_to_regions(runtime, state.clone()));
    let supervisor = Arc::new(Mutex::new(Supervisor {
        lifecycle: runtime.lifecycle.clone(),
        state: state.clone(),
        cameras,
        regions: regions.transpose()?,
        publishers: publishers.clone(),
        borrowers: lender.as_ref().ok().map(Lender::borrowers),
        diagnostics: Diagnostics::new(runtime, &state, &publishers, &engine, unapplied)?,
        ticks: 0,
    }));
    let delivery = Arc::new(Delivery::default());
    let handshake = handshake::serve(runtime, supervisor.clone(), delivery.clone())?;
    let ticker = runtime.every(TICK, move || lock(&supervisor).tick())?;
    let configured = state.clone();
    let services =
        parameter_services::serve(runtime, settings, origins, move |settings| configured.configure(settings))?;

    let lifecycle = runtime.lifecycle.clone();
    let outputs = Outputs::new(publishers, lender, state.statistics.clone());
    let converter = Converter::new(state.clone(), lifecycle.clone(), topics, Session::new(engine), outputs, delivery);
    let converter = lifecycle.join_on_drop(runtime.spawn("converter", move || converter.run())?);
    log::info!("{summary}");
    Ok(Running { state, lifecycle, parts: Some(Box::new((converter, clock, ticker, handshake, services))) })
}

/// Runs the node until it is told to stop.
pub fn main() -> ExitCode {
    process::run("image_to_tensor", |runtime, _, settings| start(runtime, settings))
}
