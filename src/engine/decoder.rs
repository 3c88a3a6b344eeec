//! Turns either of a camera's messages into a frame, with the JPEG decoder that its settings name.

#[cfg(feature = "cuda")]
use std::sync::Arc;

#[cfg(feature = "cuda")]
use super::gpu_decoder::{DeviceImage, GpuDecoder};
use crate::error::{Error, Result};
use crate::frame::{Frame, Image, Picture, is_jpeg};
use crate::params::ParameterError;
use crate::recipe::{CameraSettings, JpegDecoder, Recipe};

/// An [`Engine`](super::Engine)'s decoder. It can be used from any thread, while the engine works.
#[derive(Clone, Default)]
pub struct Decoder {
    #[cfg(feature = "cuda")]
    pub(super) on_gpu: Option<Arc<GpuDecoder>>,
}

/// A decoded JPEG or PNG, on the host or the GPU. It is for the engine whose decoder made it.
pub struct Decoded(Pixels);

enum Pixels {
    OnHost(Image),
    #[cfg(feature = "cuda")]
    OnDevice(DeviceImage),
}

impl Decoded {
    /// A view of the picture.
    pub fn frame(&self) -> Frame<'_> {
        match &self.0 {
            Pixels::OnHost(image) => image.frame(),
            #[cfg(feature = "cuda")]
            Pixels::OnDevice(image) => image.frame(),
        }
    }
}

impl Decoder {
    /// Loads what the recipe's cameras need, or says why it cannot, before their first frame would.
    pub fn prepare(&self, recipe: &Recipe) -> Result<()> {
        let mut cameras = (0..recipe.cameras().len().max(1)).map(|place| recipe.camera_at(place));
        if !cameras.any(|camera| camera.jpeg_decoder == JpegDecoder::Nvjpeg) {
            return Ok(());
        }
        #[cfg(feature = "cuda")]
        if let Some(gpu) = &self.on_gpu {
            return gpu.nvjpeg().map(drop);
        }
        Err(without_nvjpeg(ON_CPU))
    }

    /// Checks the picture, and decodes it into `storage` if it is compressed.
    pub fn frame<'a>(
        &self,
        picture: Picture<'a, '_>,
        camera: &CameraSettings,
        storage: &'a mut Option<Decoded>,
    ) -> Result<Frame<'a>> {
        match picture.raw() {
            Some(raw) => Ok(Frame::new(raw, camera.input_encoding)?),
            None => Ok(storage.insert(self.decode(picture, camera)?).frame()),
        }
    }

    /// For a picture that is not [raw](Picture::raw).
    pub fn decode(&self, picture: Picture, camera: &CameraSettings) -> Result<Decoded> {
        let (label, data) = picture.file();
        let exactly = || Ok(Decoded(Pixels::OnHost(Image::decode(label, data, camera.input_encoding)?)));
        if camera.jpeg_decoder == JpegDecoder::Exact || !is_jpeg(data) {
            return exactly();
        }
        #[cfg(feature = "cuda")]
        if let Some(gpu) = &self.on_gpu {
            let image = gpu.decode(label, data, camera.input_encoding)?;
            return image.map_or_else(exactly, |image| Ok(Decoded(Pixels::OnDevice(image))));
        }
        Err(without_nvjpeg(ON_CPU))
    }
}

const ON_CPU: &str = "the engine runs on the CPU: set `backend: cuda`";

/// The exact decoder is no stand-in for it, since the pixels would differ from those that were asked for.
pub(super) fn without_nvjpeg(cause: impl std::fmt::Display) -> Error {
    ParameterError::new("jpeg_decoder", format!("is nvjpeg, but {cause}, or set `jpeg_decoder: exact`")).into()
}
