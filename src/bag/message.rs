//! The messages that a camera's tensor is made from, read from CDR without ROS.

use anyhow::{Context, Result, bail};
use byteorder::{BigEndian, LittleEndian};
use serde::{Deserialize, Serialize};

use super::Topic;
use crate::engine::{Decoded, Entry};
use crate::frame::{Picture, RawFrame};
use crate::pipeline::Label;
use crate::pipeline::topics::CameraType;
use crate::recipe::CameraInfo;
use crate::video::{Carrier, Packet, VideoPicture};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub sec: i32,
    pub nanosec: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Header {
    pub stamp: Stamp,
    pub frame_id: String,
}

impl Stamp {
    fn nanoseconds(self) -> i64 {
        i64::from(self.sec) * 1_000_000_000 + i64::from(self.nanosec)
    }
}

impl Header {
    pub(super) fn label(&self) -> Label {
        Label { stamp: self.stamp.nanoseconds(), frame_id: self.frame_id.clone() }
    }
}

#[derive(Deserialize)]
pub(crate) struct RawImage<'a> {
    pub height: u32,
    pub width: u32,
    pub encoding: String,
    pub is_bigendian: u8,
    pub step: u32,
    pub data: &'a [u8],
}

pub(crate) enum ImageData<'a> {
    Raw(RawImage<'a>),
    Compressed {
        format: String,
        data: &'a [u8],
    },
    Ffmpeg {
        encoding: String,
        pts: u64,
        data: &'a [u8],
    },
    Foxglove {
        format: String,
        data: &'a [u8],
    },
    /// What a packet has become.
    Decoded(&'a VideoPicture),
}

pub(crate) struct CameraMessage<'a> {
    pub header: Header,
    pub pixels: ImageData<'a>,
}

impl<'a> CameraMessage<'a> {
    pub(super) fn parse(bytes: &'a [u8], topic: &Topic) -> Result<Self> {
        let parsed = match topic.camera_type().context("it is not from a camera")? {
            CameraType::Image => from_cdr(bytes).map(|(header, image)| (header, ImageData::Raw(image))),
            CameraType::CompressedImage => {
                from_cdr(bytes).map(|(header, format, data)| (header, ImageData::Compressed { format, data }))
            }
            CameraType::FfmpegPacket => from_cdr(bytes).map(|(header, size, encoding, pts, flags, data)| {
                let _unused: ([i32; 2], [u8; 2]) = (size, flags);
                (header, ImageData::Ffmpeg { encoding, pts, data })
            }),
            // Its first two fields are laid out as a header is.
            CameraType::CompressedVideo => {
                from_cdr(bytes).map(|(header, data, format)| (header, ImageData::Foxglove { format, data }))
            }
        };
        let (header, pixels) = parsed.with_context(|| format!("it is not a whole {}", topic.message_type))?;
        Ok(Self { header, pixels })
    }

    /// There is one only if the message is part of a video.
    pub(super) fn packet(&self) -> Option<Packet<'_>> {
        let (carrier, data) = match self.pixels {
            ImageData::Compressed { ref format, data } => (Carrier::CompressedImage { format }, data),
            ImageData::Ffmpeg { ref encoding, pts, data } => (Carrier::FfmpegPacket { encoding, pts }, data),
            ImageData::Foxglove { ref format, data } => (Carrier::CompressedVideo { format }, data),
            ImageData::Raw(_) | ImageData::Decoded(_) => return None,
        };
        Some(Packet { data, stamp: self.header.stamp.nanoseconds(), carrier }).filter(Packet::is_video)
    }

    pub fn entry<'e>(&'e self, decoded: &'e Decoded) -> Entry<'e> {
        let picture = match self.pixels {
            ImageData::Raw(RawImage { height, width, ref encoding, is_bigendian, step, data }) => {
                Picture::Raw(RawFrame { width, height, step, encoding, big_endian: is_bigendian != 0, data })
            }
            ImageData::Compressed { ref format, data } => Picture::Compressed { format, data },
            ImageData::Ffmpeg { data, .. } | ImageData::Foxglove { data, .. } => {
                Picture::Compressed { format: "", data }
            }
            ImageData::Decoded(picture) => return picture.into(),
        };
        Entry::of_picture(picture, decoded)
    }
}

pub(super) fn camera_info(bytes: &[u8]) -> Result<(Header, CameraInfo)> {
    let (header, height, width, distortion_model, d, k, r, p, binning, roi) = from_cdr(bytes)?;
    let [x, y, roi_height, roi_width]: [u32; 4] = roi;
    let roi = [x, y, roi_width, roi_height];
    Ok((header, CameraInfo { width, height, distortion_model, d, k, r, p, binning, roi }))
}

pub(super) fn regions(bytes: &[u8]) -> Result<(Header, Vec<[f64; 4]>)> {
    from_cdr(bytes).context("it is not a whole list of regions")
}

/// CDR has no field names, so a message can be read as a tuple of its fields.
fn from_cdr<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    match bytes {
        [0, 0, _, _, body @ ..] => Ok(cdr_encoding::from_bytes::<T, BigEndian>(body)?.0),
        [0, 1, _, _, body @ ..] => Ok(cdr_encoding::from_bytes::<T, LittleEndian>(body)?.0),
        _ => bail!("it does not start as CDR does"),
    }
}
