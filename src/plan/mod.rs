//! All geometry and rounding, decided once on the host. Back ends only execute plans.

mod antialiased;
mod geometry;
mod input_passes;
mod linear;
mod map;
mod method;
mod pass;
pub(crate) mod regions;
mod size;
mod source;
mod taps;
mod target;
mod window;

use std::sync::Arc;

pub(crate) use antialiased::CONVOLVE_BITS;
pub use geometry::Letterbox;
use geometry::{Geometry, TensorAxis};
pub(crate) use linear::{BILINEAR_ONE, Linear};
pub(crate) use map::{Map, MapPoint, REMAP_BITS, Remapping};
use method::Method;
pub(crate) use pass::{Filter, GRAY_BITS, Gray, Pass};
pub(crate) use source::{Channels, Decoding, LineRule, Number, Samples, Source, YUV_BITS, YuvCoefficients};
pub(crate) use taps::{Tap, Taps};
pub(crate) use target::{Elements, Target};
pub(crate) use window::Window;

use crate::error::{Error, Result};
use crate::frame::{ColorOrder, FrameFormat};
use crate::recipe::{CameraSettings, ChannelKind, ChannelRecipe, Interpolation, Recipe};

/// How frames of one format become a tensor entry under one recipe.
///
/// An [`Engine`](crate::Engine) makes and caches its own. Make one yourself to learn a tensor's size
/// or letterbox before there is a frame.
#[derive(Debug)]
pub struct Plan {
    letterbox: Letterbox,
    /// The first reads the frame, each of the others reads what the one before it wrote, and the last writes the entry.
    pub(crate) passes: Vec<Pass>,
    pub(crate) channels: Arc<ChannelRecipe>,
}

impl Plan {
    /// Plans `recipe` for whole frames of this format. Rectifying changes neither the size nor the letterbox.
    ///
    /// # Errors
    /// [`Error::CropOutside`] if the frame is too small for `crop`, [`Error::TensorTooLarge`], and
    /// [`Error::Parameter`] for depth with a recipe that is for colours.
    pub fn new(recipe: &Recipe, format: FrameFormat) -> Result<Self> {
        let camera = recipe.camera().for_encoding(format.encoding());
        let source = Source::of_frame(&format, &camera);
        let channels = recipe.channels_for(&camera.channels, ChannelKind::of(format.encoding().is_depth(), false))?;
        Planning { recipe, camera: &camera, channels, source, map: None, with_alpha: false }.plan(camera.crop)
    }

    /// Where the frame lies in the tensor.
    pub fn letterbox(&self) -> Letterbox {
        self.letterbox
    }

    /// The tensor's width and height.
    pub fn size(&self) -> [u32; 2] {
        [self.target().width as u32, self.target().height as u32]
    }

    /// An entry that is all padding.
    pub(crate) fn blank(recipe: &Recipe, own: Arc<ChannelRecipe>, [width, height]: [u32; 2]) -> Self {
        let (channels, order, decoding) = (Channels::ONE, ColorOrder::Gray, Decoding::Packed);
        let nothing = Source { width: 0, height: 0, pixel_bytes: 4, channels, order, decoding };
        let mut pass = input_passes::picking(nothing, [Vec::new(), Vec::new()], Filter::Copy, order);
        let elements = Elements::new(recipe, &own, order, false);
        pass.target = Target { width: width as usize, height: height as usize, columns: 0..0, rows: 0..0, elements };
        Self { letterbox: Letterbox::default(), passes: vec![pass], channels: own }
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

/// All that a plan depends on but the part of the frame, so that it serves all of a frame's boxes.
pub(crate) struct Planning<'a> {
    pub recipe: &'a Recipe,
    pub camera: &'a CameraSettings,
    pub channels: Arc<ChannelRecipe>,
    pub source: Source,
    pub map: Option<Arc<Map>>,
    pub with_alpha: bool,
}

impl Planning<'_> {
    /// The plan for this `crop`, in place of the camera's.
    pub fn plan(&self, crop: Option<[u32; 4]>) -> Result<Plan> {
        let &Self { recipe, camera, ref channels, source, ref map, .. } = self;
        let geometry @ Geometry { x, y, .. } =
            Geometry::new(recipe.options(), camera, [source.width, source.height], crop)?;
        if !recipe.fits_planes(channels.order.channels(), [x.extent, y.extent]) {
            return Err(Error::TensorTooLarge { entries: 1, width: x.extent, height: y.extent });
        }
        let has_decoding_pass = input_passes::needs_decoding_pass(&source, camera, map.is_some());
        let decoded = if has_decoding_pass { input_passes::decoded(source, camera) } else { source };
        let mut passes = resizing_passes(self, &geometry, decoded);
        if let Some(map) = map {
            let rectifying = input_passes::rectifying_pass(decoded, map, &mut passes[0]);
            passes.insert(0, rectifying);
        }
        if has_decoding_pass {
            let decoding = input_passes::decoding_pass(source, camera, &mut passes[0]);
            passes.insert(0, decoding);
        }
        Ok(Plan { letterbox: geometry.letterbox(), passes, channels: channels.clone() })
    }

    /// The plan that all boxes can share, if the recipe allows it. Each then needs only its [`window`](Self::window).
    pub fn shared_by_boxes(&self) -> Result<Option<Plan>> {
        let &Self { camera, ref channels, source, ref map, .. } = self;
        let is_linear = matches!(channels.interpolation, Interpolation::Linear | Interpolation::LinearFloat);
        if !is_linear || map.is_some() || input_passes::needs_decoding_pass(&source, camera, false) {
            return Ok(None);
        }
        // One pixel stands in for the boxes. Each has taps of its own, so this one needs only the first.
        let mut geometry = self.geometry([0, 0, 1, 1])?;
        (geometry.x.content, geometry.y.content) = (1, 1);
        let mut passes = resizing_passes(self, &geometry, source);
        if let Filter::Copy = passes[0].filter {
            passes[0].filter = Filter::Bilinear;
        }
        Ok(Some(Plan { letterbox: Letterbox::default(), passes, channels: channels.clone() }))
    }

    pub fn window(&self, shared: &Plan, crop: [u32; 4]) -> Result<Window> {
        Ok(Window::new(&self.geometry(crop)?, &shared.passes[0]))
    }

    fn geometry(&self, crop: [u32; 4]) -> Result<Geometry> {
        Geometry::new(self.recipe.options(), self.camera, [self.source.width, self.source.height], Some(crop))
    }
}

/// One pass, or one for each axis.
fn resizing_passes(planning: &Planning, geometry: &Geometry, source: Source) -> Vec<Pass> {
    let &Planning { recipe, ref channels, with_alpha, .. } = planning;
    let Geometry { x, y, transposed, .. } = *geometry;
    let method = Method::new(channels.interpolation, geometry, source.is_deep());
    let x_taps = method.taps(&x, TensorAxis::X);
    let y_taps = method.taps(&y, TensorAxis::Y);
    let (mut columns, mut rows) = if transposed { (y_taps, x_taps) } else { (x_taps, y_taps) };
    let filter = if let Some(filter) = method.float_filter() {
        filter
    } else if method.is_antialiased() && (x.is_resized() || y.is_resized()) {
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
        columns: x.shown(),
        rows: y.shown(),
        elements: Elements::new(recipe, channels, source.order, with_alpha),
    };
    let gray = Gray::between(source.order, channels.order);
    let mut pass = Pass { source, gray, columns, rows, filter, transposed, target };

    let first_axis = if transposed && method.depends_on_order() {
        // OpenCV starts along the tensor's rows, and a single pass along the source's.
        TensorAxis::X
    } else if method.is_antialiased() && x.is_resized() && y.is_resized() {
        method.first_axis(geometry)
    } else {
        return vec![pass];
    };
    vec![pass.split_off(first_axis), pass]
}
