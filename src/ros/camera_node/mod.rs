//! The `image_to_tensor` node.
//!
//! The host's thread receives: it matches the cameras' frames and leaves batches in the [`Inbox`]. The [`Converter`]
//! makes the outputs on a thread of its own, as the [`Supervisor`] watches on one. Each output of large messages has one
//! more, which publishes them.

mod cameras;
mod converter;
mod decoder;
mod health;
mod intrinsics;
mod outlet;
mod outputs;
mod publishers;
mod queues;
mod supervisor;

use std::any::Any;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use ros_env::image_to_tensor_msgs::srv::rmw::{GetProgress, GetProgress_Request};
use ros_env::rosgraph_msgs::msg::rmw::Clock;

use self::cameras::Camera;
use self::converter::Converter;
use self::outputs::Outputs;
use self::publishers::Publishers;
use self::queues::Queues;
use self::supervisor::Supervisor;
use super::arrival::Arrival;
use super::input::{Channel, Input, TICK, Wish};
use super::messages::{Time, label, nanoseconds, now, ours};
use super::parameter_services::ParameterServices;
use super::process;
use super::runtime::Runtime;
use crate::base::sync::lock;
use crate::base::workers::Workers;
use crate::engine::{Backend, Decoder, Engine};
use crate::error::Error;
use crate::params::{Loaded, Parameters};
use crate::pipeline::settings::{Reliability, Settings, SharedMemory};
use crate::pipeline::{Calibrations, Inbox, LiveCalibrations, Nanos, Statistics};
use crate::recipe::Recipe;
use crate::share::{Lender, Memory};

/// What both threads see.
struct Shared {
    inbox: Inbox<Arc<Arrival>>,
    statistics: Arc<Statistics>,
    live: Mutex<Arc<Live>>,
    /// One for each camera.
    calibrations: Vec<LiveCalibrations>,
    /// With `use_sim_time`: the last time on `/clock`, once there is one.
    simulated_time: Option<Mutex<Option<Time>>>,
    decoder: Decoder,
    /// The engine's threads.
    workers: Workers,
    /// Whether the last batch had a subscriber and nothing to decode, so that it needed those threads at once.
    expects_raw_work: AtomicBool,
    /// Goes up as the converter starts and ends a batch, so it is odd in between.
    steps: AtomicU64,
    /// Whether the converter will never return.
    is_stuck: AtomicBool,
}

/// The parameters as they are now.
struct Live {
    settings: Settings,
    recipe: Recipe,
}

impl Live {
    fn new(settings: &Settings, decoder: &Decoder) -> Result<Arc<Self>> {
        let recipe = settings.to_recipe()?;
        decoder.prepare(&recipe)?;
        recipe.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        Ok(Arc::new(Self { settings: settings.clone(), recipe }))
    }
}

impl std::fmt::Display for Live {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.recipe)?;
        self.settings.grouped_values().iter().try_for_each(|(name, value)| write!(f, ", {name}={value}"))
    }
}

impl Shared {
    fn new(runtime: &Runtime, settings: &Settings, engine: &Engine) -> Result<Self> {
        let cameras = settings.camera_count();
        let topics = settings.cameras.image_topics.iter().map(|topic| runtime.host.resolve(topic));
        let topics = topics.collect::<Result<Vec<_>>>()?;
        let statistics = Arc::new(Statistics::new(cameras));
        Ok(Self {
            inbox: Inbox::new(cameras, settings.input.room(), &settings.cameras, statistics.clone()),
            statistics,
            live: Mutex::new(Live::new(settings, engine.decoder())?),
            calibrations: (0..cameras)
                .map(|camera| LiveCalibrations::new(Calibrations::for_camera(&topics, camera)))
                .collect(),
            simulated_time: settings.input.use_sim_time.then(Mutex::default),
            decoder: engine.decoder().clone(),
            workers: engine.workers().clone(),
            expects_raw_work: AtomicBool::new(false),
            steps: AtomicU64::new(0),
            is_stuck: AtomicBool::new(false),
        })
    }

    /// Valid settings can still fail here, if nvJPEG is missing or a calibration file has changed since it was checked.
    fn configure(&self, settings: &Settings) -> Result<()> {
        let live = Live::new(settings, &self.decoder)?;
        log::info!("the parameters have changed: {live}");
        self.inbox.configure(&settings.cameras);
        *lock(&self.live) = live;
        Ok(())
    }

    /// For when a batch has been queued. The helpers then wake while the converter does, and not after it.
    fn rouse_helpers(&self) {
        if self.expects_raw_work.load(Ordering::Relaxed) {
            self.workers.rouse();
        }
    }

    fn clock(&self) -> Option<Time> {
        self.simulated_time.as_ref().map_or_else(|| Some(now()), |time| lock(time).clone())
    }

    /// Seconds since `stamp`, unless that or the clock is unset.
    fn age(&self, stamp: Nanos) -> Option<f64> {
        let now = nanoseconds(&self.clock()?);
        (stamp != 0).then(|| (now - stamp) as f64 * 1e-9)
    }
}

pub(super) struct Running {
    shared: Arc<Shared>,
    converter: JoinHandle<()>,
    callbacks: Option<Box<dyn Any>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.shared.inbox.close();
        // The supervisor is still watching, so a converter that never returns holds up no container for ever.
        while !self.converter.is_finished() && !self.shared.is_stuck.load(Ordering::Relaxed) {
            thread::sleep(Duration::from_millis(1));
        }
        self.callbacks = None;
        log::info!("stopped: {}", self.shared.statistics.totals());
    }
}

fn lender(engine: &Engine, settings: &Settings) -> Result<Lender, Error> {
    let room = Queues::new(settings).ring;
    let in_memory = |memory| Ok(Lender::new(engine, memory, room.items)?.within(room.bytes));
    match settings.cameras.shared_memory {
        SharedMemory::Device => in_memory(Memory::Device),
        SharedMemory::Auto if engine.backend() == Backend::Cuda => in_memory(Memory::Device).or_else(|reason| {
            if matches!(reason, Error::GpuBusy(_)) {
                return Err(reason);
            }
            log::warn!("tensor/shared uses host memory, because this GPU's cannot be shared: {reason}");
            in_memory(Memory::Host)
        }),
        SharedMemory::Auto | SharedMemory::Host => in_memory(Memory::Host),
    }
}

pub(super) fn start(
    runtime: &Runtime,
    Loaded { parameters: settings, given, .. }: Loaded<Settings>,
) -> Result<Running> {
    let engine = runtime.when_gpu_is_free(|| Engine::unless_gpu_is_busy(&settings.engine))?;
    let lender = match runtime.when_gpu_is_free(|| lender(&engine, &settings)) {
        Err(busy @ Error::GpuBusy(_)) => return Err(busy.into()),
        lender => lender.map_err(|reason| reason.to_string()),
    };
    if let Err(reason) = &lender {
        log::warn!("{}", Error::CannotShare(reason.clone()));
    }
    let (count, shared) = (settings.camera_count(), Arc::new(Shared::new(runtime, &settings, &engine)?));
    let live = lock(&shared.live).clone();
    let room = Queues::new(&settings).output;
    let publishers = Arc::new(Publishers::new(runtime, room, count, &live.recipe, &shared.statistics)?);
    let cameras: Vec<_> =
        (0..count).map(|index| Camera::new(runtime, &settings, index, &shared)).collect::<Result<_>>()?;
    let topics: Vec<_> = cameras.iter().map(|camera| camera.topic().to_string()).collect();
    if !settings.cameras.image_topics.is_empty() {
        cameras::warn_of_odd_names(runtime, &topics)?;
    }
    let summary = format!("{} -> {}: {live}; on {engine}", topics.join(", "), publishers.tensor.topic());

    let clock = settings.input.use_sim_time.then(|| follow_clock(runtime, shared.clone())).transpose()?;
    let regions = settings.cameras.use_regions.then(|| follow_regions(runtime, shared.clone())).transpose()?;
    let supervisor = Supervisor::new(runtime, shared.clone(), cameras, regions, publishers.clone(), &engine)?;
    let supervisor = Arc::new(Mutex::new(supervisor));
    let (asked, borrowers) = (supervisor.clone(), lender.as_ref().ok().map(Lender::borrowers));
    let answer = move |request: GetProgress_Request| lock(&asked).progress(borrowers.as_ref(), &request);
    let progress = runtime.host.serve::<GetProgress>(&format!("{}/progress", publishers.tensor.topic()), answer)?;
    let timer = runtime.every(TICK, move || lock(&supervisor).tick())?;
    let configured = shared.clone();
    let services = ParameterServices::new(runtime, settings, given, move |settings| configured.configure(settings))?;

    let outputs = Outputs::new(publishers, lender, shared.statistics.clone());
    let converter = Converter::new(shared.clone(), topics, engine, outputs);
    let converter = runtime.spawn("converter", move || converter.run())?;
    log::info!("{summary}");
    Ok(Running { shared, converter, callbacks: Some(Box::new((clock, timer, progress, services))) })
}

fn follow_clock(runtime: &Runtime, shared: Arc<Shared>) -> Result<Input> {
    let keep_time =
        move |clock: Clock| shared.simulated_time.iter().for_each(|time| *lock(time) = Some(clock.clock.clone()));
    Input::new(
        runtime,
        vec![Channel::new(&runtime.host.resolve("/clock")?, keep_time)],
        Wish::new(Reliability::BestEffort, 1),
    )
}

fn follow_regions(runtime: &Runtime, shared: Arc<Shared>) -> Result<Input> {
    let receive = move |regions: ours::Regions| {
        let boxes = regions.boxes.iter().map(|it| [it.x1, it.y1, it.x2, it.y2]);
        if shared.inbox.push_boxes(label(&regions.header), boxes.collect()) {
            shared.rouse_helpers();
        }
    };
    let wish = Wish::new(Reliability::Auto, Queues::REGIONS_DEPTH);
    Input::new(runtime, vec![Channel::new(&runtime.host.resolve("regions")?, receive)], wish)
}

/// Runs the node until it is told to stop.
pub fn main() -> ExitCode {
    process::run("image_to_tensor", |runtime, _, settings| start(runtime, settings))
}
