//! A subscription that follows its publishers' type and QoS, and counts the messages that were lost on the way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rclrs::QoSProfile;

use super::host::{Guard, Host, ImageMessage, Origin, Plain, PublisherInfo, VIDEO_QUEUE};
use super::runtime::Runtime;
use crate::base::sync::lock;
use crate::pipeline::topics::CameraType;
use crate::settings::Reliability;

/// How often [`Subscription::follow_publishers`] must be called.
pub(super) const TICK: Duration = Duration::from_millis(100);
pub(super) const TICKS_PER_REPORT: u64 = 1000 / TICK.as_millis() as u64;
/// The name of the node that plays bags.
pub(super) const REPLAY_NODE: &str = "replay";
/// The sequence numbers of so many publishers are remembered.
const MOST_PUBLISHERS: usize = 64;

type Subscribe = dyn Fn(&Host, &str, QoSProfile, Arc<Mutex<ArrivalLog>>) -> Result<Guard> + Send;

/// A topic, a message type, and what to do with its messages.
pub(super) struct TypedTopic {
    /// After remapping.
    pub name: String,
    pub message_type: &'static str,
    least_depth: u32,
    subscribe: Box<Subscribe>,
}

impl TypedTopic {
    pub fn new<T: Plain>(topic: &str, on_message: impl Fn(T) + Clone + Send + Sync + 'static) -> Self {
        let subscribe = move |host: &Host, topic: &str, qos, arrivals: Arc<Mutex<ArrivalLog>>| {
            let on_message = on_message.clone();
            let receive = move |message, origin| {
                lock(&arrivals).note(origin);
                on_message(message)
            };
            host.subscribe(topic, qos, Box::new(receive))
        };
        Self { name: topic.into(), message_type: T::TYPE_NAME, least_depth: 0, subscribe: Box::new(subscribe) }
    }

    /// `on_frame` is also told how many were lost just before each one, if that is known.
    pub fn of_camera(
        topic: &str,
        kind: CameraType,
        on_frame: impl Fn(ImageMessage, Option<u64>) + Clone + Send + Sync + 'static,
    ) -> Self {
        let subscribe = move |host: &Host, topic: &str, qos, arrivals: Arc<Mutex<ArrivalLog>>| {
            let on_frame = on_frame.clone();
            let receive = move |message, origin| {
                let lost = lock(&arrivals).note(origin);
                on_frame(message, lost)
            };
            host.subscribe_to_camera(topic, kind, qos, Box::new(receive))
        };
        let least_depth = if kind == CameraType::Image { 0 } else { VIDEO_QUEUE };
        Self { name: topic.into(), message_type: kind.name(), least_depth, subscribe: Box::new(subscribe) }
    }
}

/// What a subscription asks of its publishers.
#[derive(Clone, Copy)]
pub(super) struct QosRequest {
    pub reliability: Reliability,
    pub depth: u32,
    /// Whether to ask for what was published before, where the publishers keep it.
    pub wants_latched: bool,
}

impl QosRequest {
    pub const fn new(reliability: Reliability, depth: u32) -> Self {
        Self { reliability, depth, wants_latched: false }
    }

    /// The QoS that hears all of these publishers.
    fn qos_for(self, publishers: &[PublisherInfo]) -> QoSProfile {
        let mut qos = QoSProfile::topics_default().keep_last(self.depth);
        // Starting out reliable costs a best-effort camera one tick; the other way, a reliable one would lose frames.
        let needs_best_effort = self.reliability == Reliability::Auto && publishers.iter().any(|it| it.is_best_effort);
        if needs_best_effort || self.reliability == Reliability::BestEffort {
            qos = qos.best_effort();
        }
        if self.wants_latched && !publishers.is_empty() && publishers.iter().all(|it| it.is_latched) {
            qos = qos.transient_local();
        }
        qos
    }
}

struct ArrivalLog {
    last: Instant,
    /// The latest of each publisher.
    sequence_numbers: HashMap<[u8; 16], u64>,
}

impl ArrivalLog {
    fn new() -> Self {
        Self { last: Instant::now(), sequence_numbers: HashMap::new() }
    }

    /// Returns how many messages were lost just before this one, if the middleware numbers them.
    fn note(&mut self, origin: Origin) -> Option<u64> {
        self.last = Instant::now();
        if origin.is_within_process {
            return Some(0);
        }
        // A middleware without sequence numbers gives one of these.
        if matches!(origin.sequence_number, 0 | u64::MAX) {
            return None;
        }
        if self.sequence_numbers.len() == MOST_PUBLISHERS {
            self.sequence_numbers.clear();
        }
        let previous = self.sequence_numbers.insert(origin.publisher, origin.sequence_number);
        Some(previous.map_or(0, |previous| origin.sequence_number.saturating_sub(previous + 1)))
    }
}

pub(super) struct Subscription {
    runtime: Runtime,
    /// The first of these that has a publisher is read.
    topics: Vec<TypedTopic>,
    current: usize,
    request: QosRequest,
    active: Option<(Guard, QoSProfile)>,
    /// Where only some publishers keep what they sent before, no one subscription hears both that and the others.
    of_latched: Option<Guard>,
    arrivals: Arc<Mutex<ArrivalLog>>,
}

impl Subscription {
    pub fn new(runtime: &Runtime, topics: Vec<TypedTopic>, request: QosRequest) -> Result<Self> {
        let arrivals = Arc::new(Mutex::new(ArrivalLog::new()));
        let runtime = runtime.clone();
        let mut subscription = Self { runtime, topics, current: 0, request, active: None, of_latched: None, arrivals };
        subscription.follow_publishers()?;
        Ok(subscription)
    }

    pub fn topic(&self) -> &TypedTopic {
        &self.topics[self.current]
    }

    /// For how long nothing has arrived, and with which QoS that is waited for. Nothing, while it is unsubscribed.
    pub fn silence(&self) -> Option<(Duration, QoSProfile)> {
        self.active.as_ref().map(|(_, qos)| (lock(&self.arrivals).last.elapsed(), *qos))
    }

    pub fn unsubscribe(&mut self) {
        self.active = None;
    }

    /// Whether it is subscribed, and knows of a publisher.
    pub fn is_listening(&self) -> bool {
        let TypedTopic { name, message_type, .. } = self.topic();
        let has_publisher = |found: Vec<PublisherInfo>| found.iter().any(|it| it.message_type == *message_type);
        self.active.is_some() && self.runtime.host.publishers(Some(name)).is_ok_and(has_publisher)
    }

    /// Turns to the first topic that has publishers of its type, and returns those.
    fn choose_topic(&mut self) -> Result<Vec<PublisherInfo>> {
        let mut publishers = Vec::new();
        for (index, topic) in self.topics.iter().enumerate() {
            if index == 0 || topic.name != self.topics[index - 1].name {
                publishers = self.runtime.host.publishers(Some(&topic.name))?;
            }
            if publishers.iter().any(|it| it.message_type == topic.message_type) {
                publishers.retain(|it| it.message_type == topic.message_type);
                self.current = index;
                return Ok(publishers);
            }
        }
        Ok(Vec::new())
    }

    /// Subscribes, or subscribes anew, so that every publisher is heard.
    pub fn follow_publishers(&mut self) -> Result<()> {
        let previous = self.current;
        let publishers = self.choose_topic()?;
        // A replay pauses for slow subscribers, and itself says what it is waiting for.
        if publishers.iter().any(|it| it.node_name == REPLAY_NODE) {
            lock(&self.arrivals).last = Instant::now();
        }
        let request = QosRequest { depth: self.request.depth.max(self.topic().least_depth), ..self.request };
        let qos = self.runtime.qos.apply(&self.topic().name, "subscription", request.qos_for(&publishers))?;
        match &self.active {
            // Fast DDS keeps a topic's old type until the executor has let go of it, which it does by the next tick.
            Some(_) if self.current != previous => self.active = None,
            Some((_, active_qos)) if *active_qos == qos => {}
            Some(_) => {
                // The old one goes first, since two at once would deliver each message twice.
                self.active = None;
                self.active = Some((self.subscribe(qos)?, qos));
            }
            None => {
                *lock(&self.arrivals) = ArrivalLog::new();
                self.active = Some((self.subscribe(qos)?, qos));
            }
        }
        let misses_latched = qos != qos.transient_local() && publishers.iter().any(|it| it.is_latched);
        if !(self.request.wants_latched && misses_latched) {
            self.of_latched = None;
        } else if self.of_latched.is_none() {
            self.of_latched = Some(self.subscribe(qos.reliable().transient_local())?);
        }
        Ok(())
    }

    fn subscribe(&self, qos: QoSProfile) -> Result<Guard> {
        let TypedTopic { name, subscribe, .. } = self.topic();
        subscribe(&self.runtime.host, name, qos, self.arrivals.clone()).context(format!("cannot subscribe to {name}"))
    }
}
