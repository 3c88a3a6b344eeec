//! Turns the entries' pictures into frames.

use std::ptr;
use std::sync::Arc;

use super::decoded::{Decoded, DecodedImage};
use super::entry::{Entry, EntryPixels};
use crate::backend::cuda::SharedStream;
use crate::backend::cuda::jpeg::{DeviceJpeg, JpegDecoder};
use crate::base::workers::Workers;
use crate::error::{Error, Result};
use crate::frame::{Encoding, Frame, FrameError, Image, Picture, is_compressed_depth};
use crate::recipe::{CameraSettings, Recipe};
use crate::video::VideoDecoder;

/// An [`Engine`](super::Engine)'s decoder.
///
/// Planning uses it by itself. A clone can decode the next batch on another thread, while the engine works.
#[derive(Clone)]
pub struct Decoder {
    pub(crate) workers: Workers,
    /// The engine's. Neither this nor the next is there on the CPU.
    pub(super) stream: Option<SharedStream>,
    pub(super) jpeg: Option<Arc<JpegDecoder>>,
}

/// A JPEG or PNG that is still to be decoded.
struct Pending<'a> {
    label: &'a str,
    data: &'a [u8],
    input_encoding: Option<Encoding>,
    /// Whether the host reads the pixels, so that they are of no use on the GPU.
    is_for_host: bool,
    decoded: &'a Decoded,
}

impl<'a> Pending<'a> {
    fn new(picture: Picture<'a, 'a>, decoded: &'a Decoded, settings: &CameraSettings) -> Self {
        let (label, data) = picture.file();
        let is_for_host = is_compressed_depth(label) || settings.input_percentiles.is_some();
        Self { label, data, input_encoding: settings.input_encoding, is_for_host, decoded }
    }

    fn decode_on_cpu(&self) -> Result<Frame<'a>> {
        let decode = || Ok(DecodedImage::OnHost(Image::decode(self.label, self.data, self.input_encoding)?));
        self.decoded.get_or_decode(decode)
    }
}

impl Decoder {
    /// A decoder for the same engine that has so many threads of its own, the caller's included.
    pub fn with_threads(&self, threads: usize) -> Self {
        Self { workers: Workers::new(threads), ..self.clone() }
    }

    /// A decoder for one camera's video, which uses the NVDEC of the engine's GPU where it can.
    pub fn for_video<T>(&self) -> VideoDecoder<T> {
        VideoDecoder::on(self.stream.clone())
    }

    /// Decodes the entries' compressed pictures side by side. A failure is kept until its entry is planned.
    pub fn decode(&self, recipe: &Recipe, entries: &[Entry]) {
        let mut files: Vec<Pending> = Vec::new();
        for (place, entry) in entries.iter().enumerate() {
            // Several entries may show parts of one picture.
            if let EntryPixels::Picture(picture, decoded) = entry.pixels
                && entry.is_compressed()
            {
                let file = Pending::new(picture, decoded, entry.settings(recipe, place));
                match files.iter_mut().find(|other| ptr::eq(other.decoded, decoded)) {
                    Some(other) => other.is_for_host |= file.is_for_host,
                    None => files.push(file),
                }
            }
        }
        if let Some(gpu) = &self.jpeg {
            decode_on_gpu(gpu, &files, &self.workers);
            files.retain(|file| !file.decoded.is_filled());
        }
        self.workers.share(files.iter(), |file| drop(file.decode_on_cpu()));
    }

    /// The frame of the entry at this place in a batch, as its camera's settings read it. A missing entry has none.
    pub(crate) fn frame<'a>(&self, recipe: &Recipe, place: usize, entry: &Entry<'a>) -> Result<Option<Frame<'a>>> {
        let settings = entry.settings(recipe, place);
        let input_encoding = settings.input_encoding;
        let frame = match entry.pixels {
            EntryPixels::Missing => return Ok(None),
            EntryPixels::Frame(frame) => frame,
            EntryPixels::Video(picture) => picture.frame(),
            EntryPixels::Picture(picture, decoded) => match picture.raw() {
                Some(raw) => Frame::new(raw, input_encoding)?,
                None => Pending::new(picture, decoded, settings).decode_on_cpu()?,
            },
        };
        let frame = frame.read_as(input_encoding)?;
        if settings.is_depth() && !frame.format.encoding.is_depth() {
            return Err(FrameError::NotDepth(frame.format.encoding).into());
        }
        Ok(Some(frame))
    }
}

/// Leaves to the CPU the files that are not baseline JPEGs, those that the host reads, and those that may be damaged.
fn decode_on_gpu(gpu: &JpegDecoder, files: &[Pending], workers: &Workers) {
    if files.len() > 1 {
        workers.wake_early();
    }
    let pictures = files.iter().filter(|file| !file.is_for_host);
    let (files, candidates): (Vec<_>, Vec<_>) =
        pictures.filter_map(|file| Some((file, gpu.candidate(file.data)?))).unzip();
    if files.is_empty() {
        return;
    }
    let jpegs = match gpu.decode(&candidates, workers) {
        Ok(jpegs) => jpegs,
        // The CPU's pixels need far less of the GPU's memory.
        Err(Error::GpuBusy(_)) => return,
        Err(fault) => return files.iter().for_each(|file| file.decoded.fill(Err(fault.clone()))),
    };
    for ((file, candidate), jpeg) in files.iter().zip(&candidates).zip(jpegs) {
        let Some(DeviceJpeg { plane, memory }) = jpeg else { continue };
        let frame = candidate.header.baseline.frame(plane, file.label, file.input_encoding);
        file.decoded.fill(frame.map(|frame| DecodedImage::OnDevice { frame, memory }).map_err(Into::into));
    }
}
