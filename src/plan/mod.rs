//! All geometry and rounding, decided once on the host. Back ends only execute plans.

mod geometry;
mod input_passes;
mod map;
mod method;
mod pass;
pub(crate) mod regions;
mod size;
mod source;
mod taps;
mod target;

use std::sync::Arc;

pub use geometry::Letterbox;
use geometry::{Geometry, TensorAxis};
pub(crate) use map::{Map, MapPoint, REMAP_BITS, Remapping};
use method::Method;
pub(crate) use method::{BILINEAR_ONE, CONVOLVE_BITS};
pub(crate) use pass::{Filter, GRAY_BITS, Gray, Pass};
pub(crate) use source::{Decoding, Number, Samples, Source, YUV_BITS, YuvCoefficients};
pub(crate) use taps::{Tap, Taps};
pub(crate) use target::{Elements, Target};

use crate::error::{Error, Result};
use crate::frame::{ColorOrder, FrameFormat};
use crate::recipe::{CameraSettings, Recipe};

/// How frames of one format become a tensor entry under one recipe.
///
/// An [`Engine`](crate::Engine) makes and caches its own. Make one yourself to learn a tensor's size
/// or letterbox before there is a frame.
#[derive(Debug)]
pub struct Plan {
    letterbox: Letterbox,
    /// The first reads the frame, each of the others reads what the one before it wrote, and the last writes the entry.
    pub(crate) passes: Vec<Pass>,
}

impl Plan {
    /// Plans `recipe` for whole frames of this format. Rectifying changes neither the size nor the letterbox.
    ///
    /// # Errors
    /// [`Error::CropOutside`] if the frame is too small for `crop`, and [`Error::TensorTooLarge`].
    pub fn new(recipe: &Recipe, format: FrameFormat) -> Result<Self> {
        let camera = recipe.camera();
        Self::for_source(recipe, &camera, Source::of_frame(&format, &camera), None, false)
    }

    /// Where the frame lies in the tensor.
    pub fn letterbox(&self) -> Letterbox {
        self.letterbox
    }

    /// The tensor's width and height.
    pub fn size(&self) -> [u32; 2] {
        [self.target().width as u32, self.target().height as u32]
    }

    pub(crate) fn for_source(
        recipe: &Recipe,
        camera: &CameraSettings,
        source: Source,
        map: Option<&Arc<Map>>,
        with_alpha: bool,
    ) -> Result<Self> {
        let geometry @ Geometry { x, y, .. } = Geometry::new(recipe.options(), camera, [source.width, source.height])?;
        if !recipe.fits(1, [x.extent, y.extent]) {
            return Err(Error::TensorTooLarge { entries: 1, width: x.extent, height: y.extent });
        }
        let has_decoding_pass = input_passes::needs_decoding_pass(&source, camera, map.is_some());
        let order = if has_decoding_pass { ColorOrder::Rgb } else { source.order };
        let mut passes = resizing_passes(recipe, &geometry, Source { order, ..source }, with_alpha);
        if let Some(map) = map {
            let rectifying = input_passes::rectifying_pass(source, map, &mut passes[0]);
            passes.insert(0, rectifying);
        }
        if has_decoding_pass {
            let decoding = input_passes::decoding_pass(source, camera, &mut passes[0]);
            passes.insert(0, decoding);
        }
        Ok(Self { letterbox: geometry.letterbox(), passes })
    }

    /// An entry that is all padding.
    pub(crate) fn blank(recipe: &Recipe, [width, height]: [u32; 2]) -> Self {
        let nothing =
            Source { width: 0, height: 0, pixel_bytes: 4, order: ColorOrder::Gray, decoding: Decoding::Packed };
        let mut pass = input_passes::picking(nothing, [Vec::new(), Vec::new()], Filter::Copy);
        let elements = Elements::new(recipe, ColorOrder::Gray, false);
        pass.target = Target { width: width as usize, height: height as usize, columns: 0..0, rows: 0..0, elements };
        Self { letterbox: Letterbox::default(), passes: vec![pass] }
    }

    /// The entry that it writes.
    pub(crate) fn target(&self) -> &Target {
        &self.passes[self.passes.len() - 1].target
    }

    /// The map that it rectifies by.
    pub(crate) fn map(&self) -> Option<&Arc<Map>> {
        self.passes.iter().find_map(|pass| if let Filter::Remap(used) = &pass.filter { Some(&used.map) } else { None })
    }
}

/// One pass, or one for each axis.
fn resizing_passes(recipe: &Recipe, geometry: &Geometry, source: Source, with_alpha: bool) -> Vec<Pass> {
    let Geometry { x, y, transposed, .. } = *geometry;
    let method = Method::new(recipe.options().interpolation, geometry, source.is_deep());
    let x_taps = method.taps(&x, TensorAxis::X);
    let y_taps = method.taps(&y, TensorAxis::Y);
    let (mut columns, mut rows) = if transposed { (y_taps, x_taps) } else { (x_taps, y_taps) };
    let filter = if let Some(filter) = method.float_filter() {
        filter
    } else if method.is_pillow() && (x.is_resized() || y.is_resized()) {
        Filter::Convolve
    } else if columns.per_output > 1 || rows.per_output > 1 {
        columns.pad_to_pairs();
        rows.pad_to_pairs();
        Filter::Bilinear
    } else {
        Filter::Copy
    };
    let target = Target {
        width: x.extent as usize,
        height: y.extent as usize,
        columns: x.pad as usize..(x.pad + x.content) as usize,
        rows: y.pad as usize..(y.pad + y.content) as usize,
        elements: Elements::new(recipe, source.order, with_alpha),
    };
    let gray = Gray::between(source.order, recipe.options().color_order);
    let mut pass = Pass { source, gray, columns, rows, filter, transposed, target };

    let first_axis = if transposed && method.depends_on_order() {
        // OpenCV starts along the tensor's rows, and a single pass along the source's.
        TensorAxis::X
    } else if method.is_pillow() && x.is_resized() && y.is_resized() {
        // Pillow 13 starts with the vertical pass when that removes far more than the other would.
        let [removed_columns, removed_rows] = [x, y].map(|axis| i64::from(axis.length) - i64::from(axis.resized));
        if removed_rows > 0 && removed_rows > 2 * removed_columns { TensorAxis::Y } else { TensorAxis::X }
    } else {
        return vec![pass];
    };
    vec![pass.split_off(first_axis), pass]
}
