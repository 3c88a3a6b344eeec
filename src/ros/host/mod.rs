//! What a node needs of the process that it runs in: its own executable with rclrs, or a component container.

pub(super) mod container;
mod executable;
mod remapping;

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result};
use rclrs::QoSProfile;
use rosidl_runtime_rs::{Message, RmwMessage, Service};

use self::container::{Container, Handle};
pub(super) use self::executable::Executable;
use super::arrival::ImageMessage;
use super::messages::sensor;

#[derive(Clone)]
pub(super) enum Host {
    Executable(Executable),
    Container(Arc<Container>),
}

/// A message as the middleware has it, which the node sends and takes without a copy.
pub(super) trait Plain: RmwMessage + Message<RmwMsg = Self> {}

impl<T: RmwMessage + Message<RmwMsg = T>> Plain for T {}

/// A subscription or a service, which lives until this is dropped.
pub(super) type Guard = Box<dyn Any + Send>;

/// Which publisher a message is from, and its number there if the middleware gives one.
pub(super) struct Origin {
    pub publisher: [u8; 16],
    pub sequence_number: u64,
    pub is_within_process: bool,
}

/// Somebody's publisher.
pub(super) struct Peer {
    pub node_name: String,
    pub node_namespace: String,
    pub topic: String,
    pub message_type: String,
    pub is_best_effort: bool,
    pub is_latched: bool,
}

pub(super) struct Publisher<T: Plain> {
    /// After remapping.
    pub topic: String,
    sender: Sender<T>,
}

enum Sender<T: Plain> {
    Executable(rclrs::Publisher<T>),
    Container(Handle),
}

impl<T: Plain> Publisher<T> {
    pub fn publish(&self, message: &T) -> Result<()> {
        match &self.sender {
            Sender::Executable(publisher) => Ok(publisher.publish(message)?),
            // SAFETY: the publisher was made for this type.
            Sender::Container(handle) => unsafe { handle.send(message) },
        }
    }

    pub fn subscribers(&self) -> usize {
        match &self.sender {
            Sender::Executable(publisher) => publisher.get_subscription_count().unwrap_or(0),
            Sender::Container(handle) => handle.subscribers(),
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.subscribers() > 0
    }
}

impl Host {
    pub fn name(&self) -> String {
        match self {
            Self::Executable(host) => host.node.name(),
            Self::Container(host) => host.name.clone(),
        }
    }

    pub fn namespace(&self) -> String {
        match self {
            Self::Executable(host) => host.node.namespace(),
            Self::Container(host) => host.namespace.clone(),
        }
    }

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace().trim_end_matches('/'), self.name())
    }

    /// A topic's name after remapping.
    pub fn resolve(&self, topic: &str) -> Result<String> {
        let resolved = match self {
            Self::Executable(host) => host.resolve(topic),
            Self::Container(host) => host.resolve(topic),
        };
        resolved.with_context(|| format!("{topic:?} cannot be a topic's name"))
    }

    /// Of this topic, or of every topic.
    pub fn publishers(&self, topic: Option<&str>) -> Result<Vec<Peer>> {
        match self {
            Self::Executable(host) => host.publishers(topic),
            Self::Container(host) => host.publishers(topic),
        }
    }

    pub fn advertise<T: Plain>(&self, topic: &str, qos: QoSProfile) -> Result<Publisher<T>> {
        let sender = match self {
            Self::Executable(host) => host.advertise(topic, qos).map(Sender::Executable),
            Self::Container(host) => host.advertise::<T>(topic, qos).map(Sender::Container),
        };
        Ok(Publisher {
            topic: self.resolve(topic)?,
            sender: sender.with_context(|| format!("cannot publish on {topic}"))?,
        })
    }

    pub fn subscribe<T: Plain>(
        &self,
        topic: &str,
        qos: QoSProfile,
        on_message: impl Fn(T, Origin) + Send + Sync + 'static,
    ) -> Result<Guard> {
        match self {
            Self::Executable(host) => host.subscribe(topic, qos, on_message),
            Self::Container(host) => host.subscribe(topic, qos, on_message),
        }
    }

    /// A container lends the frames of a camera in its own process, without a copy.
    pub fn subscribe_to_camera(
        &self,
        topic: &str,
        is_compressed: bool,
        qos: QoSProfile,
        on_frame: impl Fn(ImageMessage, Origin) + Send + Sync + 'static,
    ) -> Result<Guard> {
        match (self, is_compressed) {
            (Self::Container(host), _) => host.subscribe_to_camera(topic, is_compressed, qos, on_frame),
            (_, false) => {
                self.subscribe(topic, qos, move |it: sensor::Image, origin| on_frame(ImageMessage::Raw(it), origin))
            }
            (_, true) => self.subscribe(topic, qos, move |it, origin| on_frame(ImageMessage::Compressed(it), origin)),
        }
    }

    pub fn serve<S: Service<Request: Plain, Response: Plain>>(
        &self,
        name: &str,
        answer: impl Fn(S::Request) -> S::Response + Send + Sync + 'static,
    ) -> Result<Guard> {
        // A tool that asks for every parameter at once must not overrun the queue.
        let qos = QoSProfile::services_default().keep_last(1000);
        match self {
            Self::Executable(host) => host.serve::<S>(name, qos, answer),
            Self::Container(host) => host.serve::<S>(name, qos, answer),
        }
    }
}
