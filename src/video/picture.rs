//! A decoded picture of a video stream.

use super::error::{Result, VideoError};
use super::ffmpeg::DecodedPlanes;
use super::packet::Planes;
use crate::frame::{Encoding, EncodingOrigin, Frame, FrameFormat, Orientation, Plane};

/// A decoded picture. It owns its pixels, and may outlive its decoder.
pub struct VideoPicture {
    format: FrameFormat,
    decoded: DecodedPlanes,
    /// The rows of U and then those of V, which FFmpeg keeps apart. The luma is read where it is.
    chroma: Vec<u8>,
}

impl VideoPicture {
    pub(super) fn new(decoded: DecodedPlanes, planes: Planes) -> Result<Self> {
        let [width, height] = decoded.size();
        let format = |encoding| {
            FrameFormat::new(width, height, encoding).map_err(|cause| VideoError::Unsupported(cause.to_string()))
        };
        let color_tags = match planes {
            Planes::OneChannel(encoding) => return Ok(Self { format: format(encoding)?, decoded, chroma: Vec::new() }),
            Planes::Color(tags) => tags,
        };
        let format = FrameFormat { color_tags, ..format(Encoding::I420)? };
        let mut chroma = Vec::with_capacity(width as usize * height as usize / 2);
        for Plane { data, step, .. } in [decoded.plane(1), decoded.plane(2)] {
            data.chunks(step).for_each(|row| chroma.extend_from_slice(&row[..width as usize / 2]));
        }
        Ok(Self { format, decoded, chroma })
    }

    /// A view of the picture, for an [`Engine`](crate::Engine) or a [`Session`](crate::Session).
    pub fn frame(&self) -> Frame<'_> {
        let has_color = self.format.encoding.is_yuv();
        Frame {
            format: self.format,
            first: self.decoded.plane(0),
            chroma: has_color.then(|| Plane::new(&self.chroma, self.format.width as usize / 2)),
            stated_step: None,
            encoding_origin: if has_color { EncodingOrigin::Settled } else { EncodingOrigin::OneChannelFile },
            orientation: Orientation::UPRIGHT,
        }
    }

    /// The size and encoding, which is i420 unless the sender has put grey or a mosaic in the luma.
    pub fn format(&self) -> FrameFormat {
        self.format
    }
}

impl std::fmt::Debug for VideoPicture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("VideoPicture").field("format", &self.format).finish_non_exhaustive()
    }
}
