//! The node's subscriptions: each camera's frames and `camera_info`, the regions and the clock.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use ros_env::rosgraph_msgs::msg::rmw::Clock;

use super::state::{Arrival, NodeState};
use super::video::VideoInput;
use crate::base::sync::lock;
use crate::pipeline::topics::{CameraType, camera_info_beside, sub_topic, without_transport};
use crate::pipeline::{BURST_FRAMES, Gaps};
use crate::ros::host::ImageMessage;
use crate::ros::messages::{label, nanoseconds, now, ours, read_camera_info, sensor};
use crate::ros::runtime::Runtime;
use crate::ros::subscription::{QosRequest, Subscription, TypedTopic};
use crate::ros::video_messages;
use crate::settings::{Reliability, Settings};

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
        let receiver = Arc::new(FrameReceiver {
            index,
            runtime: runtime.clone(),
            state: state.clone(),
            gaps: Mutex::default(),
            video: Mutex::default(),
        });
        let typed = |(topic, kind): (String, CameraType)| {
            let (receiver, name) = (receiver.clone(), topic.clone());
            TypedTopic::of_camera(&topic, kind, move |message, lost| receiver.receive(&name, message, lost))
        };
        let preferred = match sub_topic(&named, settings.cameras.image_transport) {
            same if same == named => same,
            other => runtime.host.resolve(&other)?,
        };
        // Frames leave the middleware's queue at once, so its depth is only for bursts.
        let depth = settings.input.queue_size.max(BURST_FRAMES as u32);
        let request = QosRequest::new(settings.input.input_reliability, depth);
        let frames = Subscription::new(runtime, candidates(&preferred, &named).map(typed).collect(), request)?;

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
        *lock(&self.receiver.video) = None;
    }

    pub fn topic(&self) -> &str {
        &self.frames.topic().name
    }
}

/// The first of these that has a publisher is read, and the very first is waited for. The topic that was named may
/// itself be the compressed one.
fn candidates(preferred: &str, named: &str) -> impl Iterator<Item = (String, CameraType)> {
    let usual = CameraType::usual_on(preferred);
    let mut kinds = CameraType::ALL;
    kinds.sort_by_key(|&kind| !(kind == usual && video_messages::check_installed(kind).is_ok()));
    let of_named = kinds.into_iter().filter(move |&kind| named != preferred && kind != CameraType::Image);
    kinds.into_iter().map(|kind| (preferred.into(), kind)).chain(of_named.map(|kind| (named.into(), kind)))
}

struct FrameReceiver {
    index: usize,
    runtime: Runtime,
    state: Arc<NodeState>,
    gaps: Mutex<Gaps>,
    /// It is started by a topic's first packet.
    video: Mutex<Option<VideoInput>>,
}

impl FrameReceiver {
    /// Every frame enters the node here. `lost` is how many were lost just before it, if the middleware can tell.
    fn receive(&self, topic: &str, image: ImageMessage, lost: Option<u64>) {
        // Stamps can show that frames were lost, but never that none were.
        let by_stamps = || Some(lock(&self.gaps).note(nanoseconds(&image.header().stamp))).filter(|&lost| lost > 0);
        if let Some(lost) = lost.or_else(by_stamps) {
            self.state.statistics.note_lost(self.index, lost);
        }
        let arrival = Arrival { image, received: now() };
        if arrival.image.packet().is_none() {
            self.state.receive_frame(self.index, arrival);
        } else if let Err(error) = self.receive_packet(topic, arrival, lost.is_some_and(|lost| lost > 0)) {
            self.runtime.lifecycle.fail(error);
        }
    }

    fn receive_packet(&self, topic: &str, packet: Arrival, follows_loss: bool) -> Result<()> {
        let mut video = lock(&self.video);
        let video = match &mut *video {
            Some(video) if video.topic() == topic => video,
            other => other.insert(VideoInput::start(&self.runtime, self.state.clone(), self.index, topic.into())?),
        };
        video.push(packet, follows_loss);
        Ok(())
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
