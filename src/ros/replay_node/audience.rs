//! The live node and its subscribers, as a replay waits for them.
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

use super::calls::{call, call_with, pause, sleep};
use super::executors::{Executor, full_name};
use crate::ros::input::TICK;
use crate::ros::runtime::Runtime;

/// Fast DDS announces a process every three seconds, and one whose first announcements were missed shows only then.
const DISCOVERY: Duration = Duration::from_millis(3500);
/// For subscribers that start together with the first.
const STEADY: Duration = Duration::from_secs(1);
/// For a frame to reach the node.
const TRANSPORT: Duration = Duration::from_secs(5);

/// The outputs whose subscribers must get every tensor, as suffixes of the tensor's topic.
const OUTPUTS: [&str; 3] = ["", "/shared", "/array"];

fn subscribers(progress: &Progress) -> [u32; 3] {
    [progress.tensor_subscribers, progress.shared_subscribers, progress.array_subscribers]
}

pub(super) struct Audience {
    runtime: Runtime,
    own_node: Node,
    tensor_topic: String,
    patience: Duration,
    node: Client<GetProgress>,
    delivery: Client<ReportDelivery>,
    /// The node's last answer.
    progress: Progress,
    /// Of the nodes that subscribe to copies of the tensor.
    executors: Vec<Executor>,
    /// Why somebody may not have had every tensor.
    pub losses: BTreeSet<String>,
}

impl Audience {
    pub fn new(runtime: &Runtime, own_node: &Node, patience: Duration) -> Result<Self> {
        let tensor_topic = runtime.host.resolve("tensor")?;
        log::info!("waiting for the node, and for a subscriber of {tensor_topic} or one of its sub-topics");
        let node = own_node.create_client(&format!("{tensor_topic}/progress"))?;
        let delivery = own_node.create_client(&format!("{tensor_topic}/delivery"))?;
        Ok(Self {
            runtime: runtime.clone(),
            own_node: own_node.clone(),
            tensor_topic,
            patience,
            node,
            delivery,
            progress: Progress::default(),
            executors: Vec::new(),
            losses: BTreeSet::new(),
        })
    }

    /// Waits for the node, and returns an answer of its that has its settings.
    pub fn ask_for_settings(&self) -> Result<Progress> {
        let request = GetProgress_Request { with_settings: true, ..Default::default() };
        call_with(&self.runtime, &self.node, &request, || Ok(true))?.context("the node does not answer")
    }

    /// Waits until the node listens, and has found every subscriber that there is.
    pub fn gather(&mut self, is_heard: impl Fn() -> bool) -> Result<()> {
        self.wait_for_discovery(is_heard)?;
        self.meet_subscribers()
    }

    fn subscriptions(&self, output: &str) -> Result<Vec<TopicEndpointInfo>> {
        Ok(self.own_node.get_subscriptions_info_by_topic(&format!("{}{output}", self.tensor_topic))?)
    }

    fn wait_for_discovery(&mut self, is_heard: impl Fn() -> bool) -> Result<()> {
        let (mut first_answer, mut changed) = (None, Instant::now());
        loop {
            sleep(&self.runtime, TICK)?;
            let Some(progress) = call(&self.runtime, &self.node, || Ok(true))? else { continue };
            let found = subscribers(&progress);
            let has_audience = found != [0; 3] || progress.preview_subscribers > 0;
            if found != subscribers(&self.progress) || !has_audience || !progress.is_listening || !is_heard() {
                changed = Instant::now();
            }
            self.progress = progress;
            let mut unmatched = None;
            for (output, found) in OUTPUTS.into_iter().zip(found) {
                unmatched = unmatched.or((self.subscriptions(output)?.len() > found as usize).then_some(output));
            }
            let is_settled =
                first_answer.get_or_insert_with(Instant::now).elapsed() > DISCOVERY && changed.elapsed() > STEADY;
            match unmatched {
                None if is_settled => return Ok(()),
                Some(output) if changed.elapsed() > self.patience => {
                    bail!("the node cannot reach every subscriber of {}{output}: check their QoS", self.tensor_topic)
                }
                _ => {}
            }
        }
    }

    fn meet_subscribers(&mut self) -> Result<()> {
        let subscriptions: Vec<_> =
            [self.subscriptions("")?, self.subscriptions("/array")?].into_iter().flatten().collect();
        for name in subscriptions
            .iter()
            .filter(|it| it.qos_profile.reliability == QoSReliabilityPolicy::BestEffort)
            .map(full_name)
        {
            self.note_loss(format!(
                "{name} subscribes best effort, so it can miss tensors unnoticed: make it reliable"
            ));
        }
        let nodes: BTreeMap<_, _> = subscriptions.iter().map(|it| (full_name(it), it)).collect();
        for (name, subscription) in nodes {
            match Executor::find(&self.runtime, &self.own_node, subscription, self.patience)? {
                Some(executor) => self.executors.push(executor),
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

    fn ask(&self, next_batch: &[bool]) -> Result<Progress> {
        let (start, request) =
            (Instant::now(), GetProgress_Request { with_settings: false, next_batch: next_batch.into() });
        let answer = call_with(&self.runtime, &self.node, &request, || Ok(start.elapsed() < self.patience))?;
        let progress = answer.context("the node no longer answers; its log says why")?;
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
    pub fn check_attendance(&mut self, frame: u64, next: Option<&[bool]>) -> Result<()> {
        let progress = self.ask(next.unwrap_or_default())?;
        for ((output, before), now) in OUTPUTS.into_iter().zip(subscribers(&self.progress)).zip(subscribers(&progress))
        {
            let topic = format!("{}{output}", self.tensor_topic);
            if now > before && frame > 0 {
                self.note_loss(format!(
                    "a subscriber of {topic} came after {frame} frames: start it before the replay"
                ));
            } else if now < before && next.is_some() {
                self.note_loss(format!("a subscriber of {topic} left after {frame} frames"));
            }
        }
        self.progress = progress;
        Ok(())
    }

    /// Waits until the tensors of the messages that were just `sent` have reached everybody. Returns whether they did.
    pub fn follow(&mut self, frame: u64, sent: u64) -> Result<bool> {
        let before = &self.progress;
        if self.wait_until(TRANSPORT, |now| now.received >= before.received + sent)?.is_none() {
            log::warn!("frame {frame} was lost on its way to the node: {}", self.runtime.middleware.advice_on_losses());
            return Ok(false);
        }
        let mut now = self.wait_for_node(frame)?;
        if now.received > before.received + sent {
            bail!("the node receives frames from another publisher too: stop that, or remap `image`");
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
        let (start, request) = (Instant::now(), ReportDelivery_Request { delivered });
        let answer = call_with(&self.runtime, &self.delivery, &request, || Ok(start.elapsed() < self.patience))?;
        Ok(answer.context("the node no longer answers; its log says why")?.tensors)
    }

    /// Waits until everybody has had the tensor that was sent last.
    fn wait_for_subscribers(&self, frame: u64) -> Result<()> {
        let (readers, patience) = (self.progress.shared_subscribers, self.patience);
        let is_borrowed = |now: &Progress| now.borrowers >= now.shared_subscribers.min(readers);
        self.wait_until(patience, is_borrowed)?.with_context(|| {
            format!(
                "a subscriber of {}/shared has not borrowed frame {frame} after {patience:?}: raise `patience` for a \
                 slow one, and stop any that only listens",
                self.tensor_topic
            )
        })?;
        self.executors.iter().try_for_each(|executor| executor.wait(&self.runtime, frame, patience))
    }
}
