//! The node's publishers. An output is computed only while it has a subscriber.

use std::sync::Arc;

use anyhow::{Context, Result};
use rclrs::{IntoPrimitiveOptions, Node, Publisher};
use rosidl_runtime_rs::{Message, Sequence};

use crate::ros::messages::standard::{Float32MultiArray, Float64MultiArray, Header};
use crate::ros::messages::{self, ours, sensor};
use crate::ros::throttle::Throttle;
use crate::share::{Lender, Memory};
use crate::{Batch, Engine, Error, ImageOptions, Layout, Tensor};

/// Reliable, which reaches both kinds of subscriber.
pub(super) struct Publishers {
    pub tensor: Publisher<ours::Tensor>,
    shared: Publisher<ours::SharedTensor>,
    array: Publisher<Float32MultiArray>,
    preview: Publisher<sensor::Image>,
    pub camera_info: Publisher<sensor::CameraInfo>,
    letterbox: Publisher<ours::Letterbox>,
    letterbox_array: Publisher<Float64MultiArray>,
}

fn subscribers<T: Message>(publisher: &Publisher<T>) -> usize {
    publisher.get_subscription_count().unwrap_or(0)
}

pub(super) fn is_wanted<T: Message>(publisher: &Publisher<T>) -> bool {
    subscribers(publisher) > 0
}

impl Publishers {
    /// Each keeps `depth` batches of `cameras` frames for subscribers that are behind.
    pub fn new(node: &Node, depth: u32, cameras: usize) -> Result<Self> {
        fn create<T: Message>(node: &Node, topic: &str, depth: u32) -> Result<Publisher<T>> {
            node.create_publisher(topic.keep_last(depth)).with_context(|| format!("cannot publish on {topic}"))
        }
        let per_camera = depth * cameras as u32;
        let (tensor, letterbox) = (create(node, "tensor", depth)?, create(node, "letterbox", per_camera)?);
        let below_tensor = |name| format!("{}/{name}", tensor.topic_name());
        Ok(Self {
            shared: create(node, &below_tensor("shared"), depth)?,
            array: create(node, &below_tensor("array"), depth)?,
            preview: create(node, &below_tensor("preview"), depth)?,
            camera_info: create(node, &below_tensor("camera_info"), per_camera)?,
            letterbox_array: create(node, &format!("{}/array", letterbox.topic_name()), depth)?,
            tensor,
            letterbox,
        })
    }

    /// Those that this node has found, on all the outputs that carry the tensor or its picture.
    pub fn tensor_subscribers(&self) -> usize {
        subscribers(&self.shared) + subscribers(&self.tensor) + subscribers(&self.array) + subscribers(&self.preview)
    }

    fn needs_host_tensor(&self) -> bool {
        is_wanted(&self.tensor) || is_wanted(&self.array) || is_wanted(&self.preview)
    }

    pub fn has_subscriber(&self) -> bool {
        let needs_geometry =
            || is_wanted(&self.letterbox) || is_wanted(&self.letterbox_array) || is_wanted(&self.camera_info);
        self.tensor_subscribers() > 0 || needs_geometry()
    }
}

/// The publishers, with the memory that their messages are made in.
pub(super) struct Outputs {
    pub publishers: Arc<Publishers>,
    lender: Lender,
    /// Lives in the outgoing message's own buffer.
    tensor: Tensor<Sequence<u8>>,
    array: Float32MultiArray,
    faults: Throttle,
}

impl Outputs {
    pub fn new(publishers: Arc<Publishers>, lender: Lender) -> Self {
        Self {
            publishers,
            lender,
            tensor: Tensor::default(),
            array: Default::default(),
            faults: Throttle::new(Throttle::FAULTS),
        }
    }

    /// `header` is the batch's, and `headers` its entries'. What is quickest to make goes first.
    pub fn publish(&mut self, engine: &mut Engine, batch: &Batch, header: &Header, headers: &[Header]) -> Result<()> {
        let publishers = &*self.publishers.clone();
        let info = messages::tensor_info(batch.info(), headers);
        if is_wanted(&publishers.shared) {
            let device = if self.lender.memory() == Memory::Host { "cpu" } else { "cuda" };
            self.lender.write_and_announce(engine, batch, |handle| {
                publishers.shared.publish(ours::SharedTensor {
                    header: header.clone(),
                    info: info.clone(),
                    protocol_version: handle.protocol_version,
                    device: device.into(),
                    endpoint: handle.endpoint.into(),
                    slot: handle.slot,
                    sequence: handle.sequence,
                })
            })??;
        }
        if is_wanted(&publishers.letterbox) {
            info.letterboxes.iter().try_for_each(|letterbox| publishers.letterbox.publish(letterbox))?;
        }
        if is_wanted(&publishers.letterbox_array) {
            publishers.letterbox_array.publish(messages::letterbox_array(&batch.info().letterboxes))?;
        }
        if !publishers.needs_host_tensor() {
            return Ok(());
        }
        engine.run(batch, &mut self.tensor)?;
        if is_wanted(&publishers.tensor) {
            let message =
                ours::Tensor { header: header.clone(), info, data: self.tensor.buffer.take().unwrap_or_default() };
            let published = publishers.tensor.publish(&message);
            self.tensor.buffer = Some(message.data);
            published?;
        }
        if is_wanted(&publishers.array) {
            self.fill_array()?;
            publishers.array.publish(&self.array)?;
        }
        if is_wanted(&publishers.preview) {
            match self.preview(engine, header) {
                Ok(image) => publishers.preview.publish(image)?,
                Err(error @ Error::Gpu(_)) => return Err(error.into()),
                Err(error) => self.faults.log(log::Level::Warn, &format!("there is no preview: {error}")),
            }
        }
        Ok(())
    }

    fn preview(&self, engine: &mut Engine, header: &Header) -> Result<sensor::Image, Error> {
        let info = self.tensor.info();
        let mut restore = |entry| engine.restore(info, self.tensor.data(), entry, &ImageOptions::default());
        let (first, others) = (restore(0)?, (1..info.shape[0]).map(restore).collect::<Result<Vec<_>, _>>()?);
        Ok(messages::stacked_images(&first, &others, header))
    }

    fn fill_array(&mut self) -> Result<(), Error> {
        let (info, floats) = (self.tensor.info(), self.tensor.floats());
        let labels = match info.layout {
            Layout::Nchw => ["batch", "channel", "height", "width"],
            Layout::Nhwc => ["batch", "height", "width", "channel"],
        };
        self.array.layout = messages::array_layout(&labels, &info.shape);
        if self.array.data.len() != floats.len() {
            self.array.data = messages::sequence(floats.len())
                .map_err(|cause| Error::Allocation { bytes: floats.len() * 4, cause })?;
        }
        self.array.data.iter_mut().zip(floats).for_each(|(place, value)| *place = value);
        Ok(())
    }
}
