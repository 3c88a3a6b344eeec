//! A JPEG on its way to a decoder that works while the CPU checks the scans.

use std::borrow::Cow;

use zune_jpeg::zune_core::colorspace::ColorSpace;

use super::structure::{self, Scans};
use super::{read_headers, whole_file};
use crate::base::workers::Workers;
use crate::frame::compressed::{is_depth, meaning, refuse};
use crate::frame::{Encoding, Frame, FrameError, FrameFormat, Plane};

/// A file whose segments are sound. Its scans may still be damaged or cut short.
pub(crate) struct Jpeg<'a> {
    label: &'a str,
    data: &'a [u8],
    /// What a decoder is to be given.
    pub file: Cow<'a, [u8]>,
    /// Grey or RGB.
    pub format: FrameFormat,
    /// Whether it is as cameras' files are: grey or YCbCr, and not progressive.
    pub is_usual: bool,
}

impl<'a> Jpeg<'a> {
    pub fn outline(label: &'a str, data: &'a [u8]) -> Result<Self, FrameError> {
        if is_depth(label) {
            return Err(refuse("it is a depth image"));
        }
        let file = whole_file(data, Scans::Skipped)?;
        let (decoder, format) = read_headers(&file)?;
        let is_luma_and_chroma = matches!(decoder.input_colorspace(), Some(ColorSpace::Luma | ColorSpace::YCbCr));
        let is_usual = is_luma_and_chroma && decoder.info().is_some_and(|info| !info.sof.is_progressive());
        Ok(Self { label, data, file, format, is_usual })
    }

    pub fn check_scans(&self, workers: &Workers) -> Result<(), FrameError> {
        structure::check(self.data, Scans::CheckedBy(workers)).map(drop)
    }

    /// The frame that these decoded pixels are.
    pub fn frame<'b>(&self, pixels: Plane<'b>, input_encoding: Option<Encoding>) -> Result<Frame<'b>, FrameError> {
        let (format, basis) = meaning(self.format, self.label, input_encoding)?;
        Ok(Frame { format, first: pixels, chroma: None, stated_step: None, basis })
    }
}
