//! The `image_to_tensor` node.
//!
//! The host's thread receives: it matches the cameras' frames and leaves batches in the [`Inbox`]. The [`Converter`]
//! makes the outputs on a thread of its own, as the [`Supervisor`] watches on one. Each output of large messages starts
//! one more, which publishes them.

mod cameras;
mod concerns;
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
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use anyhow::Result;
use ros_env::image_to_tensor_msgs::srv::rmw::{
    GetProgress, GetProgress_Request, ReportDelivery, ReportDelivery_Request, ReportDelivery_Response,
};
use ros_env::rosgraph_msgs::msg::rmw::Clock;

use self::cameras::Camera;
use self::concerns::Concerns;
use self::converter::Converter;
use self::outputs::Outputs;
use self::publishers::Publishers;
use self::queues::Queues;
use self::supervisor::Supervisor;
use super::arrival::Arrival;
use super::host::Guard;
use super::input::{Channel, Input, TICK, Wish};
use super::lifecycle::Lifecycle;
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
use crate::pipeline::{Calibrations, Demand, Inbox, Nanos, Statistics};
use crate::recipe::Recipe;
use crate::session::Session;
use crate::share::{Lender, Memory};

/// What both threads see.
struct Shared {
    inbox: Inbox<Arc<Arrival>>,
    statistics: Arc<Statistics>,
    live: Mutex<Arc<Live>>,
    concerns: Concerns,
    /// With `use_sim_time`: the last time on `/clock`, once there is one.
    simulated_time: Option<Mutex<Option<Time>>>,
    decoder: Decoder,
    /// The engine's threads.
    workers: Workers,
    /// Whether the last batch had a subscriber and nothing to decode, so that it needed those threads at once.
    expects_raw_work: AtomicBool,
    /// Whether `tensor/camera_info` has a subscriber.
    are_intrinsics_wanted: AtomicBool,
    /// How many the latest frame gives.
    latest_tensors: AtomicUsize,
}

/// The parameters as they are now.
struct Live {
    settings: Settings,
    recipe: Recipe,
    warnings: Vec<String>,
}

impl Live {
    fn new(settings: &Settings, decoder: &Decoder) -> Result<Arc<Self>> {
        let recipe = settings.to_recipe()?;
        decoder.prepare(&recipe)?;
        let warnings = recipe.warnings_of_tensor();
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(Arc::new(Self { settings: settings.clone(), recipe, warnings }))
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
        let calibrations = (0..cameras).map(|camera| Calibrations::for_camera(&topics, camera)).collect();
        let shared = Self {
            inbox: Inbox::new(calibrations, settings.input.room(), &settings.cameras, statistics.clone()),
            statistics,
            live: Mutex::new(Live::new(settings, engine.decoder())?),
            concerns: Concerns::default(),
            simulated_time: settings.input.use_sim_time.then(Mutex::default),
            decoder: engine.decoder().clone(),
            workers: engine.workers().clone(),
            expects_raw_work: AtomicBool::new(false),
            are_intrinsics_wanted: AtomicBool::new(false),
            latest_tensors: AtomicUsize::new(0),
        };
        shared.update_demands();
        Ok(shared)
    }

    /// Tells the inbox which cameras' frames must wait for their `camera_info`.
    fn update_demands(&self) {
        let live = lock(&self.live);
        let demand = |camera| match live.recipe.camera_at(camera) {
            settings if settings.calibration.is_some() => Demand::None,
            settings if settings.rectify => Demand::Rectifying,
            _ if self.are_intrinsics_wanted.load(Ordering::Relaxed) => Demand::Intrinsics,
            _ => Demand::None,
        };
        self.inbox.set_demands((0..live.settings.camera_count()).map(demand));
    }

    /// Valid settings can still fail here, if nvJPEG is missing or a calibration file has changed since it was checked.
    fn configure(&self, settings: &Settings) -> Result<()> {
        let live = Live::new(settings, &self.decoder)?;
        log::info!("the parameters have changed: {live}");
        self.inbox.configure(&settings.cameras);
        *lock(&self.live) = live;
        self.update_demands();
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
    lifecycle: Lifecycle,
    converter: Option<JoinHandle<()>>,
    callbacks: Option<Box<dyn Any>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.lifecycle.close();
        self.shared.inbox.close();
        if let Some(converter) = self.converter.take() {
            self.lifecycle.join(converter);
        }
        self.callbacks = None;
        // The log may be what is stuck.
        if !self.lifecycle.is_stuck() {
            log::info!("stopped: {}", self.shared.statistics.totals());
        }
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
    Loaded { parameters: settings, given, unapplied, .. }: Loaded<Settings>,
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
    let publishers = Arc::new(Publishers::new(runtime, &settings, &live.recipe, &shared.statistics)?);
    let cameras: Vec<_> =
        (0..count).map(|index| Camera::new(runtime, &settings, index, &shared)).collect::<Result<_>>()?;
    let topics: Vec<_> = cameras.iter().map(|camera| camera.topic().to_string()).collect();
    if !settings.cameras.image_topics.is_empty() {
        cameras::warn_of_odd_names(runtime, &topics)?;
    }
    let summary = format!("{} -> {}: {live}; on {engine}", topics.join(", "), publishers.tensor.topic());

    let clock = settings.input.use_sim_time.then(|| follow_clock(runtime, shared.clone())).transpose()?;
    let regions = settings.cameras.use_regions.then(|| follow_regions(runtime, shared.clone())).transpose()?;
    let mut supervisor = Supervisor::new(runtime, shared.clone(), cameras, regions, publishers.clone(), &engine)?;
    supervisor.borrowers = lender.as_ref().ok().map(Lender::borrowers);
    supervisor.unapplied_settings = unapplied;
    let supervisor = Arc::new(Mutex::new(supervisor));
    let asked = supervisor.clone();
    let answer = move |request: GetProgress_Request| lock(&asked).progress(&request);
    let progress = runtime.host.serve::<GetProgress>(&format!("{}/progress", publishers.tensor.topic()), answer)?;
    let delivery = serve_delivery(runtime, publishers.tensor.topic(), shared.clone())?;
    let timer = runtime.every(TICK, move || lock(&supervisor).tick())?;
    let configured = shared.clone();
    let services = ParameterServices::new(runtime, settings, given, move |settings| configured.configure(settings))?;

    let outputs = Outputs::new(publishers, lender, shared.statistics.clone());
    let converter = Converter::new(shared.clone(), runtime.lifecycle.clone(), topics, Session::new(engine), outputs);
    let converter = runtime.spawn("converter", move || converter.run())?;
    log::info!("{summary}");
    let callbacks = Box::new((clock, timer, progress, delivery, services));
    Ok(Running { shared, lifecycle: runtime.lifecycle.clone(), converter: Some(converter), callbacks: Some(callbacks) })
}

fn serve_delivery(runtime: &Runtime, tensor_topic: &str, shared: Arc<Shared>) -> Result<Guard> {
    runtime.host.serve::<ReportDelivery>(&format!("{tensor_topic}/delivery"), move |request: ReportDelivery_Request| {
        shared.inbox.note_delivered(request.delivered as usize);
        ReportDelivery_Response { tensors: shared.latest_tensors.load(Ordering::Relaxed) as u32 }
    })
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
        shared.statistics.note_regions();
        if shared.inbox.push_boxes(label(&regions.header), boxes.collect()) {
            shared.rouse_helpers();
        }
    };
    let wish = Wish::new(Reliability::Auto, Queues::SMALL_MESSAGES);
    Input::new(runtime, vec![Channel::new(&runtime.host.resolve("regions")?, receive)], wish)
}

/// Runs the node until it is told to stop.
pub fn main() -> ExitCode {
    process::run("image_to_tensor", |runtime, _, settings| start(runtime, settings))
}
