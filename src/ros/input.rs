//! A subscription that follows its publishers' QoS, counts lost messages, and explains silence.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rclrs::{
    IntoPrimitiveOptions, MessageInfo, Node, PublisherGid, QoSDurabilityPolicy, QoSProfile, QoSReliabilityPolicy,
    TopicEndpointInfo,
};
use rosidl_runtime_rs::RmwMessage;

use super::runtime::Runtime;
use super::throttle::Throttle;
use crate::settings::Reliability;
use crate::sync::lock;

/// How often an input must be given [`Input::follow_publishers`].
pub(super) const TICK: Duration = Duration::from_millis(100);
const SILENCE: Duration = Duration::from_secs(3);
/// A reliable publisher delivers in a burst after it has repaired a loss.
const LEAST_DEPTH: u32 = 5;
const IMAGE: &str = "sensor_msgs/msg/Image";
const COMPRESSED_IMAGE: &str = "sensor_msgs/msg/CompressedImage";

type Subscription = Box<dyn Any + Send>;
type Subscribe = Box<dyn Fn(QoSProfile) -> Result<(String, Subscription)> + Send>;

pub(super) struct Input {
    node: Node,
    /// After remapping.
    pub topic: String,
    message_type: &'static str,
    reliability: Reliability,
    /// Whether to ask for what was published before, where the publishers keep it.
    pub wants_latched: bool,
    qos: QoSProfile,
    subscribe: Subscribe,
    subscription: Option<Subscription>,
    arrivals: Arc<Mutex<Arrivals>>,
    throttle: Throttle,
}

struct Arrivals {
    last: Instant,
    sequence_numbers: HashMap<PublisherGid, u64>,
    lost: u64,
}

impl Arrivals {
    fn note(&mut self, info: MessageInfo) {
        const MOST_PUBLISHERS: usize = 64;
        if self.sequence_numbers.len() == MOST_PUBLISHERS {
            self.sequence_numbers.clear();
        }
        // A middleware without sequence numbers gives a constant.
        let number = info.publication_sequence_number;
        let previous = self.sequence_numbers.insert(info.publisher_gid, number);
        self.lost += previous.map_or(0, |previous| number.saturating_sub(previous).saturating_sub(1));
        self.last = Instant::now();
    }
}

impl Input {
    pub fn new<T: RmwMessage + rosidl_runtime_rs::Message>(
        runtime: &Runtime,
        topic: &str,
        (reliability, queue_size): (Reliability, u32),
        on_message: impl Fn(T) + Send + Sync + 'static,
    ) -> Result<Self> {
        let arrivals =
            Arc::new(Mutex::new(Arrivals { last: Instant::now(), sequence_numbers: HashMap::new(), lost: 0 }));
        let (worker, name, shared) =
            (runtime.worker.clone(), topic.to_string(), (Arc::new(on_message), arrivals.clone()));
        let subscribe: Subscribe = Box::new(move |qos| {
            let (on_message, arrivals) = shared.clone();
            let callback = move |message: T, info: MessageInfo| {
                lock(&arrivals).note(info);
                on_message(message);
            };
            let subscription = worker.create_subscription::<T, _>(name.as_str().qos(qos), callback);
            let subscription = subscription.with_context(|| format!("cannot subscribe to {name:?}"))?;
            Ok((subscription.topic_name(), Box::new(subscription)))
        });
        // Starting out reliable costs a best-effort camera one tick; the other way, a reliable one would lose frames.
        let qos = QoSProfile::topics_default().keep_last(queue_size);
        let qos = if reliability == Reliability::BestEffort { qos.best_effort() } else { qos };
        let (topic, subscription) = subscribe(qos)?;
        Ok(Self {
            node: runtime.node.clone(),
            topic,
            message_type: T::TYPE_NAME,
            reliability,
            wants_latched: false,
            qos,
            subscribe,
            subscription: Some(subscription),
            arrivals,
            throttle: Throttle::new(Throttle::FAULTS),
        })
    }

    /// The depth for an input whose messages are moved on at once, to a queue of this size.
    pub fn depth_before(queue_size: u32) -> u32 {
        queue_size.max(LEAST_DEPTH)
    }

    pub fn unsubscribe(&mut self) {
        self.subscription = None;
    }

    /// Subscribes, or subscribes anew, so that every publisher is heard.
    pub fn follow_publishers(&mut self) -> Result<()> {
        let publishers = self.node.get_publishers_info_by_topic(&self.topic)?;
        let mut qos = self.qos;
        if self.reliability == Reliability::Auto {
            qos = if publishers.iter().any(is_best_effort) { qos.best_effort() } else { qos.reliable() };
        }
        let is_latched = |it: &TopicEndpointInfo| it.qos_profile.durability == QoSDurabilityPolicy::TransientLocal;
        let are_latched = self.wants_latched && !publishers.is_empty() && publishers.iter().all(is_latched);
        qos = if are_latched { qos.transient_local() } else { qos.volatile() };

        if self.subscription.is_none() {
            let mut arrivals = lock(&self.arrivals);
            arrivals.last = Instant::now();
            arrivals.sequence_numbers.clear();
        } else if qos == self.qos {
            return Ok(());
        }
        // Two subscriptions at once would deliver each message twice.
        self.subscription = None;
        self.subscription = Some((self.subscribe)(qos)?.1);
        self.qos = qos;
        Ok(())
    }

    /// Messages that were published but never arrived, since the last call.
    pub fn take_lost(&mut self) -> u64 {
        let lost = std::mem::take(&mut lock(&self.arrivals).lost);
        if lost > 0 && self.throttle.allows("lost") {
            log::warn!(
                "{lost} messages on {} were lost on the way here. If that goes on, the publisher's middleware needs \
                 the settings in docs/large-images.md, or `queue_size` is too small",
                self.topic
            );
        }
        lost
    }

    /// Why nothing is arriving, if that is so. It is logged too, now and then.
    pub fn explain_silence(&mut self) -> Result<Option<String>> {
        let silence = lock(&self.arrivals).last.elapsed();
        if self.subscription.is_none() || silence < SILENCE {
            return Ok(None);
        }
        let (cause, others) = (self.likely_cause()?, self.similar_topics()?);
        let others = if others.is_empty() { "none".into() } else { others.join(", ") };
        let kind = if self.message_type.starts_with("sensor_msgs") { "Image" } else { "Tensor" };
        let explanation = format!(
            "nothing has arrived on {} for {} s: {cause}. {kind} topics that exist: {others}",
            self.topic,
            silence.as_secs()
        );
        if self.throttle.allows(&cause) {
            log::warn!("{explanation}");
        }
        Ok(Some(explanation))
    }

    fn likely_cause(&self) -> Result<String> {
        let is_published = |topic: &str| self.node.count_publishers(topic).is_ok_and(|count| count > 0);
        let publishers = self.node.get_publishers_info_by_topic(&self.topic)?;
        let raw_topic = self.topic.strip_suffix("/compressed").filter(|_| self.message_type == COMPRESSED_IMAGE);
        Ok(match publishers.iter().find(|it| it.topic_type == self.message_type).or(publishers.first()) {
            Some(it) if it.topic_type == COMPRESSED_IMAGE && self.message_type == IMAGE => {
                "it carries compressed images: set `image_transport: compressed`".into()
            }
            Some(it) if it.topic_type != self.message_type => {
                format!("it carries {}, not {}", it.topic_type, self.message_type)
            }
            Some(it) if is_best_effort(it) && self.reliability == Reliability::Reliable => {
                format!("its publisher {} is best effort: set `input_reliability: auto`", it.node_name)
            }
            Some(it) => format!(
                "{} has a publisher for it, but either sends nothing or its messages are lost on the way \
                 (see docs/large-images.md)",
                it.node_name
            ),
            None if self.message_type == IMAGE && is_published(&format!("{}/compressed", self.topic)) => {
                format!("only {}/compressed is published: set `image_transport: compressed`", self.topic)
            }
            None if raw_topic.is_some_and(is_published) => {
                "only the raw topic is published: set `image_transport: raw`".into()
            }
            None => "nothing publishes it. Remap it to the right topic, and check ROS_DOMAIN_ID".into(),
        })
    }

    /// The topics that other nodes publish and that this input might have been meant for.
    fn similar_topics(&self) -> Result<Vec<String>> {
        let images = [IMAGE, COMPRESSED_IMAGE];
        let is_similar =
            |name: &String| name == self.message_type || [name, self.message_type].iter().all(|it| images.contains(it));
        let is_other =
            |it: &TopicEndpointInfo| it.node_name != self.node.name() || it.node_namespace != self.node.namespace();
        let is_published =
            |topic: &str| self.node.get_publishers_info_by_topic(topic).is_ok_and(|all| all.iter().any(is_other));
        let topics = self.node.get_topic_names_and_types()?.into_iter();
        let mut topics: Vec<_> = topics
            .filter(|(topic, types)| types.iter().any(is_similar) && is_published(topic))
            .map(|it| it.0)
            .collect();
        topics.sort();
        Ok(topics)
    }
}

fn is_best_effort(publisher: &TopicEndpointInfo) -> bool {
    publisher.qos_profile.reliability == QoSReliabilityPolicy::BestEffort
}

/// A topic's name after remapping. rclrs reveals that only through an endpoint.
pub(super) fn resolve<T: RmwMessage + rosidl_runtime_rs::Message>(runtime: &Runtime, topic: &str) -> Result<String> {
    Ok(Input::new(runtime, topic, (Reliability::BestEffort, 1), |_: T| {})?.topic)
}
