//! Every parameter of the `image_to_tensor` and `tensor_to_image` nodes. The offline tool reads the same files.

use super::Room;
pub use super::groups::CameraGroups;
use crate::base::limits;
use crate::engine::{Backend, EngineOptions, ImageOptions};
use crate::params::{ParameterError, Parameters, choice, parameter_groups, parameters};
use crate::recipe::{CalibrationFiles, CameraSettings, Recipe, RecipeOptions};

choice! {
    /// Which message a camera is read from.
    Transport {
        /// The topic itself, whether it carries `sensor_msgs/Image` or `CompressedImage`.
        Raw = "raw",
        /// `sensor_msgs/CompressedImage` on its `compressed` sub-topic.
        Compressed = "compressed",
    }
}

choice! {
    /// The reliability that a subscription asks for.
    Reliability {
        /// Reliable, unless a publisher is best effort.
        Auto = "auto",
        /// Hears only reliable publishers.
        Reliable = "reliable",
        /// Hears every publisher, and may lose large messages.
        BestEffort = "best_effort",
    }
}

choice! {
    /// What a batch does when a camera has stalled, or its frame is malformed.
    OnMissing {
        /// Nothing is published.
        Drop = "drop",
        /// The camera's entry is all padding, and its letterbox is empty.
        Pad = "pad",
    }
}

choice! {
    /// What shows that frames were taken at the same time.
    MatchBy {
        /// Their stamps, unless those are absent or too coarse.
        Stamp = "stamp",
        /// When they arrive, for cameras whose clocks differ.
        Arrival = "arrival",
    }
}

choice! {
    /// Where a shared tensor lives.
    SharedMemory {
        /// Where the back end works.
        Auto = "auto",
        /// In GPU memory.
        Device = "device",
        /// In host memory.
        Host = "host",
    }
}

parameters! {
    /// How either node receives its input.
    pub struct InputOptions {
        /// The subscription's reliability. `auto` is reliable unless a publisher is best effort.
        fixed input_reliability: Reliability = Reliability::Auto;
        /// Messages kept waiting before the oldest is dropped. 1 serves the newest; raise it for lossless replay.
        fixed queue_size: u32 = 1, 1..=10_000;
        /// MiB that each queue may hold, whatever `queue_size` is. One message always fits.
        fixed queue_memory: u32 = 256, 1..=1_000_000;
        /// Whether the age of frames is measured against `/clock`. Nothing waits for that clock.
        fixed use_sim_time: bool = false;
    }
}

impl CameraOptions {
    /// The batches that one frame of each camera gives.
    pub(crate) fn batches_at_once(&self, cameras: usize) -> usize {
        if self.use_regions { cameras } else { 1 }
    }
}

impl InputOptions {
    /// For the batches that wait to be converted.
    pub(crate) fn room(&self) -> Room {
        Room { items: self.queue_size as usize, bytes: (self.queue_memory as usize) << 20 }
    }
}

parameters! {
    /// Which cameras are read, and when.
    pub struct CameraOptions {
        /// The cameras of a batch, in order. Empty for the one topic `image`.
        fixed image_topics: Vec<String> = Vec::new();
        /// Whether to read each topic itself, raw or compressed as its type says, or its `compressed` sub-topic.
        fixed image_transport: Transport = Transport::Raw;
        /// Whether to make an entry of each box on the topic `regions`, out of the frame with that stamp.
        fixed use_regions: bool = false;
        /// Seconds by which the stamps in a batch may differ. Within that, the nearest frames are matched.
        live sync_tolerance: f64 = 0.1, 0..=1_000_000_000_000_i64;
        /// Whether frames are matched by their stamps, or by when they arrive, for cameras whose clocks differ.
        live match_by: MatchBy = MatchBy::Stamp;
        /// Seconds that a frame waits for the other cameras or for its own `camera_info`, at most.
        live camera_timeout: f64 = 0.5, 0.001..=3600.0;
        /// Whether a batch with a stalled camera is dropped, or published with that entry all padding.
        live on_missing: OnMissing = OnMissing::Drop;
        /// The most tensors a second, on a steady clock. 0 for no limit.
        live max_rate: f64 = 0.0, 0..=10_000;
        /// Whether to unsubscribe from the cameras while no output has a subscriber.
        live lazy: bool = false;
        /// Where the tensors on `tensor/shared` live. `auto` is where the back end works.
        fixed shared_memory: SharedMemory = SharedMemory::Auto;
    }
}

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
    pub(crate) fn fixed_entries(&self, recipe: &Recipe) -> Option<usize> {
        let is_tiled = (0..self.camera_count()).any(|camera| recipe.camera_at(camera).tile_size.is_some());
        (!is_tiled && !self.cameras.use_regions).then_some(self.camera_count())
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
    pub fn to_recipe(&self) -> Result<Recipe, ParameterError> {
        self.to_recipe_with(&mut CalibrationFiles::default())
    }

    /// The same, with the calibrations in `files` in place of their files. Any others are read, and added to it.
    pub fn to_recipe_with(&self, files: &mut CalibrationFiles) -> Result<Recipe, ParameterError> {
        let recipe = Recipe::with_files(self.recipe.clone(), files)?;
        let count = self.camera_count();
        if let Some((camera, member, _)) = self.groups.iter().find(|&(camera, ..)| camera >= count) {
            let problem = format!("is for no camera: the last of `image_topics` is camera{}", count - 1);
            return Err(ParameterError::new(&format!("camera{camera}.{member}"), problem));
        }
        let mut cameras = Vec::new();
        for index in 0..count {
            let named = |it: ParameterError| ParameterError::new(&format!("camera{index}.{}", it.name), it.problem);
            cameras.push(CameraSettings::with_files(&self.of_camera(index).recipe, files).map_err(named)?);
        }
        let are_alike = cameras.iter().all(|camera| camera == recipe.camera_at(0));
        Ok(if are_alike { recipe } else { recipe.with_cameras(cameras) })
    }

    fn check(&self, is_given: &dyn Fn(&str) -> bool) -> Result<(), ParameterError> {
        let topics = &self.cameras.image_topics;
        if topics.len() > limits::BATCH {
            let problem = format!("has {} topics, past the limit of {} for a batch", topics.len(), limits::BATCH);
            return Err(ParameterError::new("image_topics", problem));
        }
        let recipe = self.to_recipe()?;
        if !is_given("divide_by") {
            recipe.normalization.check_default_scale()?;
        }
        let is_tiled = (0..self.camera_count()).any(|camera| recipe.camera_at(camera).tile_size.is_some());
        let is_split = self.recipe.batch_size > 0 || self.cameras.use_regions;
        let (name, problem) = if topics.iter().any(String::is_empty) {
            ("image_topics", "has an empty name: remove it".into())
        } else if !is_split && recipe.fixed_size().is_some_and(|size| !recipe.fits(topics.len(), size)) {
            let limit = limits::TENSOR_BYTES >> 30;
            ("image_topics", format!("makes a batch past the limit of {limit} GiB: lower `width` and `height`"))
        } else if self.cameras.use_regions && recipe.fixed_size().is_none() {
            (
                "use_regions",
                "needs entries of one size: use a `resize_mode` of fixed size, without `pad_multiple`".into(),
            )
        } else if self.cameras.use_regions && is_tiled {
            ("use_regions", "takes the place of tiles: empty `tile_size`, or use a second node".into())
        } else if self.cameras.shared_memory == SharedMemory::Device && self.engine.backend == Backend::Cpu {
            ("shared_memory", "is device, which needs `backend: cuda`".into())
        } else {
            return Ok(());
        };
        Err(ParameterError::new(name, problem))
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
    validate = |_, _| Ok(());
}
