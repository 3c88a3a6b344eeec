//! What a parameter file holds. Every way in reads the same files.

mod groups;
mod library;
mod options;

pub use self::groups::CameraGroups;
pub use self::library::LibrarySettings;
pub use self::options::*;
use crate::base::limits;
use crate::engine::{Backend, EngineOptions, ImageOptions};
use crate::frame::Encoding;
use crate::params::{ParameterError, Parameters, parameter_groups};
use crate::recipe::{
    CalibrationFiles, CameraSettings, ChannelKind, ChannelSettings, Interpolation, Recipe, RecipeOptions,
};

parameter_groups! {
    /// The parameters of the `image_to_tensor` node.
    pub struct Settings {
        /// What the model wants.
        recipe: RecipeOptions,
        /// Where the work is done.
        engine: EngineOptions,
        /// Which cameras are read.
        cameras: CameraOptions,
        /// How they are received.
        input: InputOptions,
        /// What single cameras have in place of the above.
        groups: CameraGroups,
    }
    resolve = Settings::resolve_for_depth;
    validate = Settings::check;
}

impl Settings {
    /// The number of cameras.
    pub fn camera_count(&self) -> usize {
        self.cameras.image_topics.len().max(1)
    }

    /// The entries that each round of the cameras gives, unless tiles or regions make that vary. `recipe` is their own.
    pub fn fixed_entries(&self, recipe: &Recipe) -> Option<usize> {
        let entries = if recipe.is_stacked() { 1 } else { self.camera_count() };
        if recipe.has_tiles() || self.cameras.use_regions { None } else { Some(entries) }
    }

    /// These settings as one camera has them, with its group in place of the shared values.
    pub fn of_camera(&self, index: usize) -> Self {
        let mut own = Self { groups: CameraGroups::default(), ..self.clone() };
        for (_, member, value) in self.groups.iter().filter(|&(camera, ..)| camera == index) {
            own.store(member, value);
        }
        own
    }

    /// The recipe, with each camera's own settings if there are any.
    ///
    /// # Errors
    /// As [`Recipe::new`], and if a group is for no camera or there are too many cameras.
    pub fn to_recipe(&self) -> Result<Recipe, ParameterError> {
        self.to_recipe_with(&mut CalibrationFiles::default())
    }

    /// The calibrations in `files` stand in for their files. Any others are read, and added to it.
    fn to_recipe_with(&self, files: &mut CalibrationFiles) -> Result<Recipe, ParameterError> {
        let count = self.camera_count();
        if count > limits::BATCH {
            let problem = format!("has {count} topics, past the limit of {} for a batch", limits::BATCH);
            return Err(ParameterError::new("image_topics", problem));
        }
        let recipe = Recipe::with_files(self.recipe.clone(), files)?;
        if let Some((camera, member, _)) = self.groups.iter().find(|&(camera, ..)| camera >= count) {
            let problem = format!("is for no camera: the last of `image_topics` is camera{}", count - 1);
            return Err(ParameterError::new(&format!("camera{camera}.{member}"), problem));
        }
        let cameras = (0..count).map(|index| self.camera_settings(index, files)).collect::<Result<Vec<_>, _>>()?;
        let are_alike = cameras.iter().all(|camera| camera == recipe.camera_at(0));
        // A stack must know how many cameras it has.
        let recipe =
            if are_alike && (count == 1 || !recipe.is_stacked()) { recipe } else { recipe.with_cameras(cameras) };
        self.check_channels(&recipe)?;
        Ok(recipe)
    }

    fn camera_settings(&self, index: usize, files: &mut CalibrationFiles) -> Result<CameraSettings, ParameterError> {
        let own = self.of_camera(index);
        let mut camera = CameraSettings::with_files(&own.recipe, files).map_err(|error| in_group(index, error))?;
        camera.channels = ChannelSettings::among(&own.recipe, |name| self.groups.sets(index, name));
        if own.is_depth(index) {
            camera.input_encoding = camera.input_encoding.or(Encoding::named("depth16"));
        }
        Ok(camera)
    }

    /// Whether these settings, which are those of this camera, say that it is depth. For a `compressedDepth` topic,
    /// `depth16` then stands for either of its forms.
    fn is_depth(&self, index: usize) -> bool {
        let is_named = self.cameras.image_topics.get(index).is_some_and(|topic| topic.ends_with("/compressedDepth"));
        let is_compressed_depth = is_named || self.cameras.image_transport == Transport::CompressedDepth;
        self.recipe.input_encoding.map_or(is_compressed_depth, Encoding::is_depth)
    }

    /// Each camera's channels must be valid, and unless they are stacked, like the first one's.
    fn check_channels(&self, recipe: &Recipe) -> Result<(), ParameterError> {
        let mut first = None;
        for (index, channels) in recipe.stated_channels().enumerate() {
            let channels = channels.map_err(|error| self.locate_in_group(index, error))?;
            let first = first.get_or_insert_with(|| channels.clone());
            if !recipe.is_stacked() && !channels.is_described_like(first) {
                let problem = format!(
                    "is batch, whose entries are alike, but camera{index} gives {channels}, and camera0 {first}: set \
                     `stack: channels`, or use a node for each"
                );
                return Err(ParameterError::new("stack", problem));
            }
        }
        Ok(())
    }

    fn locate_in_group(&self, camera: usize, error: ParameterError) -> ParameterError {
        if self.groups.sets(camera, &error.name) { in_group(camera, error) } else { error }
    }

    /// Refuses a colour camera's `mean` or `std` that is for pixels on 0..1, where nobody has set its `divide_by`.
    fn check_scale(&self, recipe: &Recipe, is_given: &dyn Fn(&str) -> bool) -> Result<(), ParameterError> {
        for (index, channels) in recipe.stated_channels().enumerate() {
            let channels = channels?;
            if channels.kind == ChannelKind::Color && channels.own.divide_by.is_none() && !is_given("divide_by") {
                channels
                    .values
                    .normalization
                    .check_default_scale()
                    .map_err(|error| self.locate_in_group(index, error))?;
            }
        }
        Ok(())
    }

    /// Says outright what depth cameras get, so that these settings mean the same when they are saved and read again.
    fn resolve_for_depth(&mut self, is_users: &dyn Fn(&str) -> bool) {
        if !(0..self.camera_count()).all(|index| self.of_camera(index).is_depth(index)) {
            return;
        }
        self.recipe.input_encoding = self.recipe.input_encoding.or(Encoding::named("depth16"));
        self.recipe.interpolation = match self.recipe.interpolation {
            _ if !is_users("interpolation") => Interpolation::Nearest,
            // The two are the same for depth, and a recipe cannot tell `linear` from the default.
            Interpolation::Linear => Interpolation::LinearFloat,
            chosen => chosen,
        };
    }

    fn check(&self, is_given: &dyn Fn(&str) -> bool) -> Result<(), ParameterError> {
        let refuse = |name, problem: &str| Err(ParameterError::new(name, problem));
        let CameraOptions { image_topics, use_regions, shared_memory, .. } = &self.cameras;
        let recipe = self.to_recipe()?;
        self.check_scale(&recipe, is_given)?;
        if recipe.is_stacked() && self.cameras.on_missing == OnMissing::Pad {
            return refuse(
                "on_missing",
                "is pad, but a stack's letterbox could not say that a camera is missing: set drop",
            );
        }
        if image_topics.iter().any(String::is_empty) {
            return refuse("image_topics", "has an empty name: remove it");
        }
        let is_split = self.recipe.batch_size > 0 || *use_regions;
        if !is_split
            && recipe
                .fixed_size()
                .is_some_and(|size| !recipe.fits(self.fixed_entries(&recipe).unwrap_or(image_topics.len()), size))
        {
            let limit = limits::TENSOR_BYTES >> 30;
            return refuse(
                "image_topics",
                &format!("makes a batch past the limit of {limit} GiB: lower `width` and `height`"),
            );
        }
        if *use_regions && recipe.fixed_size().is_none() {
            return refuse(
                "use_regions",
                "needs entries of one size: use a `resize_mode` of fixed size, without `pad_multiple`",
            );
        }
        if *use_regions && recipe.has_tiles() {
            return refuse("use_regions", "takes the place of tiles: empty `tile_size`, or use a second node");
        }
        if *shared_memory == SharedMemory::Device && self.engine.backend == Backend::Cpu {
            return refuse("shared_memory", "is device, which needs `backend: cuda`");
        }
        Ok(())
    }
}

fn in_group(camera: usize, error: ParameterError) -> ParameterError {
    ParameterError::new(&format!("camera{camera}.{}", error.name), error.problem)
}

parameter_groups! {
    /// The parameters of the `tensor_to_image` node.
    pub struct TensorToImageSettings {
        /// What image to make.
        image: ImageOptions,
        /// Where the work is done.
        engine: EngineOptions,
        /// How tensors are received.
        input: InputOptions,
    }
}
