//! Every parameter of the `image_to_tensor` and `tensor_to_image` nodes. The offline tool reads the same files.

use crate::base::limits;
use crate::engine::{EngineOptions, ImageOptions};
use crate::params::{ParameterError, choice, parameter_groups, parameters};
use crate::recipe::{Recipe, RecipeOptions};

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

parameters! {
    /// Which cameras are read, and when.
    pub struct CameraOptions {
        /// The cameras of a batch, in order. Empty for the one topic `image`.
        fixed image_topics: Vec<String> = Vec::new();
        /// Whether to read each topic itself, raw or compressed as its type says, or its `compressed` sub-topic.
        fixed image_transport: Transport = Transport::Raw;
        /// Seconds by which the stamps in a batch may differ. Within that, the nearest frames are matched.
        live sync_tolerance: f64 = 0.1, 0..=1_000_000_000_000_i64;
        /// Whether frames are matched by their stamps, or by when they arrive, for cameras whose clocks differ.
        live match_by: MatchBy = MatchBy::Stamp;
        /// Seconds that a frame waits for the other cameras, at most.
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
    }
    validate = Settings::check;
}

impl Settings {
    fn check(&self, is_given: &dyn Fn(&str) -> bool) -> Result<(), ParameterError> {
        let recipe = Recipe::new(self.recipe.clone())?;
        if !is_given("divide_by") {
            recipe.normalization.check_default_scale()?;
        }
        let topics = &self.cameras.image_topics;
        let problem = if topics.len() > limits::BATCH {
            format!("has {} topics, past the limit of {} for a batch", topics.len(), limits::BATCH)
        } else if topics.iter().any(String::is_empty) {
            "has an empty name: remove it".into()
        } else if recipe.fixed_size().is_some_and(|size| !recipe.fits(topics.len(), size)) {
            format!("makes a batch past the limit of {} GiB: lower `width` and `height`", limits::TENSOR_BYTES >> 30)
        } else if self.cameras.shared_memory == SharedMemory::Device
            && self.engine.backend == crate::engine::Backend::Cpu
        {
            return Err(ParameterError::new("shared_memory", "is device, which needs `backend: cuda`"));
        } else {
            return Ok(());
        };
        Err(ParameterError::new("image_topics", problem))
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
