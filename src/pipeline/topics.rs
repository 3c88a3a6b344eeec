//! How image_transport names a camera's topics, and the messages that they carry.

use crate::settings::Transport;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CameraType {
    Image,
    CompressedImage,
    FfmpegPacket,
    CompressedVideo,
}

impl CameraType {
    pub const ALL: [Self; 4] = [Self::Image, Self::CompressedImage, Self::FfmpegPacket, Self::CompressedVideo];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Image => "sensor_msgs/msg/Image",
            Self::CompressedImage => "sensor_msgs/msg/CompressedImage",
            Self::FfmpegPacket => "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
            Self::CompressedVideo => "foxglove_msgs/msg/CompressedVideo",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// The one that a topic of this name most likely carries.
    pub fn usual_on(topic: &str) -> Self {
        match split_transport(topic).1 {
            Transport::Raw => Self::Image,
            Transport::Compressed | Transport::CompressedDepth => Self::CompressedImage,
            Transport::Ffmpeg => Self::FfmpegPacket,
            Transport::Foxglove => Self::CompressedVideo,
        }
    }
}

fn split_transport(topic: &str) -> (&str, Transport) {
    let (base, last) = topic.rsplit_once('/').unwrap_or_default();
    match Transport::ALL.iter().find(|transport| transport.name() == last) {
        Some(&transport) if transport != Transport::Raw && !base.is_empty() => (base, transport),
        _ => (topic, Transport::Raw),
    }
}

/// People name a transport's own topic as often as its base.
pub(crate) fn without_transport(topic: &str) -> &str {
    split_transport(topic).0
}

/// The topic of this transport. `raw` reads the topic itself, and depth that is named as such stays so.
pub(crate) fn sub_topic(topic: &str, transport: Transport) -> String {
    if transport == Transport::Raw || topic.ends_with("/compressedDepth") {
        return topic.into();
    }
    format!("{}/{transport}", without_transport(topic))
}

pub(crate) fn camera_info_beside(image_topic: &str) -> String {
    format!("{}/camera_info", without_transport(image_topic).rsplit_once('/').unwrap_or_default().0)
}
