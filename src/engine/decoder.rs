//! Turns the entries' pictures into frames.

use std::ptr;
use std::sync::Arc;

use super::decoded::{Decoded, DecodedImage};
use super::entry::{Entry, Pixels};
use crate::backend::cuda::jpeg::{DeviceJpeg, JpegDecoder};
use crate::base::workers::Workers;
use crate::error::{Error, Result};
use crate::frame::{Encoding, Frame, Image, is_depth};
use crate::recipe::Recipe;

/// An [`Engine`](super::Engine)'s decoder.
///
/// Planning uses it by itself. A clone can decode the next batch on another thread, while the engine works.
#[derive(Clone)]
pub struct Decoder {
    pub(crate) workers: Workers,
    pub(super) on_gpu: Option<Arc<JpegDecoder>>,
}

/// A JPEG or PNG that is still to be decoded.
struct Pending<'a> {
    label: &'a str,
    data: &'a [u8],
    input_encoding: Option<Encoding>,
    decoded: &'a Decoded,
}

impl<'a> Pending<'a> {
    fn of(entry: &Entry<'a>, input_encoding: Option<Encoding>) -> Option<Self> {
        let Pixels::Picture(picture, decoded) = entry.pixels else { return None };
        let (label, data) = picture.file();
        entry.is_compressed().then_some(Self { label, data, input_encoding, decoded })
    }

    fn decode_on_cpu(&self) -> Result<Frame<'a>> {
        let decode = || Ok(DecodedImage::OnHost(Image::decode(self.label, self.data, self.input_encoding)?));
        self.decoded.get_or_decode(decode)
    }
}

impl Decoder {
    /// A decoder for the same engine that has so many threads of its own, the caller's included.
    pub fn with_threads(&self, threads: usize) -> Self {
        Self { workers: Workers::new(threads), on_gpu: self.on_gpu.clone() }
    }

    /// Decodes the entries' compressed pictures side by side. A failure is kept until its entry is planned.
    pub fn decode(&self, recipe: &Recipe, entries: &[Entry]) {
        let mut files: Vec<Pending> = Vec::new();
        for (place, entry) in entries.iter().enumerate() {
            // Several entries may show parts of one picture.
            if let Some(file) = Pending::of(entry, entry.settings(recipe, place).input_encoding)
                && !files.iter().any(|other| ptr::eq(other.decoded, file.decoded))
            {
                files.push(file);
            }
        }
        if let Some(gpu) = &self.on_gpu {
            decode_on_gpu(gpu, &files, &self.workers);
            files.retain(|file| !file.decoded.is_filled());
        }
        self.workers.share(files.iter(), |file| drop(file.decode_on_cpu()));
    }

    /// The frame of the entry at this place in a batch, as its camera's settings read it. A missing entry has none.
    pub(crate) fn frame<'a>(&self, recipe: &Recipe, place: usize, entry: &Entry<'a>) -> Result<Option<Frame<'a>>> {
        let input_encoding = entry.settings(recipe, place).input_encoding;
        let frame = match entry.pixels {
            Pixels::Missing => return Ok(None),
            Pixels::Frame(frame) => frame,
            Pixels::Picture(picture, decoded) => match picture.raw() {
                Some(raw) => Frame::new(raw, input_encoding)?,
                None => {
                    let (label, data) = picture.file();
                    Pending { label, data, input_encoding, decoded }.decode_on_cpu()?
                }
            },
        };
        Ok(Some(frame.read_as(input_encoding)?))
    }
}

/// Leaves alone the files that are not as cameras' are, and those that have not proved whole.
fn decode_on_gpu(gpu: &JpegDecoder, files: &[Pending], workers: &Workers) {
    if files.len() > 1 {
        workers.wake_early();
    }
    let pictures = files.iter().filter(|file| !is_depth(file.label));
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
        file.decoded.fill(frame.map(|frame| DecodedImage::OnDevice { frame, _memory: memory }).map_err(Into::into));
    }
}
