//! A JPEG on its way to a decoder that works while the CPU checks the scans.

use std::borrow::Cow;

use zune_jpeg::zune_core::colorspace::ColorSpace;

use super::{orientation, read_headers, structure, whole_file};
use crate::base::workers::Workers;
use crate::frame::compressed::{is_depth, meaning};
use crate::frame::{Encoding, Frame, FrameError, FrameFormat, Orientation, Plane};

/// A file whose segments are sound. Its scans may still be damaged or cut short.
pub(crate) struct UncheckedJpeg<'a> {
    label: &'a str,
    data: &'a [u8],
    /// What a decoder is to be given.
    pub file: Cow<'a, [u8]>,
    /// Grey or RGB.
    pub format: FrameFormat,
    orientation: Orientation,
}

impl<'a> UncheckedJpeg<'a> {
    /// Nothing, unless the file is as cameras' are: grey or YCbCr, and not progressive. nvJPEG misreads some others.
    pub fn if_usual(label: &'a str, data: &'a [u8]) -> Option<Self> {
        let file = whole_file(data, None).ok()?;
        let (decoder, format) = read_headers(&file).ok()?;
        let is_luma_and_chroma = matches!(decoder.input_colorspace()?, ColorSpace::Luma | ColorSpace::YCbCr);
        // A block takes two bits at least, so a few bytes of header cannot ask for gigabytes.
        let is_long_enough = file.len() * 4 >= (format.width * format.height / 64) as usize;
        let is_usual =
            is_luma_and_chroma && is_long_enough && !decoder.info()?.sof.is_progressive() && !is_depth(label);
        let orientation = orientation(&decoder);
        is_usual.then_some(Self { label, data, file, format, orientation })
    }

    pub fn check_scans(&self, workers: &Workers) -> Result<(), FrameError> {
        structure::check(self.data, Some(workers)).map(drop)
    }

    /// The frame that these decoded pixels are.
    pub fn frame<'b>(&self, pixels: Plane<'b>, input_encoding: Option<Encoding>) -> Result<Frame<'b>, FrameError> {
        let (format, encoding_origin) = meaning(self.format, self.label, input_encoding)?;
        Ok(Frame {
            format,
            first: pixels,
            chroma: None,
            stated_step: None,
            encoding_origin,
            orientation: self.orientation,
        })
    }
}
