//! Explains why nothing arrives on an input.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use rclrs::{QoSDurabilityPolicy, QoSProfile, QoSReliabilityPolicy};

use super::host::Peer;
use super::input::{Channel, Input};
use super::runtime::Runtime;
use crate::base::throttle::Throttle;
use crate::middleware::{Middleware, segments};

const SILENCE: Duration = Duration::from_secs(3);
const IMAGE: &str = "sensor_msgs/msg/Image";
const COMPRESSED_IMAGE: &str = "sensor_msgs/msg/CompressedImage";

/// Why nothing is arriving, if that is so. It is logged too, as often as `throttle` allows.
pub(super) fn explain(runtime: &Runtime, input: &Input, throttle: &mut Throttle) -> Result<Option<String>> {
    let Some((silence, qos)) = input.silence().filter(|(silence, _)| *silence >= SILENCE) else { return Ok(None) };
    let channel = input.channel();
    let (cause, others) = (likely_cause(runtime, channel, qos)?, similar_topics(runtime, channel)?);
    let others = if others.is_empty() { "none".into() } else { others.join(", ") };
    let kind = channel.message_type.rsplit('/').next().unwrap_or_default().trim_start_matches("Compressed");
    let (topic, seconds) = (&channel.topic, silence.as_secs());
    let explanation =
        format!("nothing has arrived on {topic} for {seconds} s: {cause}. {kind} topics that exist: {others}");
    if throttle.allows(&format!("{topic} {cause}")) {
        log::warn!("{explanation}");
    }
    Ok(Some(explanation))
}

fn likely_cause(runtime: &Runtime, Channel { topic, message_type, .. }: &Channel, qos: QoSProfile) -> Result<String> {
    let is_published = |topic: &str| runtime.host.publishers(Some(topic)).is_ok_and(|found| !found.is_empty());
    let publishers = runtime.host.publishers(Some(topic))?;
    let raw_topic = topic.strip_suffix("/compressed").filter(|_| *message_type == COMPRESSED_IMAGE);
    Ok(match publishers.iter().find(|it| it.message_type == *message_type).or(publishers.first()) {
        Some(it) if it.message_type != *message_type => format!("it carries {}, not {message_type}", it.message_type),
        Some(it) if it.is_best_effort && qos.reliability == QoSReliabilityPolicy::Reliable => {
            format!("its publisher {} is best effort: set `input_reliability: auto`", it.node_name)
        }
        Some(it) if !it.is_latched && qos.durability == QoSDurabilityPolicy::TransientLocal => {
            format!("its publisher {} is volatile: remove the durability from `qos_overrides`", it.node_name)
        }
        Some(it) => {
            let other_user = (runtime.middleware == Middleware::FastDds).then(segments::other_user).flatten();
            format!(
                "{} has a publisher for it, but either sends nothing or its messages are lost on the way ({})",
                it.node_name,
                other_user.unwrap_or_else(|| runtime.advice_on_losses())
            )
        }
        None if *message_type == IMAGE && is_published(&format!("{topic}/compressed")) => {
            format!("only {topic}/compressed is published: set `image_transport: compressed`")
        }
        None if raw_topic.is_some_and(is_published) => {
            "only the raw topic is published: set `image_transport: raw`".into()
        }
        None => "nothing publishes it. Remap it to the right topic, and check ROS_DOMAIN_ID".into(),
    })
}

/// The topics that other nodes publish and that this channel might have been meant for.
fn similar_topics(runtime: &Runtime, channel: &Channel) -> Result<Vec<String>> {
    let (host, images) = (&runtime.host, [IMAGE, COMPRESSED_IMAGE]);
    let is_similar =
        |name: &str| name == channel.message_type || [name, channel.message_type].iter().all(|it| images.contains(it));
    let is_other = |it: &Peer| it.node_name != host.name() || it.node_namespace != host.namespace();
    let similar = host.publishers(None)?.into_iter().filter(|it| is_similar(&it.message_type) && is_other(it));
    Ok(BTreeSet::from_iter(similar.map(|it| it.topic)).into_iter().filter(|topic| !is_hidden(topic)).collect())
}

/// As `ros2 topic list` has it. The middleware makes such topics for its own use.
fn is_hidden(topic: &str) -> bool {
    topic.contains("/_")
}
