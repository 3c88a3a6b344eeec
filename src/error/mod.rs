//! What can go wrong between a frame and a tensor.

mod video;

use std::io;
use std::sync::Arc;

pub use self::video::VideoError;
use crate::base::limits;
use crate::frame::FrameError;
use crate::params::ParameterError;

/// Why no tensor or image was made. Each message names the cause and, where there is one, the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Parameter(#[from] ParameterError),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error(transparent)]
    Video(#[from] VideoError),
    #[error(
        "`crop` is {crop:?}, which reaches outside the {width}x{height} frame: x + width and y + height must fit in it"
    )]
    CropOutside { crop: [u32; 4], width: u32, height: u32 },
    #[error(
        "a tensor of {entries} x {width}x{height} pixels would pass the limit of {} GiB: lower the size or the batch",
        limits::TENSOR_BYTES >> 30
    )]
    TensorTooLarge { entries: usize, width: u32, height: u32 },
    #[error(
        "`rectify` is set, but there is no calibration: supply the camera's `camera_info`, or set `camera_info_url`"
    )]
    NoCalibration,
    #[error("`rectify` is set, but the calibration cannot be used, because {0}")]
    Calibration(String),
    #[error(
        "the batch has {calibrations} calibrations, whose maps pass the limit of {} GiB: convert fewer at once",
        limits::MAP_BYTES >> 30
    )]
    TooManyCalibrations { calibrations: usize },
    #[error(
        "every box lies within the frame's first pixel, so they seem to be on 0..1: multiply them by the frame's size \
         of {width}x{height}"
    )]
    NormalizedBoxes { width: u32, height: u32 },
    #[error("camera{index}: {cause}")]
    Camera { index: usize, cause: Box<Error> },
    #[error(
        "the recipe has settings for each of {cameras} cameras, but the batch has {frames} frames: give one for each \
         in order, or name each frame's camera with `of_camera`"
    )]
    CameraCount { cameras: usize, frames: usize },
    #[error(
        "there are {entries} tiles or regions, past the limit of {most}: use larger tiles or fewer boxes. With \
         `batch_size`, up to {} are split into several tensors",
        limits::ENTRIES
    )]
    TooManyEntries { entries: usize, most: usize },
    #[error("the entries make {0} tensors of `batch_size`, and this call gives only one")]
    SeveralBatches(usize),
    #[error(
        "a batch needs 1 to {most} frames, or up to {split} with `batch_size`, and this one has {0}",
        most = limits::BATCH, split = limits::ENTRIES
    )]
    BatchSize(usize),
    #[error(
        "the entries of a batch must have one shape, but entry {entry} would be {}x{} after {}x{}: \
         use a `resize_mode` of fixed size, without `pad_multiple`",
        found[0], found[1], expected[0], expected[1]
    )]
    MixedShapes { entry: usize, expected: [u32; 2], found: [u32; 2] },
    #[error(
        "entry {entry} is {found}, but the first is {expected}, and a tensor has one description: set `stack: channels` \
         to join the cameras, or use a node for each"
    )]
    MixedChannels { entry: usize, expected: String, found: String },
    #[error("the frames cannot be stacked as channels: {0}")]
    Stack(String),
    #[error("the tensor cannot be written there: {0}")]
    Destination(String),
    #[error("the tensor is not an image: {0}")]
    NotAnImage(String),
    #[error(
        "`remove_padding` needs a letterbox for entry {entry} whose content lies within the {width}x{height} tensor: \
         give `letterboxes` in this tensor's own pixels"
    )]
    NoLetterbox { entry: usize, width: u32, height: u32 },
    #[error("no memory for a tensor of {bytes} bytes: {cause}")]
    Allocation { bytes: usize, cause: Arc<io::Error> },
    #[error("the socket for shared tensors cannot be opened: {0}")]
    Socket(Arc<io::Error>),
    #[error("the CUDA back end is not available: {0}")]
    NoGpu(String),
    /// The same call may work later.
    #[error("the GPU is busy: {0}")]
    GpuBusy(String),
    /// The engine is of no further use after this one.
    #[error("the GPU failed: {0}")]
    Gpu(String),
}

impl Error {
    pub(crate) fn allocation(bytes: usize, cause: impl Into<io::Error>) -> Self {
        Self::Allocation { bytes, cause: Arc::new(cause.into()) }
    }

    /// Whether the GPU is at fault, and not the frame or the settings.
    pub fn is_of_gpu(&self) -> bool {
        matches!(self, Self::Gpu(_) | Self::GpuBusy(_))
    }
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;
