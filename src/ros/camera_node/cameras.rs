//! Each camera's subscriptions, and their names.

use std::sync::Arc;

use anyhow::Result;
use rosidl_runtime_rs::{Message, RmwMessage};

use super::Shared;
use super::converter::{Arrival, Picture};
use crate::ros::input::{Input, resolve};
use crate::ros::messages::{nanoseconds, now, sensor};
use crate::ros::runtime::Runtime;
use crate::settings::{Reliability, Settings, Transport};
use crate::sync::lock;

pub(super) struct Camera {
    pub frames: Input,
    pub info: Input,
}

impl Camera {
    pub fn new(runtime: &Runtime, settings: &Settings, index: usize, shared: &Arc<Shared>) -> Result<Self> {
        let name = settings.cameras.image_topics.get(index).map_or("image", String::as_str);
        let queue = (settings.input.input_reliability, Input::depth_before(settings.input.queue_size));
        let receiver = shared.clone();
        let receive = move |picture: Picture| {
            receiver.inbox.push(index, nanoseconds(&picture.header().stamp), Arrival { picture, received: now() });
        };
        let frames = match settings.cameras.image_transport {
            Transport::Raw => Input::new(runtime, name, queue, move |image| receive(Picture::Raw(image)))?,
            Transport::Compressed => {
                let base = resolve::<sensor::CompressedImage>(runtime, name)?;
                let topic = format!("{}/compressed", without_transport(&base));
                Input::new(runtime, &topic, queue, move |image| receive(Picture::Compressed(image)))?
            }
        };

        let receiver = shared.clone();
        let store = move |info| lock(&receiver.camera_infos)[index] = Some(info);
        let mut info =
            Input::new(runtime, &info_topic(runtime, settings, &frames.topic)?, (Reliability::Auto, 1), store)?;
        info.wants_latched = true;
        Ok(Self { frames, info })
    }
}

/// People name the compressed topic itself as often as its base.
fn without_transport(topic: &str) -> &str {
    topic.strip_suffix("/compressed").filter(|base| !base.is_empty()).unwrap_or(topic)
}

/// Of the names that `image_topics` leaves without effect, and of a camera that it lists twice.
pub(super) fn warn_of_odd_names(runtime: &Runtime, topics: &[String]) -> Result<()> {
    let is_read = |topic: &str| topics.iter().any(|read| without_transport(read) == without_transport(topic));
    if let Some(topic) = remapped::<sensor::Image>(runtime, "image")?.filter(|topic| !is_read(topic)) {
        log::warn!("`image` is remapped to {topic}, which is not read: add it to `image_topics`");
    }
    if topics.len() > 1
        && let Some(topic) = remapped::<sensor::CameraInfo>(runtime, "camera_info")?
    {
        log::warn!("`camera_info` is remapped to {topic}, but with several cameras each one's is beside its image");
    }
    for (_, topic) in topics.iter().enumerate().filter(|&(index, topic)| topics[..index].contains(topic)) {
        log::warn!("`image_topics` names {topic} twice");
    }
    Ok(())
}

/// Where this name is remapped to, if it is.
fn remapped<T: RmwMessage + Message>(runtime: &Runtime, name: &str) -> Result<Option<String>> {
    let unmapped = format!("{}/{name}", runtime.node.namespace().trim_end_matches('/'));
    Ok(Some(resolve::<T>(runtime, name)?).filter(|topic| *topic != unmapped))
}

/// Beside the image topic, as in image_transport, unless the one camera's `camera_info` is remapped.
fn info_topic(runtime: &Runtime, settings: &Settings, image_topic: &str) -> Result<String> {
    if settings.cameras.image_topics.len() <= 1 && remapped::<sensor::CameraInfo>(runtime, "camera_info")?.is_some() {
        return Ok("camera_info".into());
    }
    Ok(format!("{}/camera_info", without_transport(image_topic).rsplit_once('/').unwrap_or_default().0))
}
