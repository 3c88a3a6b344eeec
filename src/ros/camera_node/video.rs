//! The thread that decodes one camera's video. Its pictures then enter the inbox as any other frames do, so the queue's
//! size, `max_rate` and a slow detector drop pictures, and never the packets that later pictures need.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use anyhow::Result;
use log::Level;

use super::state::{Arrival, NodeState};
use crate::base::sync::lock;
use crate::error::VideoError;
use crate::pipeline::{Backlog, FrameOutcome, Room};
use crate::ros::host::{ImageMessage, VIDEO_QUEUE};
use crate::ros::lifecycle::{JoinOnDrop, Lifecycle};
use crate::ros::messages::Time;
use crate::ros::messages::standard::Header;
use crate::ros::runtime::Runtime;
use crate::ros::throttle::Throttle;

/// The usual encoders send a key frame more often than once in so many packets.
const LONGEST_WAIT: u32 = 300;

/// The thread runs until this is dropped.
pub(super) struct VideoInput {
    shared: Arc<Shared>,
    _thread: JoinOnDrop,
}

struct Shared {
    camera: usize,
    topic: String,
    state: Arc<NodeState>,
    room: Room,
    queue: Mutex<Queue>,
    has_changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// Each packet, with whether any are missing just before it.
    packets: Backlog<(Arrival, bool)>,
    is_closed: bool,
}

impl VideoInput {
    pub fn start(runtime: &Runtime, state: Arc<NodeState>, camera: usize, topic: String) -> Result<Self> {
        let room = Room::of(&lock(&state.live).settings.input).for_at_least(VIDEO_QUEUE as usize);
        let shared =
            Arc::new(Shared { camera, topic, state, room, queue: Mutex::default(), has_changed: Condvar::new() });
        let thread = VideoThread {
            shared: shared.clone(),
            lifecycle: runtime.lifecycle.clone(),
            faults: Throttle::new(Throttle::FAULTS),
            waited: 0,
        };
        let thread = runtime.spawn("video", move || {
            thread.run();
            Ok(())
        })?;
        Ok(Self { shared, _thread: runtime.lifecycle.join_on_drop(thread) })
    }

    pub fn topic(&self) -> &str {
        &self.shared.topic
    }

    /// It never waits. A decoder that has fallen a whole queue behind loses that queue, and goes on at a key frame.
    pub fn push(&self, packet: Arrival, mut follows_loss: bool) {
        let mut queue = lock(&self.shared.queue);
        if queue.packets.is_over(self.shared.room) {
            follows_loss = true;
            while let Some(((dropped, _), _)) = queue.packets.pop() {
                self.shared.count(dropped.image.header(), FrameOutcome::QueueFull);
            }
        }
        let bytes = packet.image.bytes();
        queue.packets.push((packet, follows_loss), bytes);
        self.shared.has_changed.notify_one();
    }
}

impl Drop for VideoInput {
    fn drop(&mut self) {
        lock(&self.shared.queue).is_closed = true;
        self.shared.has_changed.notify_one();
    }
}

impl Shared {
    fn pop(&self) -> Option<(Arrival, bool)> {
        let waited = self.has_changed.wait_while(lock(&self.queue), |it| it.packets.is_empty() && !it.is_closed);
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        if queue.is_closed { None } else { queue.packets.pop().map(|(packet, _)| packet) }
    }

    /// For a packet that does not reach the inbox.
    fn count(&self, header: &Header, outcome: FrameOutcome) {
        self.state.note_arrival(self.camera, header);
        self.state.statistics.count(outcome, 1);
    }
}

struct VideoThread {
    shared: Arc<Shared>,
    lifecycle: Lifecycle,
    faults: Throttle,
    /// The packets that have been skipped since the last picture.
    waited: u32,
}

impl VideoThread {
    fn run(mut self) {
        let mut decoder = self.shared.state.decoder.for_video::<(Header, Time)>();
        while let Some((Arrival { image, received }, follows_loss)) = self.shared.pop() {
            let _watched = self.lifecycle.watch("decoding a video");
            if follows_loss {
                decoder.note_loss();
            }
            if let Some(packet) = image.packet() {
                decoder.push(packet, (image.header().clone(), received));
            }
            while let Some(((header, received), picture)) = decoder.pop() {
                match picture {
                    Ok(picture) => {
                        self.waited = 0;
                        let image = ImageMessage::Decoded(header, picture);
                        self.shared.state.receive_frame(self.shared.camera, Arrival { image, received });
                    }
                    Err(cause) => self.skip(&header, cause),
                }
            }
        }
    }

    fn skip(&mut self, header: &Header, cause: VideoError) {
        let shared @ Shared { topic, .. } = &*self.shared;
        let is_waiting = !cause.is_lasting() && !matches!(cause, VideoError::Damaged(_));
        shared.count(header, if is_waiting { FrameOutcome::NoKeyFrame } else { FrameOutcome::Malformed });
        self.waited = self.waited.saturating_add(1);
        let mut problem = format!("dropped a frame from {topic}: {cause}");
        if is_waiting && self.waited > LONGEST_WAIT {
            problem += ". Have the sender repeat its key frames, as IDR pictures with their parameter sets";
        }
        self.faults.log(Level::Warn, &problem);
        shared.state.frame_problems.note(shared.camera, topic, &Err(cause.into()));
    }
}
