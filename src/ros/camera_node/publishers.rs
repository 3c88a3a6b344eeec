//! The node's output topics. They are reliable, which reaches both kinds of subscriber.

use std::sync::Arc;

use anyhow::Result;

use super::outlet::Outlet;
use crate::base::limits;
use crate::pipeline::{Room, Statistics};
use crate::recipe::Recipe;
use crate::ros::host::Publisher;
use crate::ros::messages::standard::{Float32MultiArray, Float64MultiArray};
use crate::ros::messages::{ours, sensor};
use crate::ros::runtime::Runtime;

/// What is allowed for where the tensor's size follows the frame's.
const LIKELY_SIZE: [u32; 2] = [1920, 1080];

pub(super) struct Publishers {
    pub tensor: Outlet<ours::Tensor>,
    pub array: Outlet<Float32MultiArray>,
    pub preview: Outlet<sensor::Image>,
    pub shared: Publisher<ours::SharedTensor>,
    pub camera_info: Publisher<sensor::CameraInfo>,
    pub letterbox: Publisher<ours::Letterbox>,
    pub letterbox_array: Publisher<Float64MultiArray>,
}

impl Publishers {
    /// Each keeps as many batches of `cameras` frames as there is `room` for, for subscribers that are behind.
    pub fn new(
        runtime: &Runtime,
        room: Room,
        cameras: usize,
        recipe: &Recipe,
        statistics: &Arc<Statistics>,
    ) -> Result<Self> {
        let (options, [width, height]) = (recipe.options(), recipe.fixed_size().unwrap_or(LIKELY_SIZE));
        let entries = if options.batch_size > 0 { options.batch_size as usize } else { cameras };
        // Tiles or regions give many messages at once on the topics that have one for each entry.
        let entry_depth = (room.items * cameras).max(limits::BATCH);
        let pixels = entries * width as usize * height as usize;
        let elements = pixels * options.color_order.channels();

        let tensor = Outlet::new(runtime, "tensor", room, elements * options.dtype.size(), statistics.clone())?;
        let letterbox = runtime.publisher("letterbox", entry_depth)?;
        let below_tensor = |name| format!("{}/{name}", tensor.topic());
        Ok(Self {
            array: Outlet::new(runtime, &below_tensor("array"), room, elements * size_of::<f32>(), statistics.clone())?,
            preview: Outlet::new(runtime, &below_tensor("preview"), room, pixels * 3, statistics.clone())?,
            shared: runtime.publisher(&below_tensor("shared"), room.items)?,
            camera_info: runtime.publisher(&below_tensor("camera_info"), entry_depth)?,
            letterbox_array: runtime.publisher(&format!("{}/array", letterbox.topic), room.items)?,
            tensor,
            letterbox,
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
