//! A decoded picture of a video stream.

use super::ffmpeg::HostPlanes;
use super::header::Checksum;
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

impl DecodedPlanes {
    /// A stream with checksums is decoded on the host from its next start on.
    pub fn contradict(&self, checksum: Checksum) -> bool {
        matches!(self, Self::OnHost(planes) if planes.checksum() != checksum)
    }
}

/// A decoded frame in NV12, before its crop. The rows of chroma follow those of luma.
pub(super) struct DevicePlanes {
    pub size: [u32; 2],
    pub step: usize,
    pub memory: PooledMemory,
}

/// A decoded picture, a reference to which serves as an [`Entry`](crate::Entry). It owns its pixels, and may outlive its
/// decoder.
pub struct VideoPicture {
    format: FrameFormat,
    decoded: DecodedPlanes,
    /// The left and the top of the crop, which are even.
    origin: [usize; 2],
    /// On the host, the rows of U and then those of V, which FFmpeg keeps apart. The luma is read where it is.
    chroma: Vec<u8>,
}

impl VideoPicture {
    pub(super) fn new(decoded: DecodedPlanes, [left, top, right, bottom]: [u32; 4], planes: Planes) -> Result<Self> {
        let ([coded_width, coded_height], in_color) = match &decoded {
            DecodedPlanes::OnHost(planes) => (planes.size(), Encoding::I420),
            DecodedPlanes::OnDevice(planes) => (planes.size, Encoding::NV12),
        };
        if left >= right || right > coded_width || top >= bottom || bottom > coded_height {
            return Err(VideoError::Damaged("its crop does not lie within its picture"));
        }
        let format = |encoding| {
            FrameFormat::new(right - left, bottom - top, encoding)
                .map_err(|cause| VideoError::Unsupported(cause.to_string()))
        };
        let format = match planes {
            Planes::OneChannel(encoding) => format(encoding)?,
            Planes::Color(color_tags) => FrameFormat { color_tags, ..format(in_color)? },
        };
        let mut chroma = Vec::new();
        if let (DecodedPlanes::OnHost(planes), true) = (&decoded, format.encoding.is_yuv()) {
            let [left, top, right, bottom] = [left, top, right, bottom].map(|edge| edge as usize / 2);
            chroma.reserve_exact(2 * (right - left) * (bottom - top));
            for Plane { data, step, .. } in [planes.plane(1), planes.plane(2)] {
                data.chunks(step).take(bottom).skip(top).for_each(|row| chroma.extend_from_slice(&row[left..right]));
            }
        }
        Ok(Self { format, decoded, origin: [left as usize, top as usize], chroma })
    }

    pub(crate) fn frame(&self) -> Frame<'_> {
        let ([left, top], FrameFormat { width, height, .. }) = (self.origin, self.format);
        let [luma, chroma] = match &self.decoded {
            DecodedPlanes::OnHost(planes) => {
                let Plane { data, step, .. } = planes.plane(0);
                let rows = &data[top * step + left..][..(height as usize - 1) * step + width as usize];
                [Plane::new(rows, step), Plane::new(&self.chroma, width as usize / 2)]
            }
            &DecodedPlanes::OnDevice(DevicePlanes { size: [_, coded_height], step, ref memory }) => {
                let whole = Plane { data: &[], step, location: Location::Device(memory.address) };
                [top, coded_height as usize + top / 2].map(|line| whole.skip(line * step + left))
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
