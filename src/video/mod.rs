//! H.264 and H.265 streams. NVDEC and FFmpeg decode them, but paint over a lost packet without a word. So the headers
//! are read here first, and only a picture whose every reference has come is decoded.
//!
//! ```text
//! VideoDecoder::push    decoder.rs      takes a `Packet`
//!   Stream::read        stream.rs       tells the codec, and reads the headers with h264.rs or h265.rs
//!   Timeline::advance   timeline.rs     finds the losses that only the stamps show, with groups.rs
//!   References::admit   references.rs   finds those that the headers show
//!   Codec::decode       codec.rs        decodes, with nvdec/ where it can and otherwise with ffmpeg.rs
//!   Pending             pending.rs      holds each picture until all before it have proved whole
//! VideoDecoder::pop     decoder.rs      gives a `VideoPicture`
//! ```

mod bits;
mod codec;
mod coded;
mod decoder;
mod ffmpeg;
mod functions;
mod groups;
mod h264;
mod h265;
mod header;
mod nvdec;
mod packet;
mod pending;
mod picture;
mod references;
mod stream;
mod timeline;

pub use decoder::VideoDecoder;
#[cfg(feature = "tool")]
pub(crate) use ffmpeg::version as ffmpeg_version;
#[cfg(feature = "tool")]
pub(crate) use nvdec::describe as describe_nvdec;
pub use packet::{Carrier, Packet};
pub use picture::VideoPicture;

use crate::error::VideoError;

type Result<T, E = VideoError> = std::result::Result<T, E>;
