//! A decoded picture of a video stream.

use super::ffmpeg::HostPlanes;
use super::packet::Planes;
use super::{Result, VideoError};
use crate::backend::cuda::PooledMemory;
use crate::frame::{Encoding, EncodingOrigin, Frame, FrameFormat, Location, Orientation, Plane};

/// What a codec gives out.
pub(super) struct Decoded {
    /// That of its packet.
    pub number: i64,
    /// Whether the codec has made up some of its pixels.
    pub is_damaged: bool,
    pub planes: DecodedPlanes,
}

pub(super) enum DecodedPlanes {
    OnHost(HostPlanes),
    OnDevice(DevicePlanes),
}

/// A decoded frame in NV12.
pub(super) struct DevicePlanes {
    pub size: [u32; 2],
    /// The addresses of the two planes, which lie in `memory`.
    pub luma: u64,
    pub chroma: u64,
    pub step: usize,
    pub memory: PooledMemory,
}

/// A decoded picture, a reference to which serves as an [`Entry`](crate::Entry). It owns its pixels, and may outlive its
/// decoder.
pub struct VideoPicture {
    format: FrameFormat,
    decoded: DecodedPlanes,
    /// On the host, the rows of U and then those of V, which FFmpeg keeps apart. The luma is read where it is.
    chroma: Vec<u8>,
}

impl VideoPicture {
    pub(super) fn new(decoded: DecodedPlanes, planes: Planes) -> Result<Self> {
        let ([width, height], in_color) = match &decoded {
            DecodedPlanes::OnHost(planes) => (planes.size(), Encoding::I420),
            DecodedPlanes::OnDevice(planes) => (planes.size, Encoding::NV12),
        };
        let format = |encoding| {
            FrameFormat::new(width, height, encoding).map_err(|cause| VideoError::Unsupported(cause.to_string()))
        };
        let color_tags = match planes {
            Planes::OneChannel(encoding) => return Ok(Self { format: format(encoding)?, decoded, chroma: Vec::new() }),
            Planes::Color(tags) => tags,
        };
        let format = FrameFormat { color_tags, ..format(in_color)? };
        let mut chroma = Vec::new();
        if let DecodedPlanes::OnHost(planes) = &decoded {
            chroma.reserve_exact(width as usize * height as usize / 2);
            for Plane { data, step, .. } in [planes.plane(1), planes.plane(2)] {
                data.chunks(step).for_each(|row| chroma.extend_from_slice(&row[..width as usize / 2]));
            }
        }
        Ok(Self { format, decoded, chroma })
    }

    pub(crate) fn frame(&self) -> Frame<'_> {
        let [luma, chroma] = match &self.decoded {
            DecodedPlanes::OnHost(planes) => {
                [planes.plane(0), Plane::new(&self.chroma, self.format.width as usize / 2)]
            }
            &DecodedPlanes::OnDevice(DevicePlanes { luma, chroma, step, .. }) => {
                [luma, chroma].map(|address| Plane { data: &[], step, location: Location::Device(address) })
            }
        };
        let has_color = self.format.encoding.is_yuv();
        Frame {
            format: self.format,
            first: luma,
            chroma: has_color.then_some(chroma),
            stated_step: None,
            encoding_origin: if has_color { EncodingOrigin::Settled } else { EncodingOrigin::OneChannelFile },
            orientation: Orientation::UPRIGHT,
        }
    }

    pub(crate) fn pooled_memory(&self) -> Option<&PooledMemory> {
        if let DecodedPlanes::OnDevice(planes) = &self.decoded { Some(&planes.memory) } else { None }
    }

    /// The size and encoding. That is i420, or nv12 on the GPU, unless the sender has put grey or a mosaic in the luma.
    pub fn format(&self) -> FrameFormat {
        self.format
    }

    /// Whether NVDEC has decoded it. Then only an engine on that GPU can convert it.
    pub fn is_on_gpu(&self) -> bool {
        self.pooled_memory().is_some()
    }
}

impl std::fmt::Debug for VideoPicture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("VideoPicture").field("format", &self.format).finish_non_exhaustive()
    }
}
