//! Turns a video's pictures into plain images. A replay sends one batch at a time, which packets do not allow: a picture
//! may need those of later ones, and of frames that go into no batch.

use anyhow::Result;

use crate::engine::{Backend, Engine, EngineOptions};
use crate::frame::{ColorOrder, YuvMatrix};
use crate::recipe::{Dtype, Layout, Recipe, RecipeOptions, ResizeMode};
use crate::ros::messages::sensor;
use crate::ros::messages::standard::Header;
use crate::session::Session;
use crate::tensor::Tensor;
use crate::video::VideoPicture;

pub(super) struct PictureConverter {
    session: Session,
    /// An `Image` cannot carry the stream's colour tags, so this makes RGB as the node would.
    to_rgb: Recipe,
    rgb: Tensor,
}

impl PictureConverter {
    pub fn new(yuv_matrix: YuvMatrix) -> Result<Self> {
        let to_rgb = Recipe::new(RecipeOptions {
            yuv_matrix,
            resize_mode: ResizeMode::None,
            color_order: ColorOrder::Rgb,
            layout: Layout::Nhwc,
            dtype: Dtype::Uint8,
            ..Default::default()
        })?;
        let engine = Engine::new(&EngineOptions { backend: Backend::Cpu, ..Default::default() })?;
        Ok(Self { session: Session::new(engine), to_rgb, rgb: Tensor::new() })
    }

    pub fn image(&mut self, header: Header, picture: &VideoPicture) -> Result<sensor::Image> {
        let (frame, format) = (picture.frame(), picture.format());
        let (width, height) = (format.width(), format.height());
        let (encoding, step, data) = if format.encoding().is_yuv() {
            self.session.convert(&self.to_rgb, [frame], &mut self.rgb)?;
            ("rgb8", 3 * width, self.rgb.data().into())
        } else {
            let rows = frame.first.data.chunks(frame.first.step);
            (format.encoding().name(), width, rows.flat_map(|row| &row[..width as usize]).copied().collect())
        };
        Ok(sensor::Image { header, height, width, encoding: encoding.into(), is_bigendian: 0, step, data })
    }
}
