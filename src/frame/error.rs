//! Why a frame cannot be read.

use super::{Encoding, FrameFormat};
use crate::base::limits::SOURCE_SIDE;

/// Why a frame cannot be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum FrameError {
    #[error("the encoding {label:?} is not known: {advice}")]
    UnknownEncoding { label: String, advice: String },
    #[error("the encoding {label} has no colour meaning: set `input_encoding` to what it holds ({meanings})")]
    AmbiguousEncoding { label: String, meanings: String },
    #[error(
        "the encoding {label} does not say what it holds. For a depth camera set `input_encoding: {depth}`, and for \
         any other set `input_encoding` to what the frames are ({others})"
    )]
    MayBeDepth { label: String, depth: Encoding, others: String },
    #[error(
        "`input_encoding` says depth, but the picture is {0}, which holds no distances: read the camera's depth topic"
    )]
    NotDepth(Encoding),
    #[error(
        "`input_encoding` is {wanted}, of {} bytes a pixel, but the {label} frame has {found}: \
         choose an encoding of that size", wanted.pixel_bytes()
    )]
    WrongOverride { wanted: Encoding, label: String, found: u32 },
    #[error("the size {width}x{height} is outside the limits of 1 to {SOURCE_SIDE} pixels a side")]
    Size { width: u32, height: u32 },
    #[error("a {format} frame cannot be decoded: {rule}")]
    Shape { format: FrameFormat, rule: &'static str },
    #[error("the step is {step}, but a row of {format} takes {} bytes: fix the camera driver", format.row_bytes())]
    Step { format: FrameFormat, step: u32 },
    #[error("there are {found} bytes of data, but {format} with step {step} takes {needed}: fix the camera driver")]
    Length { format: FrameFormat, step: u32, found: usize, needed: u64 },
    #[error(
        "{format} has step {step}, but its {found} bytes show rows that are {likely} bytes apart, so the picture \
         would be slanted: fix the camera driver, or choose a width that is a multiple of 64"
    )]
    Slanted { format: FrameFormat, step: u32, found: usize, likely: usize },
    #[error(
        "{format} with step {step} takes {needed} bytes, but there are {found}, which leaves the start of the chroma \
         plane in doubt: have the camera driver send the planes without a gap"
    )]
    Planes { format: FrameFormat, step: u32, found: usize, needed: u64 },
    #[error("{0}")]
    UnknownRange(String),
    #[error("the address of the frame's {0} bytes is null")]
    Null(usize),
    #[error("the frame cannot be read on the GPU: {0}")]
    Address(String),
    #[error("the compressed image cannot be decoded: {0}")]
    Compressed(String),
}

impl FrameError {
    pub(super) fn undecodable(cause: impl ToString) -> Self {
        Self::Compressed(cause.to_string().trim().into())
    }
}
