//! Chooses between NVDEC and FFmpeg, at each key frame that decoding starts at.

use super::coded::Coded;
use super::ffmpeg::Ffmpeg;
use super::nvdec::{Failure, Nvdec};
use super::picture::Decoded;
use super::{Result, VideoError};
use crate::backend::cuda::SharedStream;

/// A GPU that is short of memory may manage each key frame, and fail on the next picture. So after such a failure FFmpeg
/// gets this many starts, which are about as many seconds.
const STARTS_AFTER_FAULT: u32 = 30;

/// Each decoder is opened when it is first needed, so neither needs the other's library.
pub(super) struct Codec {
    /// The stream of the engine whose GPU is to decode.
    gpu: Option<SharedStream>,
    nvdec: Option<Nvdec>,
    ffmpeg: Option<Ffmpeg>,
    /// There is none from a drain to the next packet.
    chosen: Option<Choice>,
    starts_left_to_ffmpeg: u32,
    pub why_not_nvdec: Option<String>,
}

#[derive(Clone, Copy)]
enum Choice {
    Nvdec,
    Ffmpeg,
}

impl Codec {
    pub fn new(gpu: Option<SharedStream>) -> Self {
        Self { gpu, nvdec: None, ffmpeg: None, chosen: None, starts_left_to_ffmpeg: 0, why_not_nvdec: None }
    }

    /// For after a drain, which leaves FFmpeg with the old parameter sets. NVDEC has forgotten them, and is slow to open.
    pub fn begin_stream(&mut self) {
        (self.ffmpeg, self.starts_left_to_ffmpeg) = (None, 0);
        self.nvdec.iter_mut().for_each(Nvdec::begin_stream);
    }

    /// Decodes a picture, and passes on those that are due. An error is what to say of the packets that need this one.
    pub fn decode(&mut self, coded: &Coded, receive: &mut dyn FnMut(Decoded)) -> Result<()> {
        match (self.chosen, self.gpu.clone()) {
            (None, Some(gpu)) => self.start(&gpu, coded, receive),
            (Some(Choice::Nvdec), Some(gpu)) => match self.decode_by_nvdec(&gpu, coded, receive) {
                Ok(()) => Ok(()),
                Err(Failure::Damaged | Failure::Unread) => Err(VideoError::AfterDamage),
                Err(Failure::Unable(reason)) => {
                    self.starts_left_to_ffmpeg = STARTS_AFTER_FAULT;
                    self.note_reason(reason.clone());
                    Err(VideoError::AfterGpuFault(reason))
                }
            },
            _ => self.decode_by_ffmpeg(coded, receive),
        }
    }

    /// Passes on the pictures that the decoder still holds, and leaves it ready for a key frame.
    pub fn drain(&mut self, receive: &mut dyn FnMut(Decoded)) {
        match (self.chosen.take(), &mut self.nvdec, &mut self.ffmpeg) {
            (Some(Choice::Nvdec), Some(nvdec), _) => nvdec.drain(receive),
            (Some(Choice::Ffmpeg), _, Some(ffmpeg)) => ffmpeg.drain(receive),
            _ => {}
        }
    }

    /// A packet whose pixels NVDEC finds damaged does not go to FFmpeg, which might not notice.
    fn start(&mut self, gpu: &SharedStream, coded: &Coded, receive: &mut dyn FnMut(Decoded)) -> Result<()> {
        if self.starts_left_to_ffmpeg > 0 && self.open_ffmpeg(coded).is_ok() {
            self.starts_left_to_ffmpeg -= 1;
            self.nvdec = None;
        } else if coded.header.checksum.is_some() {
            self.note_reason("its pictures have checksums, which are checked only there".into());
        } else {
            match self.decode_by_nvdec(gpu, coded, receive) {
                Ok(()) => {
                    self.why_not_nvdec = None;
                    return Ok(());
                }
                Err(Failure::Damaged) => return Err(VideoError::AfterDamage),
                Err(failure) => self.note_reason(failure.to_string()),
            }
            self.drain(&mut drop);
        }
        self.decode_by_ffmpeg(coded, receive)
    }

    fn decode_by_nvdec(
        &mut self,
        gpu: &SharedStream,
        coded: &Coded,
        receive: &mut dyn FnMut(Decoded),
    ) -> Result<(), Failure> {
        self.chosen = Some(Choice::Nvdec);
        if !coded.header.has_common_profile {
            return Err(Failure::Unable("its profile has tools that not every NVDEC has".into()));
        }
        self.nvdec.take_if(|nvdec| nvdec.standard != coded.standard);
        let nvdec = match &mut self.nvdec {
            Some(nvdec) => nvdec,
            none => none.insert(Nvdec::open(gpu, coded.standard)?),
        };
        nvdec.decode(coded, receive)
    }

    fn decode_by_ffmpeg(&mut self, coded: &Coded, receive: &mut dyn FnMut(Decoded)) -> Result<()> {
        self.chosen = Some(Choice::Ffmpeg);
        if self.open_ffmpeg(coded)?.decode(coded, receive) { Ok(()) } else { Err(VideoError::AfterDamage) }
    }

    fn open_ffmpeg(&mut self, coded: &Coded) -> Result<&mut Ffmpeg> {
        let with_reason = |error| match (error, &self.why_not_nvdec) {
            (VideoError::NoLibrary(problem), Some(reason)) => {
                VideoError::NoLibrary(format!("{problem}. NVDEC does not decode this video, because {reason}"))
            }
            (error, _) => error,
        };
        Ok(match &mut self.ffmpeg {
            Some(ffmpeg) => ffmpeg,
            none => none.insert(Ffmpeg::open(coded.standard).map_err(with_reason)?),
        })
    }

    fn note_reason(&mut self, reason: String) {
        if self.why_not_nvdec.as_ref() != Some(&reason) {
            log::warn!("FFmpeg decodes a video on the CPU, because {reason}");
            self.why_not_nvdec = Some(reason);
        }
    }
}
