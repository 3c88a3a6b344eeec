//! A publisher of large messages with a thread of its own, so that its subscribers can hold up no other output.

mod cost;
mod history;
mod queue;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::cost::{Cost, thread_time};
use self::history::History;
pub(super) use self::history::Yield;
use self::queue::FrameQueue;
use crate::base::sync::lock;
use crate::pipeline::{Room, Statistics};
use crate::ros::host::{Plain, Publisher};
use crate::ros::runtime::Runtime;

/// For subscribers to take what the old publisher sent, and again to find the new one.
const HANDOVER: Duration = Duration::from_millis(300);
/// How long the last messages are waited for at the end. Cyclone DDS blocks for as long as a subscriber is frozen.
const LAST_CALL: Duration = Duration::from_millis(300);

/// A message, in memory that its maker may use again once it has been sent.
pub(super) struct Parcel<T> {
    pub message: Arc<dyn AsRef<T> + Send + Sync>,
    pub bytes: usize,
    /// Its size if it had the usual number of entries.
    pub usual_bytes: usize,
    /// How many messages its frame gives, if this is the first of them.
    pub starts_frame_of: Option<usize>,
}

pub(super) struct Outlet<T: Plain> {
    shared: Arc<Shared<T>>,
    /// Its thread starts with the first message.
    unstarted: Mutex<Option<Sender<T>>>,
}

struct Shared<T: Plain> {
    topic: String,
    /// Locked while a message is sent, and empty while it is replaced.
    publisher: Mutex<Option<Publisher<T>>>,
    /// The count when the publisher was last free to be asked.
    subscribers: AtomicUsize,
    queue: Mutex<Queue<T>>,
    has_changed: Condvar,
    statistics: Arc<Statistics>,
}

struct Queue<T> {
    parcels: FrameQueue<Parcel<T>>,
    last_added: Instant,
    is_sending: bool,
    is_closed: bool,
}

impl<T> Queue<T> {
    fn is_idle(&self) -> bool {
        self.parcels.len() == 0 && !self.is_sending
    }
}

impl<T: Plain> Outlet<T> {
    /// The items of `room` are frames. `usual_bytes` is the size of a message.
    pub fn new(
        runtime: &Runtime,
        name: &str,
        room: Room,
        frames_give: Yield,
        usual_bytes: usize,
        statistics: Arc<Statistics>,
    ) -> Result<Self> {
        // Half is for the queue here, and half for the middleware's.
        let room = Room { bytes: room.bytes / 2, ..room };
        let history = History::new(room, frames_give, usual_bytes);
        let publisher = runtime.bulk_publisher(name, history.depth)?;
        let queue =
            Queue { parcels: FrameQueue::new(room), last_added: Instant::now(), is_sending: false, is_closed: false };
        let shared = Arc::new(Shared {
            topic: publisher.topic.clone(),
            publisher: Mutex::new(Some(publisher)),
            subscribers: AtomicUsize::new(0),
            queue: Mutex::new(queue),
            has_changed: Condvar::new(),
            statistics,
        });
        let sender = Sender {
            runtime: runtime.clone(),
            name: name.into(),
            history,
            cost: Cost::default(),
            shared: shared.clone(),
        };
        Ok(Self { shared, unstarted: Mutex::new(Some(sender)) })
    }

    pub fn topic(&self) -> &str {
        &self.shared.topic
    }

    /// Never waits.
    pub fn subscribers(&self) -> usize {
        if let Ok(publisher) = self.shared.publisher.try_lock()
            && let Some(publisher) = &*publisher
        {
            self.shared.count_subscribers(publisher);
        }
        self.shared.subscribers.load(Relaxed)
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.shared.queue).is_idle()
    }

    /// Never waits: if the queue is full, the messages of its oldest frame go unsent.
    pub fn send(&self, parcel: Parcel<T>) -> Result<()> {
        if let Some(sender) = lock(&self.unstarted).take() {
            sender.runtime.clone().spawn("outlet", move || sender.run())?;
        }
        let (bytes, starts_frame) = (parcel.bytes, parcel.starts_frame_of.is_some());
        let mut queue = lock(&self.shared.queue);
        self.shared.statistics.count_unsent(queue.parcels.push(parcel, bytes, starts_frame));
        queue.last_added = Instant::now();
        drop(queue);
        self.shared.has_changed.notify_all();
        Ok(())
    }
}

impl<T: Plain> Drop for Outlet<T> {
    fn drop(&mut self) {
        lock(&self.unstarted).take();
        let shared = &self.shared;
        let waited = shared.has_changed.wait_timeout_while(lock(&shared.queue), LAST_CALL, |queue| !queue.is_idle());
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        while queue.parcels.pop().is_some() {
            shared.statistics.count_unsent(1);
        }
        queue.is_closed = true;
        shared.has_changed.notify_all();
        drop(queue);
        // The thread holds the node, which removes its shared memory only when the last holder has gone.
        let start = Instant::now();
        while Arc::strong_count(shared) > 1 && start.elapsed() < LAST_CALL {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl<T: Plain> Shared<T> {
    fn count_subscribers(&self, publisher: &Publisher<T>) -> usize {
        let count = publisher.subscribers();
        self.subscribers.store(count, Relaxed);
        count
    }
}

/// The thread's side.
struct Sender<T: Plain> {
    runtime: Runtime,
    name: String,
    history: History,
    cost: Cost,
    /// Last, so that the runtime is dropped before the outlet sees that the thread has ended.
    shared: Arc<Shared<T>>,
}

impl<T: Plain> Sender<T> {
    fn run(mut self) -> Result<()> {
        while let Some(parcel) = self.next() {
            let rest = self.publish(parcel)?;
            let mut queue = lock(&self.shared.queue);
            queue.is_sending = false;
            self.shared.has_changed.notify_all();
            if !rest.is_zero() {
                // A rest ends with a new message. The small outputs, which share the middleware's lock, have then just gone.
                let end = Instant::now() + rest;
                let is_resting = |queue: &mut Queue<T>| queue.last_added < end && !queue.is_closed;
                drop(self.shared.has_changed.wait_timeout_while(queue, rest * 2, is_resting));
            }
        }
        Ok(())
    }

    fn next(&self) -> Option<Parcel<T>> {
        let is_waiting = |queue: &mut Queue<T>| queue.parcels.len() == 0 && !queue.is_closed;
        let waited = self.shared.has_changed.wait_while(lock(&self.shared.queue), is_waiting);
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        let (parcel, _) = queue.parcels.pop()?;
        queue.is_sending = true;
        Some(parcel)
    }

    /// Returns how long to rest before the next.
    fn publish(&mut self, parcel: Parcel<T>) -> Result<Duration> {
        let mut place = lock(&self.shared.publisher);
        if parcel.starts_frame_of.is_some_and(|messages| self.history.needs_replacing(messages, parcel.usual_bytes)) {
            thread::sleep(HANDOVER);
            // Fast DDS frees a topic's buffers only when its last publisher has gone.
            *place = None;
            let publisher = place.insert(self.runtime.bulk_publisher(&self.name, self.history.depth)?);
            for _ in 0..3 {
                thread::sleep(HANDOVER);
                if publisher.subscribers() >= self.shared.subscribers.load(Relaxed) {
                    break;
                }
            }
        }
        let publisher = place.as_ref().expect("it is replaced under the lock");
        let start = thread_time();
        publisher.publish((*parcel.message).as_ref())?;
        Ok(self.cost.rest_after(thread_time() - start, parcel.bytes, self.shared.count_subscribers(publisher)))
    }
}
