//! The player's side of a replay: it waits for the live node and its subscribers. `camera_node/handshake.rs` lists the steps.
//!
//! The node's `progress` service says when it has sent a tensor, and how many readers have borrowed that. The
//! subscribers of copies are asked themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rclrs::{Client, Node, QoSReliabilityPolicy, TopicEndpointInfo};
use ros_env::image_to_tensor_msgs::srv::rmw::{
    GetProgress, GetProgress_Request, GetProgress_Response as Progress, ReportDelivery, ReportDelivery_Request,
};
use rosidl_runtime_rs::Service;

use super::calls::{call, pause, sleep};
use super::subscriber::{Subscriber, full_name};
use crate::ros::runtime::Runtime;
use crate::ros::subscription::TICK;

/// Fast DDS announces a process every three seconds, and one whose first announcements were missed shows only then.
const DISCOVERY: Duration = Duration::from_millis(3500);
/// For subscribers that start together with the first.
const STEADY: Duration = Duration::from_secs(1);
/// For a frame to reach the node.
const TRANSPORT: Duration = Duration::from_secs(5);

/// The outputs whose subscribers must get every tensor, as suffixes of the tensor's topic.
const OUTPUTS: [&str; 3] = ["", "/shared", "/array"];

fn counts(progress: &Progress) -> [u32; 3] {
    [progress.tensor_subscribers, progress.shared_subscribers, progress.array_subscribers]
}

pub(super) struct Handshake {
    runtime: Runtime,
    own_node: Node,
    tensor_topic: String,
    patience: Duration,
    node: Client<GetProgress>,
    delivery: Client<ReportDelivery>,
    /// The node's last answer.
    progress: Progress,
    /// Of the nodes that subscribe to copies of the tensor.
    subscribers: Vec<Subscriber>,
    /// Why somebody may not have had every tensor.
    pub losses: BTreeSet<String>,
}

impl Handshake {
    pub fn new(runtime: &Runtime, own_node: &Node, patience: Duration) -> Result<Self> {
        let tensor_topic = runtime.host.resolve("tensor")?;
        log::info!("waiting for the node, and for a subscriber of {tensor_topic} or one of its sub-topics");
        Ok(Self {
            runtime: runtime.clone(),
            own_node: own_node.clone(),
            node: own_node.create_client(&format!("{tensor_topic}/progress"))?,
            delivery: own_node.create_client(&format!("{tensor_topic}/delivery"))?,
            tensor_topic,
            patience,
            progress: Progress::default(),
            subscribers: Vec::new(),
            losses: BTreeSet::new(),
        })
    }

    /// Waits for the node, however long that takes, and returns its answer.
    pub fn wait_for_answer(&self, with_settings: bool) -> Result<Progress> {
        let request = GetProgress_Request { with_settings, ..Default::default() };
        call(&self.runtime, &self.node, &request, |_| true)?.context("the node does not answer")
    }

    fn subscriptions(&self, output: &str) -> Result<Vec<TopicEndpointInfo>> {
        Ok(self.own_node.get_subscriptions_info_by_topic(&format!("{}{output}", self.tensor_topic))?)
    }

    /// Waits until the node hears the cameras, and has found every subscriber that there is.
    pub fn wait_for_discovery(&mut self, is_heard: impl Fn() -> bool) -> Result<()> {
        let start = Instant::now();
        let mut changed = start;
        loop {
            sleep(&self.runtime, TICK)?;
            let progress = self.wait_for_answer(false)?;
            let found = counts(&progress);
            let has_subscriber = found != [0; 3] || progress.preview_subscribers > 0;
            if found != counts(&self.progress) || !has_subscriber || !progress.is_listening || !is_heard() {
                changed = Instant::now();
            }
            self.progress = progress;
            match self.output_with_unmatched_subscriber()? {
                None if start.elapsed() > DISCOVERY && changed.elapsed() > STEADY => return self.find_subscribers(),
                Some(output) if changed.elapsed() > self.patience => {
                    bail!("the node cannot reach every subscriber of {}{output}: check their QoS", self.tensor_topic)
                }
                _ => {}
            }
        }
    }

    fn output_with_unmatched_subscriber(&self) -> Result<Option<&'static str>> {
        for (output, matched) in OUTPUTS.into_iter().zip(counts(&self.progress)) {
            if self.subscriptions(output)?.len() > matched as usize {
                return Ok(Some(output));
            }
        }
        Ok(None)
    }

    fn find_subscribers(&mut self) -> Result<()> {
        let mut nodes = BTreeMap::new();
        for subscription in self.subscriptions("")?.into_iter().chain(self.subscriptions("/array")?) {
            let name = full_name(&subscription);
            if subscription.qos_profile.reliability == QoSReliabilityPolicy::BestEffort {
                let risk = "so it can miss tensors unnoticed: make it reliable";
                self.note_loss(format!("{name} subscribes best effort, {risk}"));
            }
            nodes.insert(name, subscription);
        }
        for (name, subscription) in nodes {
            match Subscriber::find(&self.runtime, &self.own_node, &subscription, self.patience)? {
                Some(subscriber) => self.subscribers.push(subscriber),
                None => self.note_loss(format!(
                    "{name} answers no parameter service, so it can fall behind and miss tensors unnoticed: start it \
                     with those services, or let it borrow from {}/shared",
                    self.tensor_topic
                )),
            }
        }
        Ok(())
    }

    pub fn note_loss(&mut self, loss: String) {
        if self.losses.insert(loss.clone()) {
            log::warn!("{loss}");
        }
    }

    fn call<S: Service>(&self, client: &Client<S>, request: S::Request) -> Result<S::Response> {
        let answer = call(&self.runtime, client, &request, |waited| waited < self.patience)?;
        answer.context("the node no longer answers; its log says why")
    }

    fn ask(&self, next_batch: &[bool]) -> Result<Progress> {
        let request = GetProgress_Request { with_settings: false, next_batch: next_batch.into() };
        let progress = self.call(&self.node, request)?;
        anyhow::ensure!(progress.received >= self.progress.received, "the node has been restarted; its log says why");
        Ok(progress)
    }

    /// The node's first answer that `is_done` accepts, or nothing if none comes in time.
    fn wait_until(&self, patience: Duration, is_done: impl Fn(&Progress) -> bool) -> Result<Option<Progress>> {
        let start = Instant::now();
        while start.elapsed() < patience {
            let progress = self.ask(&[])?;
            if is_done(&progress) {
                return Ok(Some(progress));
            }
            pause(&self.runtime, start)?;
        }
        Ok(None)
    }

    /// Notes the subscribers that have come since the last look, and those that have gone if there is more to send.
    /// It also tells the node which cameras the `next` batch has.
    pub fn check_subscribers(&mut self, frame: u64, next: Option<&[bool]>) -> Result<()> {
        let progress = self.ask(next.unwrap_or_default())?;
        for ((output, before), now) in OUTPUTS.into_iter().zip(counts(&self.progress)).zip(counts(&progress)) {
            let subscriber = format!("a subscriber of {}{output}", self.tensor_topic);
            if now > before && frame > 0 {
                self.note_loss(format!("{subscriber} came after {frame} frames: start it before the replay"));
            } else if now < before && next.is_some() {
                self.note_loss(format!("{subscriber} left after {frame} frames"));
            }
        }
        self.progress = progress;
        Ok(())
    }

    /// Waits until the tensors of the messages that were just `sent` have reached everybody. Returns whether they did.
    pub fn wait_for_batch(&mut self, frame: u64, sent: u64) -> Result<bool> {
        let before = &self.progress;
        if self.wait_until(TRANSPORT, |now| now.received >= before.received + sent)?.is_none() {
            log::warn!("frame {frame} was lost on its way to the node: {}", self.runtime.middleware.advice_on_losses());
            return Ok(false);
        }
        let mut now = self.wait_for_node(frame)?;
        if now.received > before.received + sent {
            bail!(
                "the node has other frames too: stop the other publisher of `image`, or a second node on this `tensor`"
            );
        }
        let tensors = self.report_delivery(0)?;
        for delivered in 1..=tensors {
            if now.messages_unsent == before.messages_unsent {
                self.wait_for_subscribers(frame)?;
            }
            if delivered < tensors {
                self.report_delivery(delivered)?;
                now = self.wait_for_node(frame)?;
            }
        }
        let is_whole = now.converted >= before.converted + sent && now.messages_unsent == before.messages_unsent;
        if !is_whole {
            log::warn!("frame {frame} gave no tensor; the node's log says why");
        }
        Ok(is_whole)
    }

    /// Waits until the node has sent all that it may.
    fn wait_for_node(&self, frame: u64) -> Result<Progress> {
        let progress = self.wait_until(self.patience, |now| !now.is_busy)?;
        progress.with_context(|| format!("the node is stuck on frame {frame}"))
    }

    /// Lets the node send the frame's next tensor. Returns how many the frame gives.
    fn report_delivery(&self, delivered: u32) -> Result<u32> {
        Ok(self.call(&self.delivery, ReportDelivery_Request { delivered })?.tensors)
    }

    /// Waits until everybody has had the tensor that was sent last.
    fn wait_for_subscribers(&self, frame: u64) -> Result<()> {
        let patience = self.patience;
        let is_borrowed =
            |now: &Progress| now.borrowers >= now.shared_subscribers.min(self.progress.shared_subscribers);
        self.wait_until(patience, is_borrowed)?.with_context(|| {
            format!(
                "a subscriber of {}/shared has not borrowed frame {frame} after {patience:?}: raise `patience` for a \
                 slow one, and stop any that only listens",
                self.tensor_topic
            )
        })?;
        self.subscribers.iter().try_for_each(|subscriber| subscriber.wait(&self.runtime, frame, patience))
    }
}
