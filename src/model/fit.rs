//! Makes a recipe fit an ONNX model, or says why it does not.

use super::{ImageInput, OnnxModel, Result, refuse, ultralytics};
use crate::frame::{ColorOrder, Encoding, FrameFormat};
use crate::params::Parameters;
use crate::plan::Plan;
use crate::recipe::{Recipe, RecipeOptions, ResizeMode};

/// Where the camera's size is unknown, the tensor must fit for all of these.
const USUAL_FRAMES: [[u32; 2]; 4] = [[1920, 1080], [640, 480], [1224, 1024], [720, 1280]];

impl ImageInput {
    /// These options, with the size, the batch, the layout and the type that this input has.
    pub(super) fn adapt(&self, options: RecipeOptions) -> Result<RecipeOptions> {
        let color_order = if self.channels == Some(1) { ColorOrder::Gray } else { options.color_order };
        let batch_size = self.batch.unwrap_or(0);
        let mut options = RecipeOptions { dtype: self.dtype, layout: self.layout, color_order, batch_size, ..options };
        if self.width.or(self.height).is_none() {
            return Ok(options);
        }
        let Some([old_width, old_height]) = options.fixed_size() else {
            return refuse(format!("its input is {self}, but this preset's size follows the frame's: choose another"));
        };
        (options.width, options.height) = (self.width.unwrap_or(old_width), self.height.unwrap_or(old_height));
        if options.resize_mode == ResizeMode::ShortestEdge {
            // The crop keeps the same share of the image.
            let growth = f64::from(options.width.max(options.height)) / f64::from(old_width.max(old_height));
            options.shortest_edge = (f64::from(options.shortest_edge) * growth).round() as u32;
        }
        Ok(options)
    }
}

impl OnnxModel {
    /// Whether the file says how its pixels are resized and normalised, so that [`misfits`](Self::misfits) checks that too.
    pub fn has_recipe(&self) -> bool {
        matches!(ultralytics::import(self), Ok(Some(_)))
    }

    /// What to change before the recipe's tensors fit this model.
    ///
    /// `entries` is how many each tensor has, unless that varies. `frame` is the camera's size, if it is known.
    pub fn misfits(&self, recipe: &Recipe, entries: Option<u32>, frame: Option<[u32; 2]>) -> Vec<String> {
        let (input, options) = (&self.input, recipe.options());
        let mut misfits = Vec::new();
        if options.dtype != input.dtype {
            misfits.push(format!("`dtype` is {}: set `dtype: {}`", options.dtype, input.dtype));
        }
        if options.layout != input.layout {
            misfits.push(format!("`layout` is {}: set `layout: {}`", options.layout, input.layout));
        }
        if let Some(channels) = input.channels.filter(|&count| count as usize != options.color_order.channels()) {
            let fix = if channels == 1 { "`color_order: gray`" } else { "it to rgb or bgr, as the model was trained" };
            misfits.push(format!("`color_order` is {}: set {fix}", options.color_order));
        }
        if let Some(batch) = input.batch.filter(|&batch| entries != Some(batch)) {
            let entries = entries.map_or("a varying number".into(), |count| count.to_string());
            misfits
                .push(format!("the model takes a batch of {batch}, and not of {entries}: set `batch_size: {batch}`"));
        }
        let frames = frame.as_ref().map_or(&USUAL_FRAMES[..], std::slice::from_ref);
        misfits.extend(frames.iter().find_map(|&size| self.size_misfit(recipe, size, frame.is_some())));
        if let Ok(Some(own)) = ultralytics::import(self) {
            misfits.extend(differences(recipe, &own.recipe));
        }
        misfits
    }

    fn size_misfit(&self, recipe: &Recipe, [frame_width, frame_height]: [u32; 2], is_known: bool) -> Option<String> {
        let planned = || -> crate::error::Result<_> {
            let format = FrameFormat::new(frame_width, frame_height, Encoding::named("mono8").expect("it is one"))?;
            let recipe = Recipe::new(RecipeOptions { input_encoding: None, ..recipe.options().clone() })?;
            Ok(Plan::new(&recipe, format)?.size())
        };
        let frames = format!("{frame_width}x{frame_height} frames");
        let hint = if is_known { "" } else { ". For another camera, give its --size" };
        let ([width, height], made) = match recipe.fixed_size().map_or_else(planned, Ok) {
            Ok(size) if recipe.fixed_size().is_some() => (size, "the tensor is".into()),
            Ok(size) => (size, format!("{frames} become")),
            Err(error) => return Some(format!("{frames} give no tensor: {error}{hint}")),
        };
        let wanted @ [wanted_width, wanted_height] =
            [self.input.width.unwrap_or(width), self.input.height.unwrap_or(height)];
        if wanted != [width, height] {
            let fix = size_fix(recipe.options(), wanted);
            let hint = if recipe.fixed_size().is_some() { "" } else { hint };
            return Some(format!(
                "{made} {width}x{height}, but the model takes {wanted_width}x{wanted_height}: {fix}{hint}"
            ));
        }
        let stride = self.stride().filter(|&stride| width % stride != 0 || height % stride != 0)?;
        Some(format!(
            "{made} {width}x{height}, but the model takes multiples of {stride}: set such a `width` and `height`"
        ))
    }
}

fn size_fix(options: &RecipeOptions, wanted @ [width, height]: [u32; 2]) -> String {
    let resized = RecipeOptions { width, height, ..options.clone() };
    let sides = format!("`width: {width}` and `height: {height}`");
    if resized.fixed_size() == Some(wanted) {
        format!("set {sides}")
    } else if (RecipeOptions { pad_multiple: 0, ..resized }).fixed_size() == Some(wanted) {
        format!("set `pad_multiple: 0`, with {sides}")
    } else if options.center_crop_size.is_some() {
        format!("set `center_crop_size: {wanted:?}`")
    } else {
        format!("use a `resize_mode` of fixed size with {sides}, and no padding beyond them")
    }
}

/// Where `recipe` makes other pixels than the model's own does. The shape and the type are checked apart from this.
fn differences(recipe: &Recipe, own: &Recipe) -> Vec<String> {
    let (ours, theirs) = (recipe.options(), own.options());
    let mut names = vec!["resize_mode", "interpolation", "size_multiple", "center_crop_size"];
    match theirs.resize_mode {
        ResizeMode::Letterbox => names.extend(["placement", "size_rounding", "pad_value"]),
        ResizeMode::ShortestEdge => names.extend(["shortest_edge", "longest_edge", "center_crop", "crop_rounding"]),
        _ => {}
    }
    if ours.color_order.channels() == theirs.color_order.channels() {
        names.push("color_order");
    }
    let (found, wanted) = (recipe.normalization, own.normalization);
    let numbers = [
        ("divide_by", found.divide_by != wanted.divide_by),
        ("mean", found.mean != wanted.mean),
        ("std", found.std != wanted.std),
    ];
    names.extend(numbers.into_iter().filter_map(|(name, differs)| differs.then_some(name)));
    let difference = |name| {
        let (found, wanted) = ours.get(name).zip(theirs.get(name)).filter(|(found, wanted)| found != wanted)?;
        Some(format!("`{name}` is {found}, unlike Ultralytics': set `{name}: {wanted}`").replace('"', ""))
    };
    names.into_iter().filter_map(difference).collect()
}
