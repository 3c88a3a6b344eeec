//! The node's side of a replay, in which nothing may be lost however slow a subscriber is. For each batch:
//!
//! 1. The player calls `progress` with the batch's cameras, and publishes their frames. Those become one batch
//!    whatever the matcher would say, since a replay does not keep the recording's times.
//! 2. It calls `progress` until the node has received them and is no longer busy. The first tensor has then been sent.
//! 3. It calls `delivery` to learn how many tensors the batch gives, and waits for the subscribers to take the one.
//! 4. If there are more, the converter is waiting in [`Delivery::wait`]. Each call of `delivery` releases one.
//!
//! The player's side is `replay_node/handshake.rs`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use ros_env::image_to_tensor_msgs::srv::rmw::{
    GetProgress, GetProgress_Request, GetProgress_Response as Progress, ReportDelivery, ReportDelivery_Response,
};

use super::state::NodeState;
use super::supervisor::Supervisor;
use crate::base::sync::lock;
use crate::params::Parameters;
use crate::pipeline::FrameOutcome;
use crate::ros::host::Guard;
use crate::ros::runtime::Runtime;
use crate::share::Borrowers;

/// Paces the tensors of one batch.
#[derive(Default)]
pub(super) struct Delivery {
    /// How many the latest batch gives.
    tensors: AtomicUsize,
    /// How many of them the converter has sent, while it waits. Otherwise 0.
    waiting_after: AtomicUsize,
}

impl Delivery {
    pub fn set_tensors(&self, tensors: usize) {
        self.tensors.store(tensors, SeqCst);
    }

    /// Holds back the next tensor until the player has seen those that were `sent` reach every subscriber. Another
    /// batch ends the wait, since the player has then gone on or gone away.
    pub fn wait(&self, state: &NodeState, sent: usize) {
        self.waiting_after.store(sent, SeqCst);
        state.inbox.wait_while(|| self.is_waiting());
        self.waiting_after.store(0, SeqCst);
    }

    fn is_waiting(&self) -> bool {
        self.waiting_after.load(SeqCst) > 0
    }
}

/// Offers both services, until the result is dropped.
pub(super) fn serve(
    runtime: &Runtime,
    supervisor: Arc<Mutex<Supervisor>>,
    delivery: Arc<Delivery>,
) -> Result<[Guard; 2]> {
    let state = lock(&supervisor).state.clone();
    let tensor = lock(&supervisor).publishers.tensor.topic().to_string();
    let observed = delivery.clone();
    let answer = move |request| progress(&lock(&supervisor), &observed, &request);
    let progress = runtime.host.serve::<GetProgress>(&format!("{tensor}/progress"), answer)?;
    let delivery = runtime.host.serve::<ReportDelivery>(&format!("{tensor}/delivery"), move |request| {
        if delivery.waiting_after.compare_exchange(request.delivered as usize, 0, SeqCst, SeqCst).is_ok() {
            // This wakes the converter.
            state.inbox.feed(|_, _| {});
        }
        ReportDelivery_Response { tensors: delivery.tensors.load(SeqCst) as u32 }
    })?;
    Ok([progress, delivery])
}

fn progress(supervisor: &Supervisor, delivery: &Delivery, request: &GetProgress_Request) -> Progress {
    let Supervisor { state, cameras, regions, publishers, borrowers, .. } = supervisor;
    if request.next_batch.len() == cameras.len() && regions.is_none() {
        state.inbox.feed(|batcher, now| batcher.announce(&request.next_batch, now));
    }
    // In the order in which a frame passes them, so that one that moves on meanwhile is not missed.
    let before = state.statistics.totals();
    let is_converting = before.settled() < before.received && !delivery.is_waiting();
    let is_busy = is_converting || !publishers.are_idle();
    let totals = state.statistics.totals();
    let mut progress = Progress {
        is_listening: cameras.iter().all(|camera| camera.frames.is_listening()),
        is_busy,
        received: totals.received,
        converted: totals.of(FrameOutcome::Converted),
        messages_unsent: totals.unsent,
        tensor_subscribers: publishers.tensor.subscribers() as u32,
        shared_subscribers: publishers.shared.subscribers() as u32,
        array_subscribers: publishers.array.subscribers() as u32,
        preview_subscribers: publishers.preview.subscribers() as u32,
        borrowers: borrowers.as_ref().map_or(0, Borrowers::of_latest) as u32,
        ..Default::default()
    };
    if request.with_settings {
        let values = lock(&state.live).settings.named_values();
        progress.parameters = values.iter().map(|(name, value)| format!("{name}:={value}").into()).collect();
        progress.image_topics = cameras.iter().map(|it| it.named.as_str().into()).collect();
        progress.camera_info_topics = cameras.iter().map(|it| it.info.topic().name.as_str().into()).collect();
    }
    progress
}
