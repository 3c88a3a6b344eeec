//! A subscription that follows its publishers' type and QoS, and counts the messages that were lost on the way.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rclrs::{
    IntoPrimitiveOptions, MessageInfo, PublisherGid, QoSDurabilityPolicy, QoSProfile, QoSReliabilityPolicy,
    TopicEndpointInfo, Worker,
};
use rosidl_runtime_rs::{Message, RmwMessage};

use super::runtime::Runtime;
use crate::base::sync::lock;
use crate::pipeline::settings::Reliability;

/// How often an input must be given [`Input::follow_publishers`].
pub(super) const TICK: Duration = Duration::from_millis(100);

type Subscription = Box<dyn Any + Send>;
type Subscribe = dyn Fn(&Worker<()>, QoSProfile, Arc<Mutex<Arrivals>>) -> Result<Subscription> + Send;

/// A topic and a type that an input can be read from.
pub(super) struct Channel {
    /// After remapping.
    pub topic: String,
    pub message_type: &'static str,
    subscribe: Box<Subscribe>,
}

impl Channel {
    /// `on_message` is also told how many were lost just before each one, if the middleware numbers them.
    pub fn new<T: RmwMessage + Message>(
        topic: &str,
        on_message: impl Fn(T, Option<u64>) + Send + Sync + 'static,
    ) -> Self {
        let (name, on_message) = (topic.to_string(), Arc::new(on_message));
        let subscribe = move |worker: &Worker<()>, qos, arrivals: Arc<Mutex<Arrivals>>| {
            let on_message = on_message.clone();
            let callback = move |message: T, info: MessageInfo| {
                let lost = lock(&arrivals).note(info);
                on_message(message, lost);
            };
            let subscription = worker.create_subscription::<T, _>(name.as_str().qos(qos), callback);
            Ok(Box::new(subscription.with_context(|| format!("cannot subscribe to {name:?}"))?) as Subscription)
        };
        Self { topic: topic.into(), message_type: T::TYPE_NAME, subscribe: Box::new(subscribe) }
    }
}

/// What an input asks of its publishers.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    pub reliability: Reliability,
    pub depth: u32,
    /// Whether to ask for what was published before, where the publishers keep it.
    pub wants_latched: bool,
}

impl Wish {
    pub fn new(reliability: Reliability, depth: u32) -> Self {
        Self { reliability, depth, wants_latched: false }
    }
}

pub(super) struct Input {
    runtime: Runtime,
    /// The first that is published is read.
    channels: Vec<Channel>,
    current: usize,
    wish: Wish,
    subscription: Option<(Subscription, QoSProfile)>,
    arrivals: Arc<Mutex<Arrivals>>,
}

struct Arrivals {
    last: Instant,
    sequence_numbers: HashMap<PublisherGid, u64>,
}

impl Arrivals {
    fn new() -> Self {
        Self { last: Instant::now(), sequence_numbers: HashMap::new() }
    }

    fn note(&mut self, info: MessageInfo) -> Option<u64> {
        const MOST_PUBLISHERS: usize = 64;
        self.last = Instant::now();
        // A middleware without sequence numbers gives one of these.
        let number = Some(info.publication_sequence_number).filter(|number| ![0, u64::MAX].contains(number))?;
        if self.sequence_numbers.len() == MOST_PUBLISHERS {
            self.sequence_numbers.clear();
        }
        let previous = self.sequence_numbers.insert(info.publisher_gid, number);
        Some(previous.map_or(0, |previous| number.saturating_sub(previous).saturating_sub(1)))
    }
}

impl Input {
    pub fn new(runtime: &Runtime, channels: Vec<Channel>, wish: Wish) -> Result<Self> {
        let arrivals = Arc::new(Mutex::new(Arrivals::new()));
        let mut input = Self { runtime: runtime.clone(), channels, current: 0, wish, subscription: None, arrivals };
        input.follow_publishers()?;
        Ok(input)
    }

    pub fn channel(&self) -> &Channel {
        &self.channels[self.current]
    }

    /// For how long nothing has arrived, and with which QoS that is waited for. Nothing, while it is unsubscribed.
    pub fn silence(&self) -> Option<(Duration, QoSProfile)> {
        self.subscription.as_ref().map(|(_, qos)| (lock(&self.arrivals).last.elapsed(), *qos))
    }

    pub fn unsubscribe(&mut self) {
        self.subscription = None;
    }

    /// Whether it is subscribed, and knows of a publisher.
    pub fn is_listening(&self) -> bool {
        self.subscription.is_some() && self.publishers_of(self.channel()).is_ok_and(|found| !found.is_empty())
    }

    fn publishers_of(&self, channel: &Channel) -> Result<Vec<TopicEndpointInfo>> {
        let mut publishers = self.runtime.node.get_publishers_info_by_topic(&channel.topic)?;
        publishers.retain(|publisher| publisher.topic_type == channel.message_type);
        Ok(publishers)
    }

    /// Subscribes, or subscribes anew, so that every publisher is heard.
    pub fn follow_publishers(&mut self) -> Result<()> {
        let (mut chosen, mut publishers) = (self.current, Vec::new());
        for (index, channel) in self.channels.iter().enumerate() {
            publishers = self.publishers_of(channel)?;
            if !publishers.is_empty() {
                chosen = index;
                break;
            }
        }
        let qos = self.runtime.qos.for_subscription(&self.channels[chosen].topic, self.qos_for(&publishers))?;
        match self.subscription.take() {
            // Fast DDS keeps a topic's old type until the executor has let go of it, which it does by the next tick.
            Some(_) if chosen != self.current => {}
            Some(same) if same.1 == qos => self.subscription = Some(same),
            old => {
                if old.is_none() {
                    *lock(&self.arrivals) = Arrivals::new();
                }
                // Two subscriptions at once would deliver each message twice.
                drop(old);
                let subscription = (self.channels[chosen].subscribe)(&self.runtime.worker, qos, self.arrivals.clone())?;
                self.subscription = Some((subscription, qos));
            }
        }
        self.current = chosen;
        Ok(())
    }

    fn qos_for(&self, publishers: &[TopicEndpointInfo]) -> QoSProfile {
        let is_latched = |it: &TopicEndpointInfo| it.qos_profile.durability == QoSDurabilityPolicy::TransientLocal;
        let are_latched = self.wish.wants_latched && !publishers.is_empty() && publishers.iter().all(is_latched);
        // Starting out reliable costs a best-effort camera one tick; the other way, a reliable one would lose frames.
        let is_reliable = match self.wish.reliability {
            Reliability::Auto => !publishers.iter().any(is_best_effort),
            chosen => chosen == Reliability::Reliable,
        };
        let qos = QoSProfile::topics_default().keep_last(self.wish.depth);
        let qos = if is_reliable { qos } else { qos.best_effort() };
        if are_latched { qos.transient_local() } else { qos }
    }
}

pub(super) fn is_best_effort(endpoint: &TopicEndpointInfo) -> bool {
    endpoint.qos_profile.reliability == QoSReliabilityPolicy::BestEffort
}
