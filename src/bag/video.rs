//! Reads a recording's topics with the packets of its video replaced by their pictures.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::message::{CameraMessage, Header, ImageData};
use super::{Reading, Recording, Topic, has_stopped};
use crate::engine::Decoder;
use crate::error::VideoError;
use crate::video::{VideoDecoder, VideoPicture};

/// A message as it was recorded, or what a packet has become.
#[derive(Clone)]
pub(super) enum Content<Bytes> {
    Cdr(Bytes),
    Picture(Rc<(Header, VideoPicture)>),
}

impl<Bytes: AsRef<[u8]>> Content<Bytes> {
    pub fn camera_message(&self, topic: &Topic) -> Result<CameraMessage<'_>> {
        match self {
            Self::Cdr(bytes) => CameraMessage::parse(bytes.as_ref(), topic),
            Self::Picture(decoded) => {
                Ok(CameraMessage { header: decoded.0.clone(), pixels: ImageData::Decoded(&decoded.1) })
            }
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Cdr(bytes) => bytes.as_ref().len(),
            Self::Picture(decoded) => decoded.1.format().packed_bytes(),
        }
    }
}

impl Content<&[u8]> {
    pub fn to_shared(&self) -> Content<Rc<[u8]>> {
        match self {
            Self::Cdr(bytes) => Content::Cdr((*bytes).into()),
            Self::Picture(decoded) => Content::Picture(decoded.clone()),
        }
    }
}

type OnContent<'a> = &'a mut dyn FnMut(&Topic, i64, Result<Content<&[u8]>>) -> Result<()>;

struct VideoTopic {
    decoder: VideoDecoder<Header>,
    /// A recording starts wherever the stream is, so these packets are no loss.
    before_key_frame: u64,
    has_started: bool,
}

impl VideoTopic {
    fn deliver(&mut self, topic: &Topic, time: i64, on_content: OnContent) -> Result<()> {
        while let Some((header, picture)) = self.decoder.pop() {
            match picture {
                Ok(picture) => {
                    self.has_started = true;
                    on_content(topic, time, Ok(Content::Picture(Rc::new((header, picture)))))?;
                }
                Err(VideoError::BeforeKeyFrame) => self.before_key_frame += 1,
                // Every other packet of the recording would be refused in the same words.
                Err(cause) if cause.is_lasting() && !self.has_started => {
                    return Err(cause).with_context(|| topic.name.clone());
                }
                Err(cause) => on_content(topic, time, Err(cause.into()))?,
            }
        }
        Ok(())
    }
}

/// As [`Recording::read`]. A picture has the time of the packet that released it. Also returns the warnings.
/// With an engine's `decoder`, the pictures may lie on its GPU.
pub(super) fn read(
    recording: &Recording,
    topics: &[&Topic],
    decoder: Option<&Decoder>,
    on_content: OnContent,
) -> Result<(Reading, Vec<String>)> {
    let mut videos = BTreeMap::<String, VideoTopic>::new();
    let mut end = 0;
    let mut reading = recording.read(topics, |topic, time, bytes| {
        end = time;
        let message = bytes.as_ref().ok().filter(|_| topic.is_camera()).map(|it| CameraMessage::parse(it, topic));
        if let Some(Ok(message)) = message
            && let Some(packet) = message.packet()
        {
            let video = videos.entry(topic.name.clone()).or_insert_with(|| VideoTopic {
                decoder: decoder.map_or_else(VideoDecoder::new, Decoder::for_video),
                before_key_frame: 0,
                has_started: false,
            });
            video.decoder.push(packet, message.header.clone());
            return video.deliver(topic, time, on_content);
        }
        if let Some(video) = videos.get_mut(&topic.name) {
            video.decoder.note_loss();
            video.deliver(topic, time, on_content)?;
        }
        on_content(topic, time, bytes.map(Content::Cdr))
    })?;

    let mut warnings = Vec::new();
    for topic in topics {
        let Some(video) = videos.get_mut(&topic.name) else { continue };
        video.decoder.finish();
        reading.has_stopped = reading.has_stopped || has_stopped(video.deliver(topic, end, on_content))?;
        let (name, count) = (&topic.name, video.before_key_frame);
        if count > 0 && video.has_started {
            warnings.push(format!("{name} has {count} packets from before its first key frame, which give no picture"));
        } else if count > 0 && !reading.has_stopped {
            reading.damage.push(format!("none of the packets on {name} is a key frame with its parameter sets"));
        }
    }
    Ok((reading, warnings))
}
