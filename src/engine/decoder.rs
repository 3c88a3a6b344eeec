//! Turns the entries' pictures into frames, with the JPEG decoder that each camera's settings name.

use std::sync::Arc;

use super::decoded::DecodedImage;
use super::entry::{Entry, Pixels};
use super::gpu_decoder::{GpuDecoder, without_nvjpeg};
use crate::base::workers::Workers;
use crate::error::Result;
use crate::frame::{Frame, Image, Picture, is_jpeg};
use crate::recipe::{CameraSettings, JpegDecoder, Recipe};

/// An [`Engine`](super::Engine)'s decoder.
///
/// Planning uses it by itself. A clone can decode the next batch on another thread, while the engine works.
#[derive(Clone)]
pub struct Decoder {
    pub(crate) workers: Workers,
    /// Otherwise they are the engine's.
    pub(super) has_own_threads: bool,
    pub(super) on_gpu: Option<Arc<GpuDecoder>>,
}

impl Decoder {
    /// A decoder for the same engine that has so many threads of its own, the caller's included.
    pub fn with_threads(&self, threads: usize) -> Self {
        Self { workers: Workers::new(threads), has_own_threads: true, on_gpu: self.on_gpu.clone() }
    }

    /// Loads what the recipe's cameras need, so that a fault shows before their first frame.
    ///
    /// # Errors
    /// [`Error::Parameter`](crate::Error::Parameter) if a camera's `jpeg_decoder` cannot be used here.
    pub fn prepare(&self, recipe: &Recipe) -> Result<()> {
        if recipe.all_cameras().iter().any(|camera| camera.jpeg_decoder == JpegDecoder::Nvjpeg) {
            self.gpu()?.nvjpeg()?;
        }
        Ok(())
    }

    /// Decodes the entries' compressed pictures side by side. A failure is kept until its entry is planned.
    pub fn decode(&self, recipe: &Recipe, entries: &[Entry]) {
        let decode = |(place, entry): (usize, &Entry)| drop(self.frame(recipe, place, entry));
        let compressed = entries.iter().enumerate().filter(|(_, entry)| entry.is_compressed());
        // nvJPEG's check uses the engine's threads already. It would also need a state for each, whose growth waits for
        // a caller's busy stream.
        let (in_turn, side_by_side): (Vec<_>, Vec<_>) = compressed.partition(|(place, entry)| {
            entry.settings(recipe, *place).jpeg_decoder == JpegDecoder::Nvjpeg && !self.has_own_threads
        });
        in_turn.into_iter().for_each(decode);
        self.workers.share(side_by_side.into_iter(), decode);
    }

    /// The frame of the entry at this place in a batch, as its camera's settings read it. A missing entry has none.
    pub(crate) fn frame<'a>(&self, recipe: &Recipe, place: usize, entry: &Entry<'a>) -> Result<Option<Frame<'a>>> {
        let camera = entry.settings(recipe, place);
        let frame = match entry.pixels {
            Pixels::Missing => return Ok(None),
            Pixels::Frame(frame) => frame,
            Pixels::Picture(picture, decoded) => match picture.raw() {
                Some(raw) => Frame::new(raw, camera.input_encoding)?,
                None => decoded.get_or_decode(|| self.decode_file(picture, camera))?,
            },
        };
        Ok(Some(frame.read_as(camera.input_encoding)?))
    }

    fn decode_file(&self, picture: Picture, camera: &CameraSettings) -> Result<DecodedImage> {
        let (label, data) = picture.file();
        if camera.jpeg_decoder == JpegDecoder::Nvjpeg
            && is_jpeg(data)
            && let Some(image) = self.gpu()?.decode(label, data, camera.input_encoding)?
        {
            return Ok(image);
        }
        Ok(DecodedImage::OnHost(Image::decode(label, data, camera.input_encoding)?))
    }

    fn gpu(&self) -> Result<&GpuDecoder> {
        self.on_gpu.as_deref().ok_or_else(|| without_nvjpeg("the engine runs on the CPU: set `backend: cuda`"))
    }
}
