//! The node's subscriptions: each camera's frames and `camera_info`, the regions and the clock.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use ros_env::rosgraph_msgs::msg::rmw::Clock;

use super::state::{Arrival, NodeState};
use crate::base::sync::lock;
use crate::pipeline::topics::{camera_info_beside, compressed, without_transport};
use crate::pipeline::{BURST_FRAMES, Gaps, IncomingFrame};
use crate::ros::host::ImageMessage;
use crate::ros::messages::{label, nanoseconds, now, ours, read_camera_info, sensor};
use crate::ros::runtime::Runtime;
use crate::ros::subscription::{QosRequest, Subscription, TypedTopic};
use crate::settings::{Reliability, Settings, Transport};

/// Calibrations and lists of regions are small, and a rig sends many at once.
const SMALL_MESSAGES: QosRequest = QosRequest::new(Reliability::Auto, 1024);

pub(super) struct CameraInput {
    pub frames: Subscription,
    pub info: Subscription,
    /// The topic as it was named, after remapping. The one that is read may be its sub-topic.
    pub named: String,
    receiver: Arc<FrameReceiver>,
}

impl CameraInput {
    fn new(runtime: &Runtime, settings: &Settings, index: usize, state: Arc<NodeState>) -> Result<Self> {
        let settings = &settings.of_camera(index);
        let named = runtime.host.resolve(settings.cameras.image_topics.get(index).map_or("image", String::as_str))?;
        let receiver = Arc::new(FrameReceiver { index, state: state.clone(), gaps: Mutex::default() });
        let typed = |topic: &str, transport| {
            let receiver = receiver.clone();
            TypedTopic::of_camera(topic, transport, move |message, lost| receiver.receive(message, lost))
        };
        let preferred = match settings.cameras.image_transport {
            Transport::Raw => typed(&named, Transport::Raw),
            transport => typed(&runtime.host.resolve(&compressed(&named, transport))?, Transport::Compressed),
        };
        // Frames leave the middleware's queue at once, so its depth is only for bursts.
        let depth = settings.input.queue_size.max(BURST_FRAMES as u32);
        let request = QosRequest::new(settings.input.input_reliability, depth);
        // The named topic may itself carry `CompressedImage`. Whichever of the two has a publisher is read.
        let frames = Subscription::new(runtime, vec![preferred, typed(&named, Transport::Compressed)], request)?;

        let info = TypedTopic::new(&info_topic(runtime, settings, &named)?, move |info: sensor::CameraInfo| {
            state.receive(|batcher, now| batcher.push_info(index, &label(&info.header), read_camera_info(&info), now));
        });
        let info = Subscription::new(runtime, vec![info], QosRequest { wants_latched: true, ..SMALL_MESSAGES })?;
        Ok(Self { frames, info, named, receiver })
    }

    /// What the camera sends until it is read again does not count as lost.
    pub fn unsubscribe(&mut self) {
        self.frames.unsubscribe();
        *lock(&self.receiver.gaps) = Gaps::default();
    }

    pub fn topic(&self) -> &str {
        &self.frames.topic().name
    }
}

struct FrameReceiver {
    index: usize,
    state: Arc<NodeState>,
    gaps: Mutex<Gaps>,
}

impl FrameReceiver {
    /// Every frame enters the node here. `lost` is how many were lost just before it, if the middleware can tell.
    fn receive(&self, message: ImageMessage, lost: Option<u64>) {
        let label = label(message.header());
        let bytes = message.bytes();
        // Stamps can show that frames were lost, but never that none were.
        let lost = lost.or_else(|| Some(lock(&self.gaps).note(label.stamp)).filter(|&lost| lost > 0));
        self.state.statistics.note_arrival(self.index, self.state.age(label.stamp), lost);
        let message = Arc::new(Arrival { image: message, received: now() });
        // A simulated clock moves in steps and at its own pace, so it cannot prove that a camera's is ahead.
        let clock = self.state.simulated_time.is_none().then(|| nanoseconds(&message.received));
        let frame = IncomingFrame { camera: self.index, label, message, bytes, clock };
        self.state.receive(|batcher, now| batcher.push(frame, now));
    }
}

/// Subscribes to every camera.
pub(super) fn subscribe(runtime: &Runtime, settings: &Settings, state: &Arc<NodeState>) -> Result<Vec<CameraInput>> {
    let cameras = (0..settings.camera_count()).map(|index| CameraInput::new(runtime, settings, index, state.clone()));
    let cameras = cameras.collect::<Result<Vec<_>>>()?;
    if !settings.cameras.image_topics.is_empty() {
        warn_of_odd_names(runtime, &Vec::from_iter(cameras.iter().map(CameraInput::topic)))?;
    }
    Ok(cameras)
}

pub(super) fn subscribe_to_regions(runtime: &Runtime, state: Arc<NodeState>) -> Result<Subscription> {
    let topic = TypedTopic::new(&runtime.host.resolve("regions")?, move |regions: ours::Regions| {
        let boxes = regions.boxes.iter().map(|it| [it.x1, it.y1, it.x2, it.y2]).collect();
        state.statistics.update(|totals| totals.regions += 1);
        state.receive(|batcher, now| batcher.push_boxes(label(&regions.header), boxes, now));
    });
    Subscription::new(runtime, vec![topic], SMALL_MESSAGES)
}

pub(super) fn subscribe_to_clock(runtime: &Runtime, state: Arc<NodeState>) -> Result<Subscription> {
    let topic = TypedTopic::new(&runtime.host.resolve("/clock")?, move |message: Clock| {
        if let Some(time) = &state.simulated_time {
            *lock(time) = Some(message.clock);
        }
    });
    Subscription::new(runtime, vec![topic], QosRequest::new(Reliability::BestEffort, 1))
}

/// Warns of the remappings that `image_topics` leaves without effect, and of a camera that it lists twice.
fn warn_of_odd_names(runtime: &Runtime, topics: &[&str]) -> Result<()> {
    let is_read = |topic: &str| topics.iter().any(|read| without_transport(read) == without_transport(topic));
    if let Some(topic) = remapped(runtime, "image")?.filter(|topic| !is_read(topic)) {
        log::warn!("`image` is remapped to {topic}, which is not read: add it to `image_topics`");
    }
    if topics.len() > 1
        && let Some(topic) = remapped(runtime, "camera_info")?
    {
        log::warn!("`camera_info` is remapped to {topic}, but with several cameras each one's is beside its image");
    }
    for (_, topic) in topics.iter().enumerate().filter(|&(index, topic)| topics[..index].contains(topic)) {
        log::warn!("`image_topics` names {topic} twice");
    }
    Ok(())
}

/// Where this name is remapped to, if it is.
fn remapped(runtime: &Runtime, name: &str) -> Result<Option<String>> {
    let unmapped = format!("{}/{name}", runtime.host.namespace().trim_end_matches('/'));
    Ok(Some(runtime.host.resolve(name)?).filter(|topic| *topic != unmapped))
}

/// Beside the image topic, as in image_transport, unless the one camera's `camera_info` is remapped.
fn info_topic(runtime: &Runtime, settings: &Settings, image_topic: &str) -> Result<String> {
    if settings.cameras.image_topics.len() <= 1
        && let Some(topic) = remapped(runtime, "camera_info")?
    {
        return Ok(topic);
    }
    runtime.host.resolve(&camera_info_beside(image_topic))
}
