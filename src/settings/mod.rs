//! What a parameter file holds. Every way in reads the same files.

mod groups;
mod library;
mod options;

pub use self::groups::CameraGroups;
pub use self::library::LibrarySettings;
pub use self::options::*;
use crate::base::limits;
use crate::engine::{Backend, EngineOptions, ImageOptions};
use crate::params::{ParameterError, Parameters, parameter_groups};
use crate::recipe::{CalibrationFiles, CameraSettings, Recipe, RecipeOptions};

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
    validate = Settings::check;
}

impl Settings {
    /// The number of cameras.
    pub fn camera_count(&self) -> usize {
        self.cameras.image_topics.len().max(1)
    }

    /// The entries that each round of the cameras gives, unless tiles or regions make that vary. `recipe` is their own.
    pub fn fixed_entries(&self, recipe: &Recipe) -> Option<usize> {
        if recipe.has_tiles() || self.cameras.use_regions { None } else { Some(self.camera_count()) }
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
        let mut cameras = Vec::new();
        for index in 0..count {
            let in_group = |it: ParameterError| ParameterError::new(&format!("camera{index}.{}", it.name), it.problem);
            cameras.push(CameraSettings::with_files(&self.of_camera(index).recipe, files).map_err(in_group)?);
        }
        let are_alike = cameras.iter().all(|camera| camera == recipe.camera_at(0));
        Ok(if are_alike { recipe } else { recipe.with_cameras(cameras) })
    }

    fn check(&self, is_given: &dyn Fn(&str) -> bool) -> Result<(), ParameterError> {
        let refuse = |name, problem: &str| Err(ParameterError::new(name, problem));
        let CameraOptions { image_topics, use_regions, shared_memory, .. } = &self.cameras;
        let recipe = self.to_recipe()?;
        if !is_given("divide_by") {
            recipe.values.normalization.check_default_scale()?;
        }
        if image_topics.iter().any(String::is_empty) {
            return refuse("image_topics", "has an empty name: remove it");
        }
        let is_split = self.recipe.batch_size > 0 || *use_regions;
        if !is_split && recipe.fixed_size().is_some_and(|size| !recipe.fits(image_topics.len(), size)) {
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
