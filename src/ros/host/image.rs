//! A camera's message, as either host delivers it.

use super::container::interface::LentFrame;
use crate::engine::{Decoded, Entry};
use crate::ffi::pixels::label;
use crate::ffi::text;
use crate::frame::{Picture, RawFrame};
use crate::ros::messages::standard::Header;
use crate::ros::messages::{Time, nanoseconds, sensor};
use crate::ros::video_messages::{CompressedVideo, FfmpegPacket};
use crate::video::{Carrier, Packet, VideoPicture};

pub(in crate::ros) enum ImageMessage {
    Raw(sensor::Image),
    Compressed(sensor::CompressedImage),
    Lent(Lent),
    Ffmpeg(FfmpegPacket),
    Foxglove(CompressedVideo),
    /// What a packet has become.
    Decoded(Header, VideoPicture),
}

/// A message of a container's, which is given back when this is dropped.
pub(in crate::ros) struct Lent {
    header: Header,
    frame: LentFrame,
}

// SAFETY: the interface keeps the message in place, and lets any thread release it.
unsafe impl Send for Lent {}
// SAFETY: the message is only read.
unsafe impl Sync for Lent {}

impl Lent {
    /// # Safety
    /// The frame's pointers must be as [`LentFrame`] describes them, and no other `Lent` may be made of it.
    pub unsafe fn new(frame: &LentFrame) -> Self {
        // SAFETY: the caller promises that the `frame_id` is a C string.
        let frame_id = unsafe { text(frame.frame_id) }.into();
        let header = Header { stamp: Time { sec: frame.sec, nanosec: frame.nanosec }, frame_id };
        // SAFETY: the caller promises that only this copy releases the message.
        Self { header, frame: unsafe { std::ptr::read(frame) } }
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        // SAFETY: nothing reads the message after this.
        unsafe { (self.frame.release)(self.frame.owner) }
    }
}

impl ImageMessage {
    pub fn header(&self) -> &Header {
        match self {
            Self::Raw(image) => &image.header,
            Self::Compressed(image) => &image.header,
            Self::Lent(lent) => &lent.header,
            Self::Ffmpeg(packet) => &packet.header,
            Self::Foxglove(packet) => &packet.header,
            Self::Decoded(header, _) => header,
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Raw(image) => image.data.len(),
            Self::Compressed(image) => image.data.len(),
            Self::Lent(lent) => lent.frame.pixels.addresses().len(),
            Self::Ffmpeg(packet) => packet.data.len(),
            Self::Foxglove(packet) => packet.data.len(),
            Self::Decoded(_, picture) => picture.format().packed_bytes(),
        }
    }

    /// There is one only if the message is part of a video.
    pub fn packet(&self) -> Option<Packet<'_>> {
        let Some(Picture::Compressed { format, data }) = self.picture() else { return None };
        let carrier = match self {
            Self::Ffmpeg(it) => Carrier::FfmpegPacket { encoding: text_of(&it.encoding), pts: it.pts },
            Self::Foxglove(it) => Carrier::CompressedVideo { format: text_of(&it.format) },
            _ => Carrier::CompressedImage { format },
        };
        Some(Packet { data, stamp: nanoseconds(&self.header().stamp), carrier }).filter(Packet::is_video)
    }

    /// Whether the engine has to decode it.
    pub fn is_compressed(&self) -> bool {
        self.picture().is_some_and(|picture| picture.raw().is_none())
    }

    /// Whether its pixels lie in the host's memory, ready to be read.
    pub fn is_raw_on_host(&self) -> bool {
        if let Self::Decoded(_, picture) = self { !picture.is_on_gpu() } else { !self.is_compressed() }
    }

    pub fn entry<'a>(&'a self, decoded: &'a Decoded) -> Entry<'a> {
        match self {
            Self::Decoded(_, picture) => picture.into(),
            _ => self.picture().map_or(Entry::missing(), |picture| Entry::of_picture(picture, decoded)),
        }
    }

    /// The message's own bytes, which a video's decoded picture no longer has.
    fn picture(&self) -> Option<Picture<'_, '_>> {
        Some(match *self {
            Self::Raw(sensor::Image { width, height, step, ref encoding, is_bigendian, ref data, .. }) => {
                let encoding = text_of(encoding);
                Picture::Raw(RawFrame { width, height, step, encoding, big_endian: is_bigendian != 0, data })
            }
            Self::Compressed(ref image) => Picture::Compressed { format: text_of(&image.format), data: &image.data },
            // SAFETY: the message stays in place until `self` is dropped, and the picture borrows `self`.
            Self::Lent(ref lent) => unsafe { lent.frame.pixels.picture() },
            Self::Ffmpeg(FfmpegPacket { ref data, .. }) | Self::Foxglove(CompressedVideo { ref data, .. }) => {
                Picture::Compressed { format: "", data }
            }
            Self::Decoded(..) => return None,
        })
    }
}

fn text_of(text: &rosidl_runtime_rs::String) -> &str {
    label(bytemuck::cast_slice(text))
}
