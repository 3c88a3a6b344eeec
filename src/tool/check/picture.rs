//! A picture of where a tensor differs: the tensor in dim grey, and on it the differences from yellow to red.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::values::{Position, deviations};
use crate::tensor::Tensor;
use crate::tool::levels::LevelScale;
use crate::tool::results::{KeptTensor, encode_png};

/// How bright the tensor is drawn, so that the marks stand out.
const BRIGHTNESS: f64 = 0.5;

/// Gives a PNG file's bytes, with the entries one below the other. A difference of `largest_levels` is red.
pub(super) fn draw(found: &Tensor, expected: &KeptTensor, largest_levels: f64) -> Result<Vec<u8>> {
    let info = found.info();
    let [channels, height, width] = info.entry_shape();
    let rows = info.shape[0] * height;
    let pixel_at = |position: &Position| (position.entry * height + position.y) * width + position.x;

    let mut pixels = vec![[0_u8; 3]; rows * width];
    let scales = LevelScale::of_channels(info);
    for (index, value) in found.floats().enumerate() {
        let position = Position::of(index, info);
        let level = scales[position.channel].level(value).clamp(0.0, 255.0);
        let pixel = &mut pixels[pixel_at(&position)];
        *pixel = [pixel[0] + (level * BRIGHTNESS / channels as f64) as u8; 3];
    }
    for deviation in deviations(found, expected) {
        let green = (255.0 * (1.0 - deviation.levels / largest_levels)) as u8;
        let pixel = &mut pixels[pixel_at(&deviation.position)];
        // No grey has full red. Of a pixel's channels, the one that differs most gives the colour.
        let is_marked = pixel[0] == 255;
        *pixel = [255, if is_marked { green.min(pixel[1]) } else { green }, 0];
    }
    let mut file = Vec::new();
    encode_png(&mut file, width.try_into()?, rows.try_into()?, pixels.as_flattened())?;
    Ok(file)
}

/// A new folder in `TMPDIR`, made for the first picture. So no file of the user's or of another run is replaced.
#[derive(Default)]
pub(super) struct PictureFolder(Option<PathBuf>);

impl PictureFolder {
    pub fn save(&mut self, index: u64, png: &[u8]) -> Result<PathBuf> {
        let folder = match &self.0 {
            Some(folder) => folder,
            None => {
                let made = tempfile::Builder::new().prefix("image_to_tensor-check-").tempdir();
                self.0.insert(made.context("set TMPDIR to a folder that can be written")?.keep())
            }
        };
        let path = folder.join(format!("{index:06}.difference.png"));
        fs::write(&path, png).with_context(|| path.display().to_string())?;
        Ok(path)
    }
}
