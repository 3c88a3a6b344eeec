//! The node's output topics. They are reliable, which reaches both kinds of subscriber.

use std::sync::Arc;

use anyhow::Result;

use super::queued_publisher::{MessagesPerFrame, QueueSettings, QueuedPublisher};
use crate::base::limits;
use crate::pipeline::{BURST_FRAMES, Room, Statistics};
use crate::recipe::Recipe;
use crate::ros::host::Publisher;
use crate::ros::messages::standard::{Float32MultiArray, Float64MultiArray};
use crate::ros::messages::{ours, sensor};
use crate::ros::runtime::Runtime;
use crate::settings::Settings;

/// What is allowed for where the tensor's size follows the frame's.
const LIKELY_SIZE: [u32; 2] = [1920, 1080];

pub(super) struct Publishers {
    pub tensor: QueuedPublisher<ours::Tensor>,
    pub array: QueuedPublisher<Float32MultiArray>,
    pub preview: QueuedPublisher<sensor::Image>,
    pub shared: Publisher<ours::SharedTensor>,
    pub camera_info: Publisher<sensor::CameraInfo>,
    pub letterbox: Publisher<ours::Letterbox>,
    pub letterbox_array: Publisher<Float64MultiArray>,
    /// In a tensor, unless tiles or regions make that vary.
    pub usual_entries: usize,
}

impl Publishers {
    /// `recipe` is the settings' own.
    pub fn new(runtime: &Runtime, settings: &Settings, recipe: &Recipe, statistics: &Arc<Statistics>) -> Result<Self> {
        let options = recipe.options();
        let cameras = settings.camera_count();
        // The frames whose messages each output keeps for subscribers that are behind.
        let room = Room::of(&settings.input).for_at_least(BURST_FRAMES * settings.cameras.batches_at_once(cameras));
        let batch_size = options.batch_size as usize;
        let usual_entries = if batch_size > 0 {
            batch_size
        } else if recipe.is_stacked() {
            1
        } else {
            cameras
        };
        // Tiles can be turned on while the node runs, so the topics of small messages always allow for them.
        let tensor_depth = room.items.max(if batch_size > 0 { limits::ENTRIES } else { 1 });
        let entry_depth = (room.items * cameras).max(recipe.most_entries());
        let per_frame = match settings.fixed_entries(recipe) {
            Some(entries) => MessagesPerFrame::Fixed(entries.div_ceil(usual_entries)),
            None if batch_size > 0 => MessagesPerFrame::Any,
            None => MessagesPerFrame::OneOfAnySize,
        };
        let [width, height] = recipe.fixed_size().unwrap_or(LIKELY_SIZE);
        let pixels = usual_entries * width as usize * height as usize;
        let elements = pixels * recipe.channel_count();

        let output = QueueSettings { runtime, room, per_frame, statistics };
        let tensor = QueuedPublisher::new(&output, "tensor", elements * options.dtype.size())?;
        let letterbox = runtime.publisher("letterbox", entry_depth)?;
        let below_tensor = |name| format!("{}/{name}", tensor.topic());
        Ok(Self {
            array: QueuedPublisher::new(&output, &below_tensor("array"), elements * size_of::<f32>())?,
            preview: QueuedPublisher::new(
                &output,
                &below_tensor("preview"),
                pixels * 3 * if recipe.is_stacked() { cameras } else { 1 },
            )?,
            shared: runtime.publisher(&below_tensor("shared"), tensor_depth)?,
            camera_info: runtime.publisher(&below_tensor("camera_info"), entry_depth)?,
            letterbox_array: runtime.publisher(&format!("{}/array", letterbox.topic), tensor_depth)?,
            tensor,
            letterbox,
            usual_entries,
        })
    }

    /// The subscribers that this node has found, on all the outputs that carry the tensor or its picture.
    pub fn tensor_subscribers(&self) -> usize {
        self.shared.subscribers() + self.tensor.subscribers() + self.array.subscribers() + self.preview.subscribers()
    }

    pub fn has_subscriber(&self) -> bool {
        let needs_geometry =
            || self.letterbox.is_wanted() || self.letterbox_array.is_wanted() || self.camera_info.is_wanted();
        self.tensor_subscribers() > 0 || needs_geometry()
    }

    /// Whether every message has been given to the middleware.
    pub fn are_idle(&self) -> bool {
        self.tensor.is_idle() && self.array.is_idle() && self.preview.is_idle()
    }
}
