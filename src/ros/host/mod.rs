//! What a node needs of the process that it runs in: its own executable with rclrs, or a component container.

pub(super) mod container;
mod executable;
mod image;
mod remapping;

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result};
use rclrs::QoSProfile;
use rosidl_runtime_rs::{Message, RmwMessage, Service};

pub(super) use self::container::interface::Origin;
use self::container::{Container, Endpoint};
pub(super) use self::executable::Executable;
pub(super) use self::image::ImageMessage;
use super::video_messages;
use crate::pipeline::topics::CameraType;

/// A queue that a video's packets pass through holds at least so many, since each that is dropped costs later ones too.
pub(super) const VIDEO_QUEUE: u32 = 64;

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

pub(super) type Receive<T> = Box<dyn Fn(T, Origin) + Send + Sync>;
type Answer<S> = Box<dyn Fn(<S as Service>::Request) -> <S as Service>::Response + Send + Sync>;

/// Somebody's publisher.
pub(super) struct PublisherInfo {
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
    inner: HostPublisher<T>,
}

enum HostPublisher<T: Plain> {
    Executable(rclrs::Publisher<T>),
    Container(Endpoint),
}

impl<T: Plain> Publisher<T> {
    pub fn publish(&self, message: &T) -> Result<()> {
        match &self.inner {
            HostPublisher::Executable(publisher) => Ok(publisher.publish(message)?),
            // SAFETY: the publisher was made for this type.
            HostPublisher::Container(endpoint) => unsafe { endpoint.send(message) },
        }
    }

    pub fn subscribers(&self) -> usize {
        match &self.inner {
            HostPublisher::Executable(publisher) => publisher.get_subscription_count().unwrap_or(0),
            HostPublisher::Container(endpoint) => endpoint.subscribers(),
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.subscribers() > 0
    }
}

impl Host {
    pub fn is_executable(&self) -> bool {
        matches!(self, Self::Executable(_))
    }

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
    pub fn publishers(&self, topic: Option<&str>) -> Result<Vec<PublisherInfo>> {
        match self {
            Self::Executable(host) => host.publishers(topic),
            Self::Container(host) => host.publishers(topic),
        }
    }

    pub fn advertise<T: Plain>(&self, topic: &str, qos: QoSProfile) -> Result<Publisher<T>> {
        let inner = match self {
            Self::Executable(host) => host.advertise(topic, qos).map(HostPublisher::Executable),
            Self::Container(host) => host.advertise::<T>(topic, qos).map(HostPublisher::Container),
        };
        Ok(Publisher { topic: self.resolve(topic)?, inner: inner.context(format!("cannot publish on {topic}"))? })
    }

    pub fn subscribe<T: Plain>(&self, topic: &str, qos: QoSProfile, on_message: Receive<T>) -> Result<Guard> {
        match self {
            Self::Executable(host) => host.subscribe(topic, qos, on_message),
            Self::Container(host) => host.subscribe(topic, qos, on_message),
        }
    }

    /// A container lends the frames of a camera in its own process, without a copy.
    pub fn subscribe_to_camera(
        &self,
        topic: &str,
        kind: CameraType,
        qos: QoSProfile,
        on_frame: Receive<ImageMessage>,
    ) -> Result<Guard> {
        video_messages::check_installed(kind)?;
        let is_compressed = kind == CameraType::CompressedImage;
        match (kind, self) {
            (CameraType::FfmpegPacket, _) => {
                self.subscribe(topic, qos, Box::new(move |it, origin| on_frame(ImageMessage::Ffmpeg(it), origin)))
            }
            (CameraType::CompressedVideo, _) => {
                self.subscribe(topic, qos, Box::new(move |it, origin| on_frame(ImageMessage::Foxglove(it), origin)))
            }
            (_, Self::Container(host)) => host.subscribe_to_camera(topic, is_compressed, qos, on_frame),
            (_, Self::Executable(host)) => host.subscribe_to_camera(topic, is_compressed, qos, on_frame),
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
            Self::Executable(host) => host.serve::<S>(name, qos, Box::new(answer)),
            Self::Container(host) => host.serve::<S>(name, qos, Box::new(answer)),
        }
    }
}
