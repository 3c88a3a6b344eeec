//! All geometry and rounding, decided once on the host. Back ends only execute plans.

mod develop;
mod geometry;
mod map;
mod method;
mod pass;
pub(crate) mod regions;
mod size;
mod source;
mod taps;
mod target;

#[cfg(feature = "cuda")]
use std::ops::Range;
use std::sync::Arc;

use develop::Development;
use geometry::Geometry;
pub use geometry::Letterbox;
pub(crate) use map::{Map, REMAP_BITS, Remapping, Square};
use method::Method;
pub(crate) use method::{BILINEAR_ONE, CONVOLVE_BITS};
pub(crate) use pass::{Filter, GRAY_BITS, Gray, Pass};
pub(crate) use source::{Decoding, Number, Samples, Source, YUV_BITS, YuvCoefficients};
use taps::Weights;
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
        let development = Development { frame: source, camera, map };
        let mut passes = resizing(recipe, &geometry, Source { order: development.order(), ..source }, with_alpha);
        development.precede(&mut passes);
        Ok(Self { letterbox: geometry.letterbox(), passes })
    }

    /// An entry that is all padding.
    pub(crate) fn blank(recipe: &Recipe, [width, height]: [u32; 2]) -> Self {
        let whole = Target::filled(width as usize, height as usize, elements(recipe, ColorOrder::Gray, false));
        let pass = Pass {
            source: Source::between_passes([0, 0], ColorOrder::Gray, false),
            gray: None,
            columns: Taps::identity(0..0, Weights::Integer),
            rows: Taps::identity(0..0, Weights::Integer),
            filter: Filter::Copy,
            transposed: false,
            target: Target { columns: 0..0, rows: 0..0, ..whole },
        };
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

    /// Rows that are all padding are written once for each buffer, not for each frame.
    #[cfg(feature = "cuda")]
    pub(crate) fn rows_to_write(&self, is_padded: bool) -> Range<usize> {
        if is_padded { self.target().rows.clone() } else { 0..self.target().height }
    }

    /// The pass that reads the frame.
    #[cfg(feature = "cuda")]
    pub(crate) fn reading_pass(&self) -> &Pass {
        &self.passes[0]
    }
}

/// One pass, or one for each axis.
fn resizing(recipe: &Recipe, geometry: &Geometry, source: Source, with_alpha: bool) -> Vec<Pass> {
    let (options, Geometry { x, y, transposed, .. }) = (recipe.options(), *geometry);
    let method = Method::new(options.interpolation, geometry, source.is_deep());
    let [column_axis, row_axis] = geometry.source_axes();
    let mut pass = Pass {
        source,
        gray: Gray::between(source.order, options.color_order),
        columns: Taps::new(&column_axis, method, !transposed),
        rows: Taps::new(&row_axis, method, transposed),
        filter: Filter::Copy,
        transposed,
        target: Target {
            width: x.extent as usize,
            height: y.extent as usize,
            columns: x.pad as usize..(x.pad + x.content) as usize,
            rows: y.pad as usize..(y.pad + y.content) as usize,
            elements: elements(recipe, source.order, with_alpha),
        },
    };
    let is_resized = [column_axis, row_axis].map(|axis| axis.resized != axis.length);
    if let Some(filter) = method.float_filter() {
        pass.filter = filter;
    } else if method.is_pillow() && is_resized != [false; 2] {
        pass.filter = Filter::Convolve;
    } else if pass.columns.per_output > 1 || pass.rows.per_output > 1 {
        (pass.filter, pass.columns, pass.rows) = (Filter::Bilinear, pass.columns.into_pairs(), pass.rows.into_pairs());
    }
    // OpenCV starts along the tensor's rows, and a single pass along the source's.
    if transposed && method.depends_on_order() {
        return vec![pass.split_off_first(false), pass];
    }
    if !method.is_pillow() || is_resized != [true; 2] {
        return vec![pass];
    }
    // Pillow 13 starts with the vertical pass when that removes far more than the other would.
    let [removed_columns, removed_rows] = [x, y].map(|axis| i64::from(axis.length) - i64::from(axis.resized));
    let vertical_first = removed_rows > 0 && removed_rows > 2 * removed_columns;
    vec![pass.split_off_first(vertical_first == transposed), pass]
}

fn elements(recipe: &Recipe, lanes: ColorOrder, with_alpha: bool) -> Elements {
    let options = recipe.options();
    let channels = options.color_order.channels() + usize::from(with_alpha);
    Elements::new(
        channels,
        options.layout,
        [lanes, options.color_order],
        recipe.normalization,
        options.pad_value.0.map(|level| level as f32),
    )
}
