//! A publisher of large messages with a thread of its own, so that its subscribers can hold up no other output.

mod backoff;
mod history;
mod queue;

use std::borrow::Borrow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::backoff::{Backoff, thread_time};
use self::history::HistoryDepth;
pub(super) use self::history::MessagesPerFrame;
use self::queue::FrameQueue;
use crate::base::sync::lock;
use crate::pipeline::{Room, Statistics};
use crate::ros::host::{Plain, Publisher};
use crate::ros::runtime::Runtime;

/// For subscribers to take what the old publisher sent, and again to find the new one.
const HANDOVER: Duration = Duration::from_millis(300);
/// How long the last messages are waited for at the end. Cyclone DDS blocks for as long as a subscriber is frozen.
const CLOSING_TIMEOUT: Duration = Duration::from_millis(300);

/// A message, in memory that its maker may use again once it has been sent.
pub(super) struct Outgoing<T> {
    pub message: Arc<dyn Borrow<T> + Send + Sync>,
    pub bytes: usize,
    /// Its size if it had the usual number of entries.
    pub usual_bytes: usize,
    /// How many messages its frame gives, if this is the first of them.
    pub starts_frame_of: Option<usize>,
}

/// What the node's queued publishers have in common.
pub(super) struct QueueSettings<'a> {
    pub runtime: &'a Runtime,
    /// Its items are frames.
    pub room: Room,
    pub per_frame: MessagesPerFrame,
    pub statistics: &'a Arc<Statistics>,
}

pub(super) struct QueuedPublisher<T: Plain> {
    state: Arc<PublisherState<T>>,
    /// Its thread starts with the first message.
    unstarted: Mutex<Option<PublisherThread<T>>>,
}

struct PublisherState<T: Plain> {
    topic: String,
    /// Locked while a message is sent, and empty while it is replaced.
    publisher: Mutex<Option<Publisher<T>>>,
    /// The count when the publisher was last free to be asked.
    subscribers: AtomicUsize,
    queue: Mutex<SendQueue<T>>,
    has_changed: Condvar,
    statistics: Arc<Statistics>,
}

struct SendQueue<T> {
    messages: FrameQueue<Outgoing<T>>,
    last_added: Instant,
    is_sending: bool,
    is_closed: bool,
}

impl<T> SendQueue<T> {
    fn is_idle(&self) -> bool {
        self.messages.len() == 0 && !self.is_sending
    }
}

impl<T: Plain> QueuedPublisher<T> {
    /// `usual_bytes` is the size of a message.
    pub fn new(settings: &QueueSettings, name: &str, usual_bytes: usize) -> Result<Self> {
        let &QueueSettings { runtime, room, per_frame, statistics } = settings;
        // Half is for the queue here, and half for the middleware's.
        let room = Room { bytes: room.bytes / 2, ..room };
        let history = HistoryDepth::new(room, per_frame, usual_bytes);
        let publisher = runtime.bulk_publisher(name, history.depth)?;
        let queue = SendQueue {
            messages: FrameQueue::new(room),
            last_added: Instant::now(),
            is_sending: false,
            is_closed: false,
        };
        let state = Arc::new(PublisherState {
            topic: publisher.topic.clone(),
            publisher: Mutex::new(Some(publisher)),
            subscribers: AtomicUsize::new(0),
            queue: Mutex::new(queue),
            has_changed: Condvar::new(),
            statistics: statistics.clone(),
        });
        let thread = PublisherThread { runtime: runtime.clone(), name: name.into(), history, state: state.clone() };
        Ok(Self { state, unstarted: Mutex::new(Some(thread)) })
    }

    pub fn topic(&self) -> &str {
        &self.state.topic
    }

    /// Never waits.
    pub fn subscribers(&self) -> usize {
        if let Ok(publisher) = self.state.publisher.try_lock()
            && let Some(publisher) = &*publisher
        {
            self.state.count_subscribers(publisher);
        }
        self.state.subscribers.load(Relaxed)
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.state.queue).is_idle()
    }

    /// Never waits: if the queue is full, the messages of its oldest frame go unsent.
    pub fn send(&self, outgoing: Outgoing<T>) -> Result<()> {
        if let Some(thread) = lock(&self.unstarted).take() {
            thread.runtime.clone().spawn("publisher", move || thread.run())?;
        }
        let (bytes, starts_frame) = (outgoing.bytes, outgoing.starts_frame_of.is_some());
        let mut queue = lock(&self.state.queue);
        let dropped = queue.messages.push(outgoing, bytes, starts_frame);
        self.state.statistics.update(|totals| totals.unsent += dropped as u64);
        queue.last_added = Instant::now();
        drop(queue);
        self.state.has_changed.notify_all();
        Ok(())
    }
}

impl<T: Plain> Drop for QueuedPublisher<T> {
    fn drop(&mut self) {
        lock(&self.unstarted).take();
        let state = &self.state;
        let waited =
            state.has_changed.wait_timeout_while(lock(&state.queue), CLOSING_TIMEOUT, |queue| !queue.is_idle());
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        while queue.messages.pop().is_some() {
            state.statistics.update(|totals| totals.unsent += 1);
        }
        queue.is_closed = true;
        state.has_changed.notify_all();
        drop(queue);
        // The thread holds the node, which removes its shared memory only when the last holder has gone.
        let start = Instant::now();
        while Arc::strong_count(state) > 1 && start.elapsed() < CLOSING_TIMEOUT {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl<T: Plain> PublisherState<T> {
    fn count_subscribers(&self, publisher: &Publisher<T>) -> usize {
        let count = publisher.subscribers();
        self.subscribers.store(count, Relaxed);
        count
    }
}

struct PublisherThread<T: Plain> {
    runtime: Runtime,
    name: String,
    history: HistoryDepth,
    /// Last, so that the runtime is dropped before the `QueuedPublisher` sees that the thread has ended.
    state: Arc<PublisherState<T>>,
}

impl<T: Plain> PublisherThread<T> {
    fn run(mut self) -> Result<()> {
        let mut backoff = Backoff::default();
        while let Some(outgoing) = self.next() {
            let pause = self.publish(outgoing, &mut backoff)?;
            let mut queue = lock(&self.state.queue);
            queue.is_sending = false;
            self.state.has_changed.notify_all();
            if !pause.is_zero() {
                // It goes on just after the converter has queued a message. The small outputs need the same lock in the
                // middleware, and have then just been sent.
                let end = Instant::now() + pause;
                let is_pausing = |queue: &mut SendQueue<T>| queue.last_added < end && !queue.is_closed;
                drop(self.state.has_changed.wait_timeout_while(queue, pause * 2, is_pausing));
            }
        }
        Ok(())
    }

    /// Waits for the next message, or for the queue to be closed.
    fn next(&self) -> Option<Outgoing<T>> {
        let is_waiting = |queue: &mut SendQueue<T>| queue.messages.len() == 0 && !queue.is_closed;
        let waited = self.state.has_changed.wait_while(lock(&self.state.queue), is_waiting);
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        let outgoing = queue.messages.pop()?;
        queue.is_sending = true;
        Some(outgoing)
    }

    /// Returns how long to pause before the next.
    fn publish(&mut self, outgoing: Outgoing<T>, backoff: &mut Backoff) -> Result<Duration> {
        let mut place = lock(&self.state.publisher);
        if outgoing.starts_frame_of.is_some_and(|messages| self.history.needs_replacing(messages, outgoing.usual_bytes))
        {
            thread::sleep(HANDOVER);
            // Fast DDS frees a topic's buffers only when its last publisher has gone.
            *place = None;
            let publisher = place.insert(self.runtime.bulk_publisher(&self.name, self.history.depth)?);
            for _ in 0..3 {
                thread::sleep(HANDOVER);
                if publisher.subscribers() >= self.state.subscribers.load(Relaxed) {
                    break;
                }
            }
        }
        let publisher = place.as_ref().expect("it is replaced under the lock");
        let start = thread_time();
        publisher.publish((*outgoing.message).borrow())?;
        Ok(backoff.pause_after(thread_time() - start, outgoing.bytes, self.state.count_subscribers(publisher)))
    }
}
