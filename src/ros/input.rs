//! A subscription that follows its publishers' type and QoS, and counts the messages that were lost on the way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rclrs::QoSProfile;
use rosidl_runtime_rs::RmwMessage;

use super::arrival::ImageMessage;
use super::host::{Guard, Host, Origin, Peer, Plain};
use super::messages::sensor;
use super::runtime::Runtime;
use crate::base::sync::lock;
use crate::pipeline::settings::Reliability;

/// How often an input must be given [`Input::follow_publishers`].
pub(super) const TICK: Duration = Duration::from_millis(100);

type Subscribe = dyn Fn(&Host, &str, QoSProfile, Arc<Mutex<Arrivals>>) -> Result<Guard> + Send;

/// A topic and a type that an input can be read from.
pub(super) struct Channel {
    /// After remapping.
    pub topic: String,
    pub message_type: &'static str,
    subscribe: Box<Subscribe>,
}

impl Channel {
    pub fn new<T: Plain>(topic: &str, on_message: impl Fn(T) + Clone + Send + Sync + 'static) -> Self {
        let subscribe = move |host: &Host, topic: &str, qos, arrivals: Arc<Mutex<Arrivals>>| {
            let on_message = on_message.clone();
            host.subscribe(topic, qos, move |message, origin| {
                lock(&arrivals).note(origin);
                on_message(message)
            })
        };
        Self { topic: topic.into(), message_type: T::TYPE_NAME, subscribe: Box::new(subscribe) }
    }

    /// `on_frame` is also told how many were lost just before each one, if that is known.
    pub fn of_camera(
        topic: &str,
        is_compressed: bool,
        on_frame: impl Fn(ImageMessage, Option<u64>) + Clone + Send + Sync + 'static,
    ) -> Self {
        let subscribe = move |host: &Host, topic: &str, qos, arrivals: Arc<Mutex<Arrivals>>| {
            let on_frame = on_frame.clone();
            host.subscribe_to_camera(topic, is_compressed, qos, move |message, origin| {
                let lost = lock(&arrivals).note(origin);
                on_frame(message, lost)
            })
        };
        let message_type = if is_compressed { sensor::CompressedImage::TYPE_NAME } else { sensor::Image::TYPE_NAME };
        Self { topic: topic.into(), message_type, subscribe: Box::new(subscribe) }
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
    subscription: Option<(Guard, QoSProfile)>,
    /// Where only some publishers keep what they sent before, no one subscription hears both that and the others.
    of_latched: Option<Guard>,
    arrivals: Arc<Mutex<Arrivals>>,
}

struct Arrivals {
    last: Instant,
    sequence_numbers: HashMap<[u8; 16], u64>,
}

impl Arrivals {
    fn new() -> Self {
        Self { last: Instant::now(), sequence_numbers: HashMap::new() }
    }

    fn note(&mut self, origin: Origin) -> Option<u64> {
        const MOST_PUBLISHERS: usize = 64;
        self.last = Instant::now();
        if origin.is_within_process {
            return Some(0);
        }
        // A middleware without sequence numbers gives one of these.
        let number = Some(origin.sequence_number).filter(|number| ![0, u64::MAX].contains(number))?;
        if self.sequence_numbers.len() == MOST_PUBLISHERS {
            self.sequence_numbers.clear();
        }
        let previous = self.sequence_numbers.insert(origin.publisher, number);
        Some(previous.map_or(0, |previous| number.saturating_sub(previous).saturating_sub(1)))
    }
}

impl Input {
    pub fn new(runtime: &Runtime, channels: Vec<Channel>, wish: Wish) -> Result<Self> {
        let arrivals = Arc::new(Mutex::new(Arrivals::new()));
        let mut input = Self {
            runtime: runtime.clone(),
            channels,
            current: 0,
            wish,
            subscription: None,
            of_latched: None,
            arrivals,
        };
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

    fn publishers_of(&self, channel: &Channel) -> Result<Vec<Peer>> {
        let mut publishers = self.runtime.host.publishers(Some(&channel.topic))?;
        publishers.retain(|publisher| publisher.message_type == channel.message_type);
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
                let Channel { topic, subscribe, .. } = &self.channels[chosen];
                let subscription = subscribe(&self.runtime.host, topic, qos, self.arrivals.clone());
                let subscription = subscription.with_context(|| format!("cannot subscribe to {topic}"))?;
                self.subscription = Some((subscription, qos));
            }
        }
        self.current = chosen;
        self.follow_latched(&publishers, qos)
    }

    /// `qos` is that of the subscription that hears every publisher.
    fn follow_latched(&mut self, publishers: &[Peer], qos: QoSProfile) -> Result<()> {
        let is_unheard = qos != qos.transient_local() && publishers.iter().any(|it| it.is_latched);
        if !(self.wish.wants_latched && is_unheard) {
            self.of_latched = None;
        } else if self.of_latched.is_none() {
            let Channel { topic, subscribe, .. } = self.channel();
            let qos = qos.reliable().transient_local();
            self.of_latched = Some(subscribe(&self.runtime.host, topic, qos, self.arrivals.clone())?);
        }
        Ok(())
    }

    fn qos_for(&self, publishers: &[Peer]) -> QoSProfile {
        let are_latched =
            self.wish.wants_latched && !publishers.is_empty() && publishers.iter().all(|it| it.is_latched);
        // Starting out reliable costs a best-effort camera one tick; the other way, a reliable one would lose frames.
        let is_reliable = match self.wish.reliability {
            Reliability::Auto => !publishers.iter().any(|it| it.is_best_effort),
            chosen => chosen == Reliability::Reliable,
        };
        let qos = QoSProfile::topics_default().keep_last(self.wish.depth);
        let qos = if is_reliable { qos } else { qos.best_effort() };
        if are_latched { qos.transient_local() } else { qos }
    }
}
