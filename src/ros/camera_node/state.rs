//! What the node's threads have in common.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::frame_problems::FrameProblems;
use crate::base::sync::lock;
use crate::base::workers::Workers;
use crate::engine::{Decoder, Engine};
use crate::params::Parameters;
use crate::pipeline::{Batcher, Calibrations, Demand, Inbox, IncomingFrame, Nanos, Room, Statistics};
use crate::recipe::Recipe;
use crate::ros::host::ImageMessage;
use crate::ros::messages::standard::Header;
use crate::ros::messages::{Time, label, nanoseconds, now};
use crate::ros::runtime::Runtime;
use crate::settings::Settings;

pub(super) struct NodeState {
    pub inbox: Inbox<Arc<Arrival>>,
    pub statistics: Arc<Statistics>,
    pub live: Mutex<Arc<Live>>,
    pub frame_problems: FrameProblems,
    /// With `use_sim_time`: the last time on `/clock`, once there is one.
    pub simulated_time: Option<Mutex<Option<Time>>>,
    pub decoder: Decoder,
    /// The engine's threads.
    workers: Workers,
    /// Whether the last batch had a subscriber and only raw frames on the host, so that it needed those threads at once.
    pub expects_raw_work: AtomicBool,
    /// Whether `tensor/camera_info` has a subscriber.
    pub are_intrinsics_wanted: AtomicBool,
}

/// A camera's message, as it waits to be converted.
pub(super) struct Arrival {
    pub image: ImageMessage,
    pub received: Time,
}

/// The parameters as they are now.
pub(super) struct Live {
    pub settings: Settings,
    pub recipe: Recipe,
    pub warnings: Vec<String>,
}

impl Live {
    fn new(settings: &Settings) -> Result<Arc<Self>> {
        let recipe = settings.to_recipe()?;
        let warnings = recipe.warnings_of_tensor();
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(Arc::new(Self { settings: settings.clone(), recipe, warnings }))
    }
}

impl fmt::Display for Live {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.recipe)?;
        self.settings.grouped_values().iter().try_for_each(|(name, value)| write!(f, ", {name}={value}"))
    }
}

impl NodeState {
    pub fn new(runtime: &Runtime, settings: &Settings, engine: &Engine) -> Result<Self> {
        let cameras = settings.camera_count();
        let topics = settings.cameras.image_topics.iter().map(|topic| runtime.host.resolve(topic));
        let topics = topics.collect::<Result<Vec<_>>>()?;
        let statistics = Arc::new(Statistics::new(cameras));
        let calibrations = (0..cameras).map(|camera| Calibrations::for_camera(&topics, camera)).collect();
        let state = Self {
            inbox: Inbox::new(calibrations, Room::of(&settings.input), settings, statistics.clone()),
            statistics,
            live: Mutex::new(Live::new(settings)?),
            frame_problems: FrameProblems::default(),
            simulated_time: settings.input.use_sim_time.then(Mutex::default),
            decoder: engine.decoder().clone(),
            workers: engine.workers().clone(),
            expects_raw_work: AtomicBool::new(false),
            are_intrinsics_wanted: AtomicBool::new(false),
        };
        state.update_demands();
        Ok(state)
    }

    /// Tells the inbox which cameras' frames must wait for their `camera_info`.
    pub fn update_demands(&self) {
        let live = lock(&self.live);
        for camera in 0..live.settings.camera_count() {
            let demand = match live.recipe.camera_at(camera) {
                settings if settings.calibration.is_some() => Demand::None,
                settings if settings.rectify => Demand::Rectifying,
                _ if self.are_intrinsics_wanted.load(Relaxed) => Demand::Intrinsics,
                _ => Demand::None,
            };
            self.inbox.feed(|batcher, _| batcher.set_demand(camera, demand));
        }
    }

    /// Valid settings can still fail here, if a calibration file has changed since it was checked.
    pub fn configure(&self, settings: &Settings) -> Result<()> {
        let live = Live::new(settings)?;
        log::info!("the parameters have changed: {live}");
        self.inbox.configure(&settings.cameras);
        *lock(&self.live) = live;
        self.update_demands();
        Ok(())
    }

    pub fn note_arrival(&self, camera: usize, header: &Header) {
        self.statistics.note_arrival(camera, self.age(nanoseconds(&header.stamp)));
    }

    /// Counts a frame, and gives it to the inbox.
    pub fn receive_frame(&self, camera: usize, arrival: Arrival) {
        self.note_arrival(camera, arrival.image.header());
        let (label, bytes) = (label(arrival.image.header()), arrival.image.bytes());
        // A simulated clock moves in steps and at its own pace, so it cannot prove that a camera's is ahead.
        let clock = self.simulated_time.is_none().then(|| nanoseconds(&now()));
        let frame = IncomingFrame { camera, label, message: Arc::new(arrival), bytes, clock };
        self.receive(|batcher, now| batcher.push(frame, now));
    }

    /// Feeds the inbox. If that makes a batch, the helpers wake while the converter does, and not after it.
    pub fn receive(&self, give: impl FnOnce(&mut Batcher<Arc<Arrival>>, Nanos)) {
        let has_batch = self.inbox.feed(give);
        if has_batch && self.expects_raw_work.load(Relaxed) {
            self.workers.wake_early();
        }
    }

    pub fn clock(&self) -> Option<Time> {
        if let Some(time) = &self.simulated_time { lock(time).clone() } else { Some(now()) }
    }

    /// Seconds since `stamp`, unless that or the clock is unset.
    pub fn age(&self, stamp: Nanos) -> Option<f64> {
        let now = nanoseconds(&self.clock()?);
        (stamp != 0).then(|| (now - stamp) as f64 * 1e-9)
    }
}
