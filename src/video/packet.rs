//! One message of a video stream, and what its sender's habits say of its pixels.

use super::bits;
use super::{Result, VideoError};
use crate::frame::{self, ColorTags, Encoding};
use crate::params::shortened;

/// One picture of an H.264 or H.265 stream, in Annex B form.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// The message's field of this name.
    pub data: &'a [u8],
    /// The message's stamp in nanoseconds, or 0 if it has none. Some losses show only in the stamps.
    pub stamp: i64,
    /// The kind of message.
    pub carrier: Carrier<'a>,
}

/// The message that a [`Packet`] has come in, with those of its fields that matter.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the messages' own")]
pub enum Carrier<'a> {
    /// `foxglove_msgs/CompressedVideo`, or no message at all.
    CompressedVideo { format: &'a str },
    /// `sensor_msgs/CompressedImage`, as from Isaac ROS.
    CompressedImage { format: &'a str },
    /// `ffmpeg_image_transport_msgs/FFMPEGPacket`, as from ffmpeg_image_transport and depthai-ros.
    FfmpegPacket { encoding: &'a str, pts: u64 },
}

/// What the planes of a decoded picture hold.
#[derive(Clone, Copy)]
pub(super) enum Planes {
    Color(ColorTags),
    /// The luma is the camera's one channel as it was, and the chroma means nothing.
    OneChannel(Encoding),
}

impl Packet<'_> {
    /// Whether it is for a [`VideoDecoder`](super::VideoDecoder). Each of the messages can also hold a JPEG or PNG.
    pub fn is_video(&self) -> bool {
        match self.carrier {
            _ if frame::is_picture_file(self.data) => false,
            Carrier::CompressedImage { format } => frame::is_video(format, self.data),
            _ => true,
        }
    }

    /// `is_stream_known` is whether earlier packets have shown the stream to be of a kind that can be read.
    pub(super) fn check(&self, is_stream_known: bool) -> Result<()> {
        if bits::is_annex_b(self.data) {
            return Ok(());
        }
        if is_stream_known || self.data.is_empty() {
            return Err(VideoError::Damaged("it does not begin with a start code"));
        }
        let (Carrier::CompressedVideo { format: label }
        | Carrier::CompressedImage { format: label }
        | Carrier::FfmpegPacket { encoding: label, .. }) = self.carrier;
        let named = if label.is_empty() { String::new() } else { format!(" {:?}", shortened(label)) };
        Err(VideoError::Unsupported(format!(
            "its{named} packets lack start codes: have the sender encode H.264 or H.265, in Annex B form"
        )))
    }

    /// ffmpeg_image_transport numbers its pictures here. Other senders write what they like.
    pub(super) fn counter(&self) -> Option<u64> {
        if let Carrier::FfmpegPacket { pts, .. } = self.carrier { Some(pts) } else { None }
    }

    /// `tags` are the stream's.
    pub(super) fn planes(&self, tags: ColorTags) -> Planes {
        let may_be_full_range = match self.carrier {
            Carrier::CompressedVideo { .. } => false,
            // Isaac ROS encodes full-range frames.
            Carrier::CompressedImage { .. } => true,
            Carrier::FfmpegPacket { encoding, pts } => {
                if let Some(encoding) = one_channel(encoding) {
                    return Planes::OneChannel(encoding);
                }
                // depthai-ros, whose range depends on the camera, repeats the stamp here. Older ones keep 32 bits of it.
                self.stamp != 0 && pts as u32 == self.stamp as u32
            }
        };
        Planes::Color(if may_be_full_range && tags == ColorTags::None { ColorTags::Doubtful } else { tags })
    }
}

/// From version 3 on, ffmpeg_image_transport writes "CODEC;PIXEL FORMAT;ENCODED;ORIGINAL". Where ENCODED has one
/// channel, it copies the original's bytes into the luma.
fn one_channel(label: &str) -> Option<Encoding> {
    let token = |index| {
        let encoding = Encoding::named(label.split(';').nth(index)?.trim())?;
        (encoding.pixel_bytes() == 1 && !encoding.is_yuv()).then_some(encoding)
    };
    token(2).map(|encoded| token(3).unwrap_or(encoded))
}
