//! Makes a recipe fit an ONNX model, or says why it does not.

use super::{ImageInput, ImportError, Imported, OnnxModel, Result, refuse};
use crate::base::hint::Hint;
use crate::frame::{ColorOrder, Encoding, FrameFormat};
use crate::params::{Parameters, Scope, shortened};
use crate::plan::Plan;
use crate::recipe::{Recipe, RecipeOptions, ResizeMode, Stack};

/// Where the camera's size is unknown, the tensor must fit for all of these.
const USUAL_FRAMES: [[u32; 2]; 4] = [[1920, 1080], [640, 480], [1224, 1024], [720, 1280]];

impl ImageInput {
    /// These options, with the size, the layout and the type that this input has.
    pub(super) fn adapt(&self, options: RecipeOptions) -> Result<RecipeOptions> {
        let color_order = if self.channels == Some(1) { ColorOrder::Gray } else { options.color_order };
        let options = RecipeOptions { dtype: self.dtype, layout: self.layout, color_order, ..options };
        let takes = |size: [u32; 2]| self.size_for(size) == size;
        let is_dynamic = self.width.is_none() && self.height.is_none();
        let is_padded_to_fit = options.pad_to_size.is_some_and(takes)
            && USUAL_FRAMES.iter().any(|&frame| tensor_size(&options, frame).is_ok_and(takes));
        if is_dynamic || is_padded_to_fit {
            return Ok(options);
        }
        if let Some(size) = options.fixed_size() {
            let resized = resized_to(self.size_for(size), &options);
            if resized.fixed_size().is_some_and(takes) {
                return Ok(resized);
            }
        }
        refuse(format!(
            "its input is {self}, but these settings round the size or let it follow the frame's. Set `pad_to_size` to \
             the model's size if the resized picture is no larger, or `resize_mode` to stretch with no \
             `size_multiple`, as the model was exported"
        ))
    }

    /// This size, with the sides that the input fixes.
    fn size_for(&self, [width, height]: [u32; 2]) -> [u32; 2] {
        [self.width.unwrap_or(width), self.height.unwrap_or(height)]
    }
}

/// These options, for tensors of another size. A central crop keeps its share of the image.
fn resized_to(size @ [width, height]: [u32; 2], options: &RecipeOptions) -> RecipeOptions {
    let mut resized = options.clone();
    let Some([old_width, old_height]) = options.central_crop() else {
        return RecipeOptions { width, height, ..resized };
    };
    let scaled = |side: u32, to: u32, from: u32| (f64::from(side) * f64::from(to) / f64::from(from)).round() as u32;
    resized.center_crop_size = options.center_crop_size.and(Some(size));
    if options.resize_mode == ResizeMode::ShortestEdge {
        resized.shortest_edge = scaled(options.shortest_edge, width.max(height), old_width.max(old_height));
        if options.center_crop {
            [resized.width, resized.height] = size;
        }
    } else {
        resized.width = scaled(options.width, width, old_width);
        resized.height = scaled(options.height, height, old_height);
    }
    resized
}

fn tensor_size(options: &RecipeOptions, [width, height]: [u32; 2]) -> crate::error::Result<[u32; 2]> {
    let recipe = Recipe::new(options.clone())?;
    if let Some(size) = recipe.fixed_size() {
        return Ok(size);
    }
    let format = FrameFormat::new(width, height, Encoding::named("mono8").expect("it is an encoding"))?;
    Ok(Plan::new(&recipe, format)?.size())
}

/// What turns `from` into `to`, as a file would set it.
fn changes(from: &RecipeOptions, to: &RecipeOptions) -> String {
    let changed = to.changes_from(from).into_iter();
    Vec::from_iter(changed.map(|(name, value)| format!("`{name}: {value}`"))).join(", ").replace('"', "")
}

/// `options`, with the parameters of these names taken from `source`.
fn with_values_of(source: &RecipeOptions, names: &[&str], options: &RecipeOptions) -> RecipeOptions {
    let mut options = options.clone();
    for (name, value) in source.named_values().iter().filter(|(name, _)| names.contains(&name.as_str())) {
        options.store(name, value);
    }
    options
}

impl OnnxModel {
    pub(super) fn import(&self, base: Option<&RecipeOptions>) -> Result<Imported> {
        let input = &self.input;
        let mut imported = match (self.own_recipe(), base) {
            (Ok(Some(own)), None) => own,
            (Ok(Some(own)), Some(base)) => {
                let of_cameras = base.descriptors().into_iter().filter(|it| it.scope == Scope::Camera);
                let names: Vec<_> = of_cameras.map(|it| it.name).chain(["stack", "batch_size"]).collect();
                let options = with_values_of(base, &names, own.recipe.options());
                let warning = "the model has its own recipe, so only the cameras' settings are taken from those given";
                Imported { warnings: vec![warning.into()], ..Imported::new(options, own.origin)? }
            }
            (_, Some(base)) => {
                let origin = format!("The given settings, for a model whose input is {input}.");
                let imported = Imported::new(input.adapt(base.clone())?, origin)?;
                Imported { warnings: Vec::from_iter(narrowed_crop(base, imported.recipe.options())), ..imported }
            }
            (Err(error), None) => {
                return refuse(format!("{error}. A preset and settings can take the place of its recipe"));
            }
            (Ok(None), None) => {
                let problem = format!(
                    "its input is {input}, but it does not say how the pixels are resized and normalised. Name the \
                     preset that it was trained with, or import the folder that it was exported from"
                );
                return Err(ImportError { problem, hint: Some(Hint::NameThePreset) });
            }
        };
        if self.needs_stack() {
            let options = RecipeOptions { stack: Stack::Channels, ..imported.recipe.options().clone() };
            imported.recipe = Imported::new(options, String::new())?.recipe;
            imported.warnings.push(
                "the model takes several cameras' channels: list the cameras in their order in `image_topics`, give a \
                 depth camera's group `input_encoding: depth16` and its own normalisation, and run `doctor --model`"
                    .into(),
            );
        } else if self.image_inputs.len() > 1 {
            let names = shortened(&format!("{:?}", self.image_inputs));
            imported.warnings.push(format!(
                "the model takes the images {names}: list their cameras in that order in `image_topics`, and give each \
                 input its entry of the tensor"
            ));
        }
        if !self.other_inputs.is_empty() {
            let names = shortened(&format!("{:?}", self.other_inputs));
            imported.warnings.push(format!("the model also takes {names}, which the detector must supply"));
        }
        Ok(imported)
    }

    /// Why [`misfits`](Self::misfits) cannot check the resizing, the colour order and the normalisation, if it cannot.
    pub fn why_steps_are_unknown(&self) -> Option<String> {
        match self.own_recipe() {
            Ok(Some(_)) => None,
            Ok(None) => Some("the file does not say what they are".into()),
            Err(error) => Some(error.to_string()),
        }
    }

    /// What to change before the recipe's tensors fit this model. `frame` is the camera's size, if it is known.
    pub fn misfits(&self, recipe: &Recipe, frame: Option<[u32; 2]>) -> Vec<String> {
        let input = &self.input;
        let options = recipe.options();
        let mut misfits = Vec::new();
        if options.dtype != input.dtype {
            misfits.push(format!("`dtype` is {}: set `dtype: {}`", options.dtype, input.dtype));
        }
        if options.layout != input.layout {
            misfits.push(format!("`layout` is {}: set `layout: {}`", options.layout, input.layout));
        }
        misfits.extend(self.channel_misfit(recipe));
        // The size is judged with the model's own steps in place, so that the two pieces of advice agree.
        let mended = self.with_own_steps(recipe);
        let own_steps = changes(options, &mended);
        if !own_steps.is_empty() {
            misfits.push(format!("the pixels are not those that Ultralytics makes: set {own_steps}"));
        }
        misfits.extend(self.size_misfit(&mended, frame));
        misfits
    }

    /// The recipe, with the resizing and the normalisation that the model has, if it says what they are.
    fn with_own_steps(&self, recipe: &Recipe) -> RecipeOptions {
        let options = recipe.options();
        let Ok(Some(Imported { recipe: own_recipe, .. })) = self.own_recipe() else { return options.clone() };
        let own = own_recipe.options();
        let mut names = vec!["resize_mode", "interpolation", "size_multiple", "center_crop_size", "pad_to_size"];
        match own.resize_mode {
            ResizeMode::Letterbox => names.extend(["placement", "size_rounding", "pad_value", "allow_upscale"]),
            ResizeMode::ShortestEdge => {
                names.extend(["width", "height", "shortest_edge", "longest_edge", "center_crop", "crop_rounding"]);
            }
            _ => {}
        }
        let conditional = [
            ("pad_to_multiple", options.resize_mode != own.resize_mode || self.input.width.is_some()),
            ("color_order", options.color_order.channels() == own.color_order.channels()),
            (
                "divide_by",
                recipe.channels.values.normalization.divide_by != own_recipe.channels.values.normalization.divide_by,
            ),
            ("mean", recipe.channels.values.normalization.mean != own_recipe.channels.values.normalization.mean),
            ("std", recipe.channels.values.normalization.std != own_recipe.channels.values.normalization.std),
        ];
        names.extend(conditional.into_iter().filter(|(_, is_taken)| *is_taken).map(|(name, _)| name));
        with_values_of(own, &names, options)
    }

    /// The nearest size that the model takes.
    fn size_for(&self, size: [u32; 2]) -> [u32; 2] {
        self.input.size_for(size.map(|side| side.next_multiple_of(self.stride().unwrap_or(1))))
    }

    fn size_misfit(&self, options: &RecipeOptions, frame: Option<[u32; 2]>) -> Option<String> {
        let frames = frame.as_ref().map_or(&USUAL_FRAMES[..], std::slice::from_ref);
        let first_misfit = |options: &RecipeOptions| {
            let mut sizes = frames.iter().map(|&frame| (frame, tensor_size(options, frame)));
            sizes.find(|(_, size)| !size.as_ref().is_ok_and(|&size| self.size_for(size) == size))
        };
        let ([frame_width, frame_height], size) = first_misfit(options)?;
        let is_fixed = options.fixed_size().is_some();
        let hint = if frame.is_some() || is_fixed { "" } else { ". For another camera, give its --size" };
        let size @ [width, height] = match size {
            Ok(size) => size,
            Err(error) => return Some(format!("{frame_width}x{frame_height} frames give no tensor: {error}{hint}")),
        };
        let made =
            if is_fixed { "the tensor is".into() } else { format!("{frame_width}x{frame_height} frames become") };
        let wanted @ [wanted_width, wanted_height] = self.size_for(size);
        let taken = match self.stride() {
            Some(stride) if self.input.width.is_none() => format!("multiples of {stride}"),
            _ => format!("{wanted_width}x{wanted_height}"),
        };
        let fix = remedies(options, wanted).into_iter().find(|remedy| first_misfit(remedy).is_none());
        let fix = fix.map_or("export it at another size".into(), |fix| format!("set {}", changes(options, &fix)));
        Some(format!("{made} {width}x{height}, but the model takes {taken}: {fix}{hint}"))
    }
}

/// The warning for a square central crop that has had to become oblong, and so keeps less of the image.
fn narrowed_crop(given: &RecipeOptions, adapted: &RecipeOptions) -> Option<String> {
    let [given_width, given_height] = given.central_crop()?;
    let [width, height] = adapted.central_crop()?;
    let is_narrowed = adapted.resize_mode == ResizeMode::ShortestEdge && given_width == given_height && width != height;
    is_narrowed.then(|| {
        format!(
            "the model's input is not square, so it sees only the central {width}x{height} of a picture whose shorter \
             side is {}. To show it the whole frame, set `resize_mode: stretch` with no central crop",
            adapted.shortest_edge
        )
    })
}

/// Options that may give tensors of this size. Those that change the picture least come first.
fn remedies(options: &RecipeOptions, size @ [width, height]: [u32; 2]) -> Vec<RecipeOptions> {
    let resized = resized_to(size, options);
    let unrounded =
        RecipeOptions { pad_multiple: 0, size_multiple: 0, pad_to_size: None, pad_to_multiple: 0, ..resized.clone() };
    let padded = RecipeOptions { pad_to_size: Some(size), ..options.clone() };
    let stretched =
        RecipeOptions { resize_mode: ResizeMode::Stretch, width, height, center_crop_size: None, ..unrounded.clone() };
    let has_size = matches!(options.resize_mode, ResizeMode::Letterbox | ResizeMode::Stretch);
    if has_size || options.central_crop().is_some() { vec![resized, unrounded] } else { vec![padded, stretched] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_central_crop_that_becomes_oblong_gives_a_warning() {
        let warning = |preset: &str, size: [u32; 2]| {
            let given = Recipe::preset(preset).unwrap().options().clone();
            narrowed_crop(&given, &resized_to(size, &given))
        };
        assert!(warning("torchvision", [640, 384]).unwrap().contains("640x384 of a picture whose shorter side is 731"));
        assert_eq!([warning("torchvision", [384, 384]), warning("yolox", [640, 384])], [None, None]);
    }
}
