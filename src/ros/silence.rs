//! Explains why nothing arrives on an input.

use std::time::Duration;

use anyhow::Result;
use rclrs::{QoSDurabilityPolicy, QoSProfile, QoSReliabilityPolicy, TopicEndpointInfo};

use super::input::{Channel, Input, is_best_effort};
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
    let kind = if channel.message_type.starts_with("sensor_msgs") { "Image" } else { "Tensor" };
    let (topic, seconds) = (&channel.topic, silence.as_secs());
    let explanation =
        format!("nothing has arrived on {topic} for {seconds} s: {cause}. {kind} topics that exist: {others}");
    if throttle.allows(&format!("{topic} {cause}")) {
        log::warn!("{explanation}");
    }
    Ok(Some(explanation))
}

fn likely_cause(runtime: &Runtime, Channel { topic, message_type, .. }: &Channel, qos: QoSProfile) -> Result<String> {
    let is_published = |topic: &str| runtime.node.count_publishers(topic).is_ok_and(|count| count > 0);
    let publishers = runtime.node.get_publishers_info_by_topic(topic)?;
    let raw_topic = topic.strip_suffix("/compressed").filter(|_| *message_type == COMPRESSED_IMAGE);
    let is_volatile = |qos: &QoSProfile| qos.durability != QoSDurabilityPolicy::TransientLocal;
    Ok(match publishers.iter().find(|it| it.topic_type == *message_type).or(publishers.first()) {
        Some(it) if it.topic_type != *message_type => format!("it carries {}, not {message_type}", it.topic_type),
        Some(it) if is_best_effort(it) && qos.reliability == QoSReliabilityPolicy::Reliable => {
            format!("its publisher {} is best effort: set `input_reliability: auto`", it.node_name)
        }
        Some(it) if is_volatile(&it.qos_profile) && !is_volatile(&qos) => {
            format!("its publisher {} is volatile: remove the durability from `qos_overrides`", it.node_name)
        }
        Some(it) => {
            let other_user = (runtime.middleware == Middleware::FastDds).then(segments::other_user).flatten();
            format!(
                "{} has a publisher for it, but either sends nothing or its messages are lost on the way ({})",
                it.node_name,
                other_user.unwrap_or_else(|| runtime.middleware.advice_on_losses())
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
    let (node, images) = (&runtime.node, [IMAGE, COMPRESSED_IMAGE]);
    let is_similar = |name: &String| {
        name == channel.message_type || [name, channel.message_type].iter().all(|it| images.contains(it))
    };
    let is_other = |it: &TopicEndpointInfo| it.node_name != node.name() || it.node_namespace != node.namespace();
    let is_published = |topic: &str| node.get_publishers_info_by_topic(topic).is_ok_and(|all| all.iter().any(is_other));
    let topics = node.get_topic_names_and_types()?.into_iter().filter(|(topic, _)| !is_hidden(topic));
    let similar = topics.filter(|(topic, types)| types.iter().any(is_similar) && is_published(topic));
    let mut topics: Vec<_> = similar.map(|(topic, _)| topic).collect();
    topics.sort();
    Ok(topics)
}

/// As `ros2 topic list` has it. The middleware makes such topics for its own use.
fn is_hidden(topic: &str) -> bool {
    topic.contains("/_")
}
