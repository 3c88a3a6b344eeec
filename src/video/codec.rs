//! Chooses between NVDEC and FFmpeg, at each key frame that decoding starts at.

use super::coded::Coded;
use super::ffmpeg::Ffmpeg;
use super::nvdec::{Failure, Nvdec};
use super::picture::Decoded;
use super::{Result, VideoError};
use crate::backend::cuda::SharedStream;

/// Each decoder is opened when it is first needed, so neither needs the other's library.
pub(super) struct Codec {
    /// The stream of the engine whose GPU is to decode.
    gpu: Option<SharedStream>,
    nvdec: Option<Nvdec>,
    ffmpeg: Option<Ffmpeg>,
    /// There is none from a drain to the next packet.
    chosen: Option<Choice>,
    /// It is logged when it changes.
    why_not_nvdec: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Nvdec,
    Ffmpeg,
}

impl Codec {
    pub fn new(gpu: Option<SharedStream>) -> Self {
        Self { gpu, nvdec: None, ffmpeg: None, chosen: None, why_not_nvdec: None }
    }

    /// For after a drain, which leaves FFmpeg with the old parameter sets. NVDEC has forgotten them, and is slow to open.
    pub fn begin_stream(&mut self) {
        self.ffmpeg = None;
        self.nvdec.iter_mut().for_each(Nvdec::begin_stream);
    }

    /// Decodes a picture, and passes on those that are due. An error is what to say of the packets that need this one.
    pub fn decode(&mut self, coded: &Coded, receive: &mut dyn FnMut(Decoded)) -> Result<()> {
        let is_start = self.chosen.is_none();
        if let Some(gpu) = self.gpu.clone().filter(|_| self.chosen != Some(Choice::Ffmpeg)) {
            self.chosen = Some(Choice::Nvdec);
            match self.decode_on(&gpu, coded, is_start, receive) {
                Ok(()) => {
                    self.why_not_nvdec = None;
                    return Ok(());
                }
                Err(Failure::Damaged) => return Err(VideoError::AfterDamage),
                Err(Failure::Unable(reason)) if !is_start => return Err(VideoError::AfterGpuFault(reason)),
                Err(Failure::Unable(reason)) => self.give_up_on_nvdec(reason),
            }
        }
        self.chosen = Some(Choice::Ffmpeg);
        let ffmpeg = match &mut self.ffmpeg {
            Some(ffmpeg) => ffmpeg,
            none => none.insert(Ffmpeg::open(coded.standard)?),
        };
        if ffmpeg.decode(coded, receive) { Ok(()) } else { Err(VideoError::AfterDamage) }
    }

    /// Passes on the pictures that the decoder still holds, and leaves it ready for a key frame.
    pub fn drain(&mut self, receive: &mut dyn FnMut(Decoded)) {
        match (self.chosen.take(), &mut self.nvdec, &mut self.ffmpeg) {
            (Some(Choice::Nvdec), Some(nvdec), _) => nvdec.drain(receive),
            (Some(Choice::Ffmpeg), _, Some(ffmpeg)) => ffmpeg.drain(receive),
            _ => {}
        }
    }

    fn decode_on(
        &mut self,
        gpu: &SharedStream,
        coded: &Coded,
        is_start: bool,
        receive: &mut dyn FnMut(Decoded),
    ) -> Result<(), Failure> {
        if is_start && coded.header.has_checksum {
            return Err(Failure::Unable("its pictures have checksums, which NVDEC would not check".into()));
        }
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

    /// Until the next start.
    fn give_up_on_nvdec(&mut self, reason: String) {
        self.drain(&mut drop);
        if self.why_not_nvdec.as_ref() != Some(&reason) {
            log::info!("FFmpeg decodes a video on the CPU, because {reason}");
            self.why_not_nvdec = Some(reason);
        }
    }
}
