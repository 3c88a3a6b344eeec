//! Why a packet gives no picture.

/// Why a packet gives no picture.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum VideoError {
    #[error("video needs FFmpeg's libavcodec, but {0}")]
    NoLibrary(String),
    #[error("the video cannot be read, because {0}")]
    Unsupported(String),
    #[error("the packet is damaged: {0}")]
    Damaged(&'static str),
    #[error("it comes before the stream's first key frame")]
    BeforeKeyFrame,
    #[error("a packet before it is missing or out of order, and no key frame has come since")]
    AfterLoss,
    #[error("the stamps before it have a gap that may hide lost packets, and no key frame has come since")]
    AfterPause,
    #[error("a packet before it is damaged, and no key frame has come since")]
    AfterDamage,
    #[error("NVDEC has failed on it or a packet before it, and no key frame has come since: {0}")]
    AfterGpuFault(String),
}

impl VideoError {
    /// Whether no later packet will do better, unless the machine or the sender is changed.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::NoLibrary(_) | Self::Unsupported(_))
    }
}
