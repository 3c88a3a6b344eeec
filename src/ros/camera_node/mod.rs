//! The `image_to_tensor` node.
//!
//! One thread receives: it matches the cameras' frames and leaves batches in the [`Inbox`], serves the
//! parameters, and runs the [`Supervisor`]. Another, the [`Converter`], makes and publishes the outputs.

mod cameras;
mod converter;
mod inbox;
mod intrinsics;
mod matcher;
mod outputs;
mod statistics;
mod supervisor;

use std::any::Any;
use std::process::ExitCode;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use ros_env::rosgraph_msgs::msg::rmw::Clock;

use self::cameras::Camera;
use self::converter::{Arrival, Converter};
use self::inbox::Inbox;
use self::outputs::{Outputs, Publishers};
use self::statistics::Statistics;
use self::supervisor::Supervisor;
pub(super) use self::supervisor::{TENSOR_SUBSCRIBERS, TENSOR_TOPIC};
use super::input::{Input, TICK};
use super::messages::{Time, nanoseconds, now, sensor};
use super::parameter_services::ParameterServices;
use super::runtime::{self, Runtime};
use crate::settings::{CameraOptions, Reliability, Settings, SharedMemory};
use crate::share::{Lender, Memory};
use crate::sync::lock;
use crate::{Backend, Engine, Recipe};

/// What both threads see.
struct Shared {
    inbox: Inbox<Arrival>,
    statistics: Arc<Statistics>,
    live: Mutex<Live>,
    camera_infos: Mutex<Vec<Option<sensor::CameraInfo>>>,
    /// With `use_sim_time`: the last time on `/clock`, once there is one.
    simulated_time: Option<Mutex<Option<Time>>>,
    /// Goes up as the converter starts and ends a batch, so it is odd in between.
    steps: AtomicU64,
}

/// The parameters that can change while the node runs.
struct Live {
    recipe: Recipe,
    cameras: CameraOptions,
}

impl Live {
    fn new(settings: &Settings) -> Self {
        let recipe = Recipe::new(settings.recipe.clone()).expect("settings are validated before they are used");
        recipe.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        Self { recipe, cameras: settings.cameras.clone() }
    }
}

impl Shared {
    fn new(settings: &Settings, cameras: usize) -> Self {
        let statistics = Arc::new(Statistics::default());
        Self {
            inbox: Inbox::new(
                cameras,
                settings.input.queue_size as usize,
                settings.cameras.clone(),
                statistics.clone(),
            ),
            statistics,
            live: Mutex::new(Live::new(settings)),
            camera_infos: Mutex::new(vec![None; cameras]),
            simulated_time: settings.input.use_sim_time.then(Mutex::default),
            steps: AtomicU64::new(0),
        }
    }

    fn configure(&self, settings: &Settings) {
        let live = Live::new(settings);
        log::info!("the parameters have changed: {}", live.recipe);
        self.inbox.configure(live.cameras.clone());
        *lock(&self.live) = live;
    }

    fn clock(&self) -> Option<Time> {
        self.simulated_time.as_ref().map_or_else(|| Some(now()), |time| lock(time).clone())
    }

    /// Seconds since `stamp`, unless that or the clock is unset.
    fn age(&self, stamp: &Time) -> Option<f64> {
        let stamp = Some(nanoseconds(stamp)).filter(|&stamp| stamp != 0)?;
        Some((nanoseconds(&self.clock()?) - stamp) as f64 * 1e-9)
    }
}

struct Running {
    shared: Arc<Shared>,
    converter: Option<JoinHandle<()>>,
    _callbacks: Box<dyn Any>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.shared.inbox.close();
        self.converter.take().map(JoinHandle::join);
        log::info!("stopped: {}", self.shared.statistics.totals());
    }
}

fn lender(engine: &Engine, settings: &Settings) -> Result<Lender> {
    let depth = settings.input.queue_size.clamp(4, 64) as usize;
    let in_memory = |memory| Lender::new(engine, memory, depth);
    match settings.cameras.shared_memory {
        SharedMemory::Device => in_memory(Memory::Device).context("`shared_memory` is device"),
        SharedMemory::Auto if engine.backend() == Backend::Cuda => Ok(in_memory(Memory::Device).or_else(|reason| {
            log::warn!("tensor/shared uses host memory, because this GPU's cannot be shared: {reason}");
            in_memory(Memory::Host)
        })?),
        SharedMemory::Auto | SharedMemory::Host => Ok(in_memory(Memory::Host)?),
    }
}

fn start(runtime: &Runtime) -> Result<Running> {
    let settings: Settings = runtime.load()?;
    let engine = Engine::new(&settings.engine)?;
    let count = settings.cameras.image_topics.len().max(1);
    let shared = Arc::new(Shared::new(&settings, count));
    let publishers = Arc::new(Publishers::new(&runtime.node, Input::depth_before(settings.input.queue_size), count)?);
    let outputs = Outputs::new(publishers.clone(), lender(&engine, &settings)?);
    let cameras: Vec<_> =
        (0..count).map(|index| Camera::new(runtime, &settings, index, &shared)).collect::<Result<_>>()?;
    let topics: Vec<_> = cameras.iter().map(|camera| camera.frames.topic.clone()).collect();
    if !settings.cameras.image_topics.is_empty() {
        cameras::warn_of_odd_names(runtime, &topics)?;
    }
    let summary = format!(
        "{} -> {}: {}; on {engine}",
        topics.join(", "),
        publishers.tensor.topic_name(),
        lock(&shared.live).recipe
    );

    let keeper = shared.clone();
    let keep_time =
        move |clock: Clock| keeper.simulated_time.iter().for_each(|time| *lock(time) = Some(clock.clock.clone()));
    let clock = settings
        .input
        .use_sim_time
        .then(|| Input::new(runtime, "/clock", (Reliability::BestEffort, 1), keep_time))
        .transpose()?;

    let (mut supervisor, stop) =
        (Supervisor::new(&runtime.node, shared.clone(), cameras, publishers, &engine)?, runtime.stop.clone());
    let timer = runtime
        .worker
        .create_timer_repeating(TICK, move || supervisor.tick().unwrap_or_else(|error| stop.fail(error)))?;
    let configured = shared.clone();
    let services = ParameterServices::new(runtime, settings, move |settings| configured.configure(settings))?;

    let (converter, stop) = (Converter::new(shared.clone(), topics, engine, outputs), runtime.stop.clone());
    let converter = thread::Builder::new()
        .name("converter".into())
        .spawn(move || converter.run().unwrap_or_else(|error| stop.fail(error)))?;
    log::info!("{summary}");
    Ok(Running { shared, converter: Some(converter), _callbacks: Box::new((clock, timer, services)) })
}

/// Runs the node until it is told to stop.
pub fn main() -> ExitCode {
    runtime::run("image_to_tensor", start)
}
