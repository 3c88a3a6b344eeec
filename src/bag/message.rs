//! The messages that a camera's tensor is made from, read from CDR without ROS.

use anyhow::{Context, Result, bail};
use byteorder::{BigEndian, LittleEndian};
use serde::{Deserialize, Serialize};

use super::Topic;
use crate::frame::{Picture, RawFrame};
use crate::pipeline::Label;
use crate::recipe::CameraInfo;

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

impl Header {
    pub(super) fn label(&self) -> Label {
        let stamp = i64::from(self.stamp.sec) * 1_000_000_000 + i64::from(self.stamp.nanosec);
        Label { stamp, frame_id: self.frame_id.clone() }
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
    Compressed { format: String, data: &'a [u8] },
}

pub(crate) struct CameraMessage<'a> {
    pub header: Header,
    pub pixels: ImageData<'a>,
}

impl<'a> CameraMessage<'a> {
    pub(super) fn parse(bytes: &'a [u8], topic: &Topic) -> Result<Self> {
        let context = || format!("it is not a whole {}", topic.message_type);
        if topic.is_compressed() {
            let (header, format, data) = from_cdr(bytes).with_context(context)?;
            return Ok(Self { header, pixels: ImageData::Compressed { format, data } });
        }
        let (header, image) = from_cdr(bytes).with_context(context)?;
        Ok(Self { header, pixels: ImageData::Raw(image) })
    }

    pub fn picture(&self) -> Picture<'_, '_> {
        match self.pixels {
            ImageData::Raw(RawImage { height, width, ref encoding, is_bigendian, step, data }) => {
                Picture::Raw(RawFrame { width, height, step, encoding, big_endian: is_bigendian != 0, data })
            }
            ImageData::Compressed { ref format, data } => Picture::Compressed { format, data },
        }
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
