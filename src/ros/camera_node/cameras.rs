//! Each camera's subscriptions, and their names.

use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::Shared;
use super::queues::Queues;
use crate::base::sync::lock;
use crate::pipeline::settings::{Reliability, Settings, Transport};
use crate::pipeline::topics::{camera_info_beside, compressed, without_transport};
use crate::pipeline::{Arrived, Gaps, Label};
use crate::ros::arrival::{Arrival, ImageMessage};
use crate::ros::input::{Channel, Input, Wish};
use crate::ros::messages::{label, nanoseconds, now, read_camera_info, sensor};
use crate::ros::runtime::Runtime;

pub(super) struct Camera {
    pub frames: Input,
    pub info: Input,
    /// The topic as it was named, after remapping. The one that is read may be its sub-topic.
    pub named: String,
    receiver: Arc<Receiver>,
}

impl Camera {
    pub fn new(runtime: &Runtime, settings: &Settings, index: usize, shared: &Arc<Shared>) -> Result<Self> {
        let settings = &settings.of_camera(index);
        let topic = runtime.host.resolve(settings.cameras.image_topics.get(index).map_or("image", String::as_str))?;
        let receiver = Arc::new(Receiver { index, shared: shared.clone(), gaps: Mutex::default() });
        let channels = match settings.cameras.image_transport {
            Transport::Raw => vec![receiver.channel(&topic, false), receiver.channel(&topic, true)],
            Transport::Compressed => {
                let below = runtime.host.resolve(&compressed(&topic))?;
                vec![receiver.channel(&below, true), receiver.channel(&topic, true)]
            }
        };
        let depth = Queues::new(settings).subscription_depth;
        let frames = Input::new(runtime, channels, Wish::new(settings.input.input_reliability, depth))?;

        let shared = shared.clone();
        let store = move |info: sensor::CameraInfo| {
            if shared.inbox.push_info(index, &label(&info.header), read_camera_info(&info)) {
                shared.rouse_helpers();
            }
        };
        let channel = Channel::new(&info_topic(runtime, settings, &topic)?, store);
        let wish = Wish { wants_latched: true, ..Wish::new(Reliability::Auto, Queues::SMALL_MESSAGES) };
        let info = Input::new(runtime, vec![channel], wish)?;
        Ok(Self { frames, info, named: topic, receiver })
    }

    /// What the camera sends until it is read again is not lost.
    pub fn unsubscribe(&mut self) {
        self.frames.unsubscribe();
        *lock(&self.receiver.gaps) = Gaps::default();
    }

    pub fn topic(&self) -> &str {
        &self.frames.channel().topic
    }
}

struct Receiver {
    index: usize,
    shared: Arc<Shared>,
    gaps: Mutex<Gaps>,
}

impl Receiver {
    fn channel(self: &Arc<Self>, topic: &str, is_compressed: bool) -> Channel {
        let receiver = self.clone();
        Channel::of_camera(topic, is_compressed, move |message, lost| receiver.receive(message, lost))
    }

    fn receive(&self, message: ImageMessage, lost: Option<u64>) {
        let (label @ Label { stamp, .. }, bytes) = (label(message.header()), message.bytes());
        // Stamps can show that frames were lost, but never that none were.
        let lost = lost.or_else(|| Some(lock(&self.gaps).note(stamp)).filter(|&lost| lost > 0));
        self.shared.statistics.note_arrival(self.index, self.shared.age(stamp), lost);
        let message = Arc::new(Arrival { message, received: now() });
        // A simulated clock moves in steps and at its own pace, so it cannot prove that a camera's is ahead.
        let clock = self.shared.simulated_time.is_none().then(|| nanoseconds(&message.received));
        if self.shared.inbox.push(Arrived { camera: self.index, label, message, bytes, clock }) {
            self.shared.rouse_helpers();
        }
    }
}

/// Of the names that `image_topics` leaves without effect, and of a camera that it lists twice.
pub(super) fn warn_of_odd_names(runtime: &Runtime, topics: &[String]) -> Result<()> {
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
