//! The publishers that stand in for the recorded cameras.

use anyhow::{Result, bail};
use ros_env::image_to_tensor_msgs::srv::rmw::GetProgress_Response as Progress;

use super::video::PictureConverter;
use crate::bag::{BatchReader, CalibratedMessage, CameraMessage, ImageData, RecordedCamera};
use crate::pipeline::FrameSet;
use crate::pipeline::topics::{CameraType, sub_topic};
use crate::ros::host::Publisher;
use crate::ros::messages::standard::Header;
use crate::ros::messages::{self, Time, sensor};
use crate::ros::runtime::Runtime;

/// Nothing is sent until the message before it has been converted.
const DEPTH: usize = 1;

pub(super) struct PlayedRig(Vec<PlayedCamera>);

struct PlayedCamera {
    frames: FramePublisher,
    info: Option<Publisher<sensor::CameraInfo>>,
}

enum FramePublisher {
    Raw(Publisher<sensor::Image>),
    /// On the topic itself and on its sub-topic, so that the node hears it with either `image_transport`.
    Compressed([Publisher<sensor::CompressedImage>; 2]),
    /// On the topic that the node's `image_transport` reads.
    Video(Publisher<sensor::Image>, Box<PictureConverter>),
}

impl PlayedRig {
    /// A rig's frames go where the node reads them. One camera's go to `image`, so that other nodes can stand between.
    pub fn new(runtime: &Runtime, batches: &BatchReader, node: &Progress) -> Result<Self> {
        let has_named_topics = !batches.settings.cameras.image_topics.is_empty();
        let mut cameras = Vec::new();
        for ((camera, read), info) in batches.cameras.iter().zip(&*node.image_topics).zip(&*node.camera_info_topics) {
            let topic = if has_named_topics { read.to_string() } else { "image".into() };
            let info = camera.info_topic.as_ref().map(|_| runtime.publisher(&info.to_string(), DEPTH)).transpose()?;
            cameras.push(PlayedCamera { frames: FramePublisher::new(runtime, &topic, batches, camera)?, info });
        }
        Ok(Self(cameras))
    }

    pub fn are_heard(&self) -> bool {
        self.0.iter().all(|camera| camera.frames.is_heard() && camera.info.as_ref().is_none_or(Publisher::is_wanted))
    }

    /// The node would rectify a frame that has no calibration in the bag by the last one that it was sent.
    pub fn check_calibrations(&self, set: &FrameSet<CalibratedMessage>) -> Result<()> {
        for (camera, (_, frame)) in self.0.iter().zip(&set.frames) {
            if let (Some(_), Some(Err(cause))) = (&camera.info, frame.as_ref().map(CalibratedMessage::camera_info)) {
                bail!("it has no calibration, because {cause}");
            }
        }
        Ok(())
    }

    pub fn publish(&mut self, set: &FrameSet<CalibratedMessage>) -> Result<()> {
        for (camera, (_, frame)) in self.0.iter_mut().zip(&set.frames) {
            let Some(frame) = frame else { continue };
            let CameraMessage { header, pixels } = &frame.message;
            let stamp = Time { sec: header.stamp.sec, nanosec: header.stamp.nanosec };
            let header = Header { stamp, frame_id: header.frame_id.as_str().into() };
            if let (Some(publisher), Ok(received)) = (&camera.info, frame.camera_info()) {
                publisher.publish(&messages::camera_info(&received.info, &header))?;
            }
            camera.frames.publish(header, pixels)?;
        }
        Ok(())
    }
}

impl FramePublisher {
    fn new(runtime: &Runtime, topic: &str, batches: &BatchReader, camera: &RecordedCamera) -> Result<Self> {
        if camera.topic.camera_type() == Some(CameraType::Image) {
            return Ok(Self::Raw(runtime.bulk_publisher(topic, DEPTH)?));
        }
        if batches.is_video(camera)? {
            let settings = batches.settings.of_camera(camera.number);
            let read = sub_topic(&runtime.host.resolve(topic)?, settings.cameras.image_transport);
            let converter = PictureConverter::new(settings.recipe.yuv_matrix)?;
            return Ok(Self::Video(runtime.bulk_publisher(&read, DEPTH)?, Box::new(converter)));
        }
        let below = format!("{}/compressed", runtime.host.resolve(topic)?);
        Ok(Self::Compressed([runtime.bulk_publisher(topic, DEPTH)?, runtime.bulk_publisher(&below, DEPTH)?]))
    }

    fn is_heard(&self) -> bool {
        match self {
            Self::Raw(publisher) | Self::Video(publisher, _) => publisher.is_wanted(),
            Self::Compressed(publishers) => publishers.iter().any(|it| it.is_wanted()),
        }
    }

    fn publish(&mut self, header: Header, pixels: &ImageData) -> Result<()> {
        match (self, pixels) {
            (Self::Raw(publisher), ImageData::Raw(it)) => publisher.publish(&sensor::Image {
                header,
                height: it.height,
                width: it.width,
                encoding: it.encoding.as_str().into(),
                is_bigendian: it.is_bigendian,
                step: it.step,
                data: it.data.into(),
            }),
            (Self::Compressed(publishers), ImageData::Compressed { format, data }) => {
                publish_file(publishers, header, format, data)
            }
            (Self::Compressed(publishers), ImageData::Ffmpeg { data, .. } | ImageData::Foxglove { data, .. }) => {
                publish_file(publishers, header, "", data)
            }
            (Self::Video(publisher, converter), ImageData::Decoded(picture)) => {
                publisher.publish(&converter.image(header, picture)?)
            }
            _ => bail!("a topic holds both video and picture files: record them apart"),
        }
    }
}

fn publish_file(
    publishers: &[Publisher<sensor::CompressedImage>],
    header: Header,
    format: &str,
    data: &[u8],
) -> Result<()> {
    let message = sensor::CompressedImage { header, format: format.into(), data: data.into() };
    publishers.iter().try_for_each(|publisher| publisher.publish(&message))
}
