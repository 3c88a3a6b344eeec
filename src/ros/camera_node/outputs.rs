//! Makes the outputs' messages. An output is computed only while it has a subscriber, and fails by itself.

use std::borrow::Borrow;
use std::sync::Arc;

use anyhow::Result;
use rosidl_runtime_rs::Sequence;

use super::publishers::Publishers;
use super::queued_publisher::Outgoing;
use super::state::Live;
use crate::engine::{Backend, Batch, Engine};
use crate::error::Error;
use crate::frame::FrameFormat;
use crate::pipeline::{FrameOutcome, Room, Statistics};
use crate::recipe::Layout;
use crate::ros::messages::standard::{Float32MultiArray, Header};
use crate::ros::messages::{self, ours};
use crate::ros::runtime::Runtime;
use crate::ros::throttle::Throttle;
use crate::settings::{Settings, SharedMemory};
use crate::share::{FEWEST_SLOTS, Lender, Memory};
use crate::tensor::{Tensor, TensorInfo};

/// Each shared tensor holds a file descriptor, and a process has only so many.
const MOST_SHARED_FRAMES: usize = 64;

/// A tensor that is made in its outgoing message's own buffer.
#[derive(Default)]
struct TensorMessage {
    /// Without its buffer between runs. Declared first, so that it unlocks the buffer's pages before they are freed.
    tensor: Tensor<Sequence<u8>>,
    message: ours::Tensor,
}

impl Borrow<ours::Tensor> for TensorMessage {
    fn borrow(&self) -> &ours::Tensor {
        &self.message
    }
}

/// Messages whose memory is used again once they have been sent.
#[derive(Default)]
struct MessagePool<T> {
    messages: Vec<Arc<T>>,
    tensor_bytes: usize,
}

impl<T: Default> MessagePool<T> {
    /// One is being sent while the next is made. Any more are freed once they are sent.
    const KEPT: usize = 2;

    fn fill(&mut self, tensor_bytes: usize, fill: impl FnOnce(&mut T) -> Result<(), Error>) -> Result<Arc<T>, Error> {
        if std::mem::replace(&mut self.tensor_bytes, tensor_bytes) != tensor_bytes {
            self.messages.clear();
        }
        let mut message = match self.messages.iter_mut().rposition(|message| Arc::get_mut(message).is_some()) {
            Some(unused) => self.messages.remove(unused),
            None => Arc::default(),
        };
        fill(Arc::get_mut(&mut message).expect("nobody else has it"))?;
        self.messages.truncate(Self::KEPT - 1);
        self.messages.push(message.clone());
        Ok(message)
    }
}

/// All that decides the work on a frame's boxes, apart from the boxes themselves.
pub(super) struct BoxSource {
    pub camera: usize,
    pub format: FrameFormat,
    pub live: Arc<Live>,
}

impl PartialEq for BoxSource {
    fn eq(&self, other: &Self) -> bool {
        self.camera == other.camera && self.format == other.format && Arc::ptr_eq(&self.live, &other.live)
    }
}

/// The ring for `tensor/shared`, or why this node cannot share.
type LenderOrReason = Result<Lender, String>;

pub(super) struct Outputs {
    pub publishers: Arc<Publishers>,
    lender: LenderOrReason,
    tensors: MessagePool<TensorMessage>,
    arrays: MessagePool<Float32MultiArray>,
    /// How many batches the frame gives, if the next one is its first.
    starts_frame_of: Option<usize>,
    is_shared_wanted: bool,
    /// Of the last frame that was shared, if it came with boxes.
    shared_boxes_from: Option<BoxSource>,
    statistics: Arc<Statistics>,
    faults: Throttle,
}

impl Outputs {
    pub fn new(publishers: Arc<Publishers>, lender: LenderOrReason, statistics: Arc<Statistics>) -> Self {
        Self {
            publishers,
            lender,
            tensors: MessagePool::default(),
            arrays: MessagePool::default(),
            starts_frame_of: Some(1),
            is_shared_wanted: false,
            shared_boxes_from: None,
            statistics,
            faults: Throttle::new(Throttle::FAULTS),
        }
    }

    /// Says that the next so many batches are one frame's, so that they are kept and sent together.
    pub fn begin_frame(&mut self, batches: usize, boxes_from: Option<BoxSource>) {
        self.starts_frame_of = Some(batches);
        self.is_shared_wanted = self.publishers.shared.is_wanted();
        if self.is_shared_wanted
            && let Ok(lender) = &mut self.lender
        {
            lender.begin_frame(batches);
            lender.set_only_boxes_are_new(boxes_from.is_some() && boxes_from == self.shared_boxes_from);
            self.shared_boxes_from = boxes_from;
        }
    }

    /// `header` is the batch's, and `headers` its entries'. What is quickest to make goes first.
    pub fn publish(
        &mut self,
        engine: &mut Engine,
        batch: &Batch,
        header: &Header,
        headers: &[&Header],
    ) -> Result<FrameOutcome> {
        let publishers = &*self.publishers.clone();
        let is_shared = self.is_shared_wanted && self.share(engine, batch, header, headers)?;
        if publishers.letterbox.is_wanted() {
            for (letterbox, header) in batch.info().letterboxes.iter().zip(headers) {
                publishers.letterbox.publish(&messages::letterbox(letterbox, header))?;
            }
        }
        if publishers.letterbox_array.is_wanted() {
            publishers.letterbox_array.publish(&messages::letterbox_array(&batch.info().letterboxes))?;
        }
        let is_copy_wanted =
            publishers.tensor.subscribers() + publishers.array.subscribers() + publishers.preview.subscribers() > 0;
        let mut is_copied = false;
        if is_copy_wanted {
            let info = messages::tensor_info(batch.info(), headers);
            let result = self.publish_on_host(engine, batch, header, info, is_shared);
            is_copied = self.was_sent(publishers.tensor.topic(), result)?;
        }
        self.starts_frame_of = None;
        let has_failed = (self.is_shared_wanted || is_copy_wanted) && !is_shared && !is_copied;
        Ok(if has_failed { FrameOutcome::NoOutput } else { FrameOutcome::Converted })
    }

    /// Logs and counts an error that concerns this output alone. Any other is passed on, and ends the node.
    fn was_sent(&mut self, topic: &str, result: Result<()>) -> Result<bool> {
        match result {
            Ok(()) => Ok(true),
            Err(error) if matches!(error.downcast_ref(), None | Some(Error::Gpu(_))) => Err(error),
            Err(error) => {
                self.note_unsent(&format!("nothing is sent on {topic}: {error}"));
                Ok(false)
            }
        }
    }

    fn note_unsent(&mut self, problem: &str) {
        self.statistics.update(|totals| totals.unsent += 1);
        self.faults.log(log::Level::Warn, problem);
    }

    /// Makes the tensor in a slot of the ring, and publishes its handle. Returns whether that worked.
    fn share(&mut self, engine: &mut Engine, batch: &Batch, header: &Header, headers: &[&Header]) -> Result<bool> {
        let lender = match &mut self.lender {
            Ok(lender) => lender,
            Err(problem) => {
                let problem = problem.clone();
                self.note_unsent(&problem);
                return Ok(false);
            }
        };
        let device = if lender.memory() == Memory::Host { "cpu" } else { "cuda" };
        let publisher = &self.publishers.clone().shared;
        let info = batch.info();
        let result = lender.write_and_announce(engine, batch, |handle| {
            publisher.publish(&ours::SharedTensor {
                header: header.clone(),
                info: messages::tensor_info(info, headers),
                protocol_version: handle.protocol_version,
                device: device.into(),
                endpoint: handle.endpoint.into(),
                slot: handle.slot,
                sequence: handle.sequence,
            })
        });
        self.was_sent(&publisher.topic, result.unwrap_or_else(|error| Err(error.into())))
    }

    /// Serves the outputs whose messages hold the elements. Those are copied from the shared tensor, if there is one.
    fn publish_on_host(
        &mut self,
        engine: &mut Engine,
        batch: &Batch,
        header: &Header,
        info: ours::TensorInfo,
        is_shared: bool,
    ) -> Result<()> {
        let publishers = &*self.publishers.clone();
        let filled = self.tensors.fill(batch.info().bytes(), |TensorMessage { tensor, message }| {
            tensor.buffer = Some(std::mem::take(&mut message.data));
            let result = match &self.lender {
                Ok(lender) if is_shared => lender.copy_latest(engine, batch, tensor),
                _ => engine.run(batch, tensor),
            };
            *message = ours::Tensor { header: header.clone(), info, data: tensor.buffer.take().unwrap_or_default() };
            result
        })?;
        let info = batch.info();
        let data = &filled.message.data;
        let starts_frame_of = self.starts_frame_of;
        let usual_elements = publishers.usual_entries * info.entry_bytes() / info.dtype.size();
        if publishers.tensor.subscribers() > 0 {
            let usual_bytes = usual_elements * info.dtype.size();
            let message = filled.clone();
            publishers.tensor.send(Outgoing { message, bytes: data.len(), usual_bytes, starts_frame_of })?;
        }
        if publishers.array.subscribers() > 0 {
            let array = self.arrays.fill(data.len(), |array| fill_array(array, info, data));
            let sent = array.map_err(Into::into).and_then(|message| {
                let bytes = size_of_val(&*message.data);
                let usual_bytes = usual_elements * size_of::<f32>();
                publishers.array.send(Outgoing { message, bytes, usual_bytes, starts_frame_of })
            });
            self.was_sent(publishers.array.topic(), sent)?;
        }
        if publishers.preview.subscribers() > 0 && !data.is_empty() {
            let sent = engine.preview(info, data).map_err(Into::into).and_then(|image| {
                let message = Arc::new(messages::image(&image, header));
                let usual_bytes = usual_elements / info.entry_shape()[0] * info.layers().count() * 3;
                publishers.preview.send(Outgoing { message, bytes: image.data().len(), usual_bytes, starts_frame_of })
            });
            self.was_sent(publishers.preview.topic(), sent)?;
        }
        Ok(())
    }
}

/// It fails only if the GPU stays busy.
pub(super) fn lender(runtime: &Runtime, engine: &Engine, settings: &Settings) -> Result<LenderOrReason> {
    let room = Room::of(&settings.input)
        .for_at_least(FEWEST_SLOTS * settings.cameras.batches_at_once(settings.camera_count()));
    let in_memory =
        |memory| runtime.when_gpu_is_free(|| Lender::new(engine, memory, room.items.min(MOST_SHARED_FRAMES)));
    let lender = match settings.cameras.shared_memory {
        SharedMemory::Device => in_memory(Memory::Device),
        SharedMemory::Auto if engine.backend() == Backend::Cuda => match in_memory(Memory::Device) {
            result @ (Ok(_) | Err(Error::GpuBusy(_))) => result,
            Err(reason) => {
                log::warn!("tensor/shared uses host memory, because this GPU's cannot be shared: {reason}");
                in_memory(Memory::Host)
            }
        },
        SharedMemory::Auto | SharedMemory::Host => in_memory(Memory::Host),
    };
    match lender {
        Ok(lender) => Ok(Ok(lender.within(room.bytes))),
        Err(busy @ Error::GpuBusy(_)) => Err(busy.into()),
        Err(reason) => {
            let problem = format!("tensor/shared is not served, because {reason}. Subscribe to `tensor` instead");
            log::warn!("{problem}");
            Ok(Err(problem))
        }
    }
}

fn fill_array(array: &mut Float32MultiArray, info: &TensorInfo, data: &[u8]) -> Result<(), Error> {
    let floats = info.dtype.floats(data);
    let labels = match info.layout {
        Layout::Nchw => ["batch", "channel", "height", "width"],
        Layout::Nhwc => ["batch", "height", "width", "channel"],
    };
    array.layout = messages::array_layout(&labels, &info.shape);
    if array.data.len() != floats.len() {
        array.data = messages::sequence(floats.len()).map_err(|cause| Error::allocation(floats.len() * 4, cause))?;
    }
    array.data.iter_mut().zip(floats).for_each(|(place, value)| *place = value);
    Ok(())
}
