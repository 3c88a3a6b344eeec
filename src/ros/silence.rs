//! Explains why nothing arrives on a subscription.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use rclrs::{QoSDurabilityPolicy, QoSProfile, QoSReliabilityPolicy};

use super::runtime::Runtime;
use super::subscription::{Subscription, TypedTopic};
use crate::middleware::{Middleware, segments};
use crate::pipeline::topics::{CameraType, sub_topic, without_transport};
use crate::ros::throttle::Throttle;
use crate::settings::Transport;

const SILENCE: Duration = Duration::from_secs(3);

/// Why nothing is arriving, if that is so. It is logged too, as often as `throttle` allows.
pub(super) fn explain(runtime: &Runtime, input: &Subscription, throttle: &mut Throttle) -> Result<Option<String>> {
    let Some((silence, qos)) = input.silence().filter(|(silence, _)| *silence >= SILENCE) else { return Ok(None) };
    let TypedTopic { name: topic, message_type, .. } = input.topic();
    let cause = likely_cause(runtime, topic, message_type, qos)?;
    let others = similar_topics(runtime, message_type)?;
    let kind = if is_camera(message_type) { "Image" } else { message_type.rsplit('/').next().unwrap_or_default() };
    let seconds = silence.as_secs();
    let explanation =
        format!("nothing has arrived on {topic} for {seconds} s: {cause}. {kind} topics that exist: {others}");
    if throttle.allows(&format!("{topic} {cause}")) {
        log::warn!("{explanation}");
    }
    Ok(Some(explanation))
}

fn likely_cause(runtime: &Runtime, topic: &str, message_type: &str, qos: QoSProfile) -> Result<String> {
    let is_published = |topic: &str| runtime.host.publishers(Some(topic)).is_ok_and(|found| !found.is_empty());
    let publishers = runtime.host.publishers(Some(topic))?;
    let topic_of = |transport| sub_topic(without_transport(topic), transport);
    let other_transport =
        || Transport::ALL.iter().copied().find(|&it| is_camera(message_type) && is_published(&topic_of(it)));
    Ok(match publishers.iter().find(|it| it.message_type == message_type).or(publishers.first()) {
        Some(it) if it.message_type != message_type => format!("it carries {}, not {message_type}", it.message_type),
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
        None => match other_transport() {
            Some(Transport::Raw) => "only the raw topic is published: set `image_transport: raw`".into(),
            Some(other) => format!("only {} is published: set `image_transport: {other}`", topic_of(other)),
            None => "nothing publishes it. Remap it to the right topic, and check ROS_DOMAIN_ID".into(),
        },
    })
}

/// Lists the topics that other nodes publish, and that a subscription of this type might have been meant for.
fn similar_topics(Runtime { host, .. }: &Runtime, wanted: &str) -> Result<String> {
    let mut topics = BTreeSet::new();
    for publisher in host.publishers(None)? {
        let is_similar = publisher.message_type == wanted || (is_camera(&publisher.message_type) && is_camera(wanted));
        let is_own = publisher.node_name == host.name() && publisher.node_namespace == host.namespace();
        // The middleware makes hidden topics for its own use, which `ros2 topic list` leaves out too.
        if is_similar && !is_own && !publisher.topic.contains("/_") {
            topics.insert(publisher.topic);
        }
    }
    Ok(if topics.is_empty() { "none".into() } else { Vec::from_iter(topics).join(", ") })
}

fn is_camera(message_type: &str) -> bool {
    CameraType::named(message_type).is_some()
}
