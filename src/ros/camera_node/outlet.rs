//! A publisher of large messages with a thread of its own, so that its subscribers can hold up no other output.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};

use crate::base::limits;
use crate::base::sync::lock;
use crate::pipeline::{Backlog, Room, Statistics};
use crate::ros::host::{Plain, Publisher};
use crate::ros::runtime::Runtime;

/// For subscribers to take what the old publisher sent, and again to find the new one.
const HANDOVER: Duration = Duration::from_millis(300);
/// How long the last messages are waited for at the end. Cyclone DDS blocks for as long as a subscriber is frozen.
const LAST_CALL: Duration = Duration::from_millis(300);

/// A message, in memory that its maker may use again once it has been sent.
pub(super) type Parcel<T> = Arc<dyn AsRef<T> + Send + Sync>;

pub(super) struct Outlet<T: Plain>(Arc<Shared<T>>);

struct Shared<T: Plain> {
    topic: String,
    /// Half of it for the queue here, and half for the middleware's.
    room: Room,
    /// Locked while a message is sent, and empty while it is replaced.
    publisher: Mutex<Option<Publisher<T>>>,
    /// The count when the publisher was last free to be asked.
    subscribers: AtomicUsize,
    /// The size that the middleware should keep room for.
    usual_bytes: AtomicUsize,
    /// The most messages that one frame has given.
    largest_burst: AtomicUsize,
    queue: Mutex<Queue<T>>,
    has_changed: Condvar,
    statistics: Arc<Statistics>,
}

struct Queue<T> {
    parcels: Backlog<Parcel<T>>,
    last_added: Instant,
    is_sending: bool,
    is_closed: bool,
}

impl<T> Queue<T> {
    fn is_idle(&self) -> bool {
        self.parcels.is_empty() && !self.is_sending
    }
}

impl<T: Plain> Outlet<T> {
    /// `expected_bytes` is the size of a message.
    pub fn new(
        runtime: &Runtime,
        name: &str,
        room: Room,
        expected_bytes: usize,
        statistics: Arc<Statistics>,
    ) -> Result<Self> {
        let room = Room { bytes: room.bytes / 2, ..room };
        let depth = room.for_items_of(expected_bytes);
        let publisher = runtime.publisher(name, depth)?;
        let shared = Arc::new(Shared {
            topic: publisher.topic.clone(),
            room,
            publisher: Mutex::new(Some(publisher)),
            subscribers: AtomicUsize::new(0),
            usual_bytes: AtomicUsize::new(expected_bytes),
            largest_burst: AtomicUsize::new(1),
            queue: Mutex::new(Queue {
                parcels: Backlog::default(),
                last_added: Instant::now(),
                is_sending: false,
                is_closed: false,
            }),
            has_changed: Condvar::new(),
            statistics,
        });
        let history = History { depth, largest: 0, smaller_in_a_row: 0 };
        let sender = Sender {
            shared: shared.clone(),
            runtime: runtime.clone(),
            name: name.into(),
            history,
            cost: Cost::default(),
        };
        runtime.spawn("outlet", move || sender.run())?;
        Ok(Self(shared))
    }

    pub fn topic(&self) -> &str {
        &self.0.topic
    }

    /// Never waits.
    pub fn subscribers(&self) -> usize {
        if let Ok(publisher) = self.0.publisher.try_lock()
            && let Some(publisher) = &*publisher
        {
            self.0.count_subscribers(publisher);
        }
        self.0.subscribers.load(Relaxed)
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.0.queue).is_idle()
    }

    /// Makes room for a frame that gives this many messages at once, as far as [`burst_limit`] allows.
    pub fn expect_burst(&self, messages: usize) {
        self.0.largest_burst.fetch_max(messages, Relaxed);
    }

    /// Never waits: if the queue is full, its oldest message goes unsent.
    /// `usual_bytes` is the size with the most entries so far, so that a change in their number causes no pause.
    pub fn send(&self, parcel: Parcel<T>, bytes: usize, usual_bytes: usize) {
        self.0.usual_bytes.store(usual_bytes, Relaxed);
        let mut queue = lock(&self.0.queue);
        queue.parcels.push(parcel, bytes);
        queue.last_added = Instant::now();
        while queue.parcels.pop_surplus(self.0.room_for(usual_bytes.max(bytes)).0).is_some() {
            self.0.statistics.note_unsent();
        }
        drop(queue);
        self.0.has_changed.notify_all();
    }
}

impl<T: Plain> Drop for Outlet<T> {
    fn drop(&mut self) {
        let waited = self.0.has_changed.wait_timeout_while(lock(&self.0.queue), LAST_CALL, |queue| !queue.is_idle());
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        while queue.parcels.pop().is_some() {
            self.0.statistics.note_unsent();
        }
        queue.is_closed = true;
        self.0.has_changed.notify_all();
        drop(queue);
        // The thread holds the node, which removes its shared memory only when the last holder has gone.
        let start = Instant::now();
        while Arc::strong_count(&self.0) > 1 && start.elapsed() < LAST_CALL {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// How many messages of this size an outlet can keep of one frame, whatever its room is.
pub(super) fn burst_limit(bytes: usize) -> usize {
    Room { items: limits::BATCH, bytes: limits::TENSOR_BYTES as usize }.for_items_of(bytes)
}

impl<T: Plain> Shared<T> {
    /// The room for messages of this size, and the burst that it has been widened to hold.
    fn room_for(&self, bytes: usize) -> (Room, usize) {
        let burst = self.largest_burst.load(Relaxed).min(burst_limit(bytes));
        (Room { items: self.room.items.max(burst), bytes: self.room.bytes.max(burst * bytes) }, burst)
    }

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
        while let Some((parcel, bytes)) = self.next() {
            let rest = self.publish(parcel, bytes)?;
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

    fn next(&self) -> Option<(Parcel<T>, usize)> {
        let waiting = |queue: &mut Queue<T>| queue.parcels.is_empty() && !queue.is_closed;
        let mut queue = self
            .shared
            .has_changed
            .wait_while(lock(&self.shared.queue), waiting)
            .unwrap_or_else(PoisonError::into_inner);
        queue.parcels.pop().inspect(|_| queue.is_sending = true)
    }

    /// Returns how long to rest before the next.
    fn publish(&mut self, parcel: Parcel<T>, bytes: usize) -> Result<Duration> {
        let mut place = lock(&self.shared.publisher);
        let usual_bytes = self.shared.usual_bytes.load(Relaxed).max(bytes);
        let (room, burst) = self.shared.room_for(usual_bytes);
        if self.history.needs_replacing(usual_bytes, room, burst) {
            thread::sleep(HANDOVER);
            // Fast DDS frees a topic's buffers only when its last publisher has gone.
            *place = None;
            let publisher = place.insert(self.runtime.publisher(&self.name, self.history.depth)?);
            for _ in 0..3 {
                thread::sleep(HANDOVER);
                if publisher.subscribers() >= self.shared.subscribers.load(Relaxed) {
                    break;
                }
            }
        }
        let publisher = place.as_ref().expect("it is replaced under the lock");
        let start = thread_time();
        publisher.publish((*parcel).as_ref())?;
        Ok(self.cost.rest_after(thread_time() - start, bytes, self.shared.count_subscribers(publisher)))
    }
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The messages that the middleware keeps for subscribers that are behind. It bounds them only in number, and it
/// keeps their memory, so the publisher is replaced when their size changes a great deal.
struct History {
    depth: usize,
    largest: usize,
    smaller_in_a_row: usize,
}

impl History {
    /// Messages smaller than this are not worth a pause in the stream.
    const WORTH_FREEING: usize = 16 << 20;
    /// So that sizes that take turns cause no replacement each time.
    const SMALLER_IN_A_ROW: usize = 16;

    fn needs_replacing(&mut self, bytes: usize, room: Room, burst: usize) -> bool {
        self.largest = self.largest.max(bytes);
        self.smaller_in_a_row = if bytes <= self.largest / 4 { self.smaller_in_a_row + 1 } else { 0 };
        let has_grown = self.depth < burst || (self.depth > 1 && self.depth * bytes > room.bytes * 3 / 2);
        let has_shrunk = self.smaller_in_a_row >= Self::SMALLER_IN_A_ROW && self.largest >= Self::WORTH_FREEING;
        if has_grown || has_shrunk {
            *self = Self { depth: room.for_items_of(bytes), largest: bytes, smaller_in_a_row: 0 };
        }
        has_grown || has_shrunk
    }
}

/// The CPU time that publishing takes. Until Fast DDS gives up on a dead subscriber, it makes and removes that
/// subscriber's port for each 64 KB, which takes most of a core.
#[derive(Default)]
struct Cost {
    /// The message size and the subscribers that the times are for.
    of: (usize, usize),
    least: Duration,
    dear_in_a_row: u32,
    last_cheap: Option<Instant>,
}

impl Cost {
    const DEAR: Duration = Duration::from_millis(5);
    /// Fast DDS has given up on a dead subscriber by then.
    const LEASE: Duration = Duration::from_secs(25);

    /// Where the only subscriber seems to be dead, the time that leaves the CPU to the other outputs' readers.
    fn rest_after(&mut self, time: Duration, bytes: usize, subscribers: usize) -> Duration {
        let is_new_normal = self.dear_in_a_row > 0 && self.last_cheap.is_none_or(|time| time.elapsed() > Self::LEASE);
        if self.of != (bytes, subscribers) || is_new_normal {
            *self = Self { of: (bytes, subscribers), least: time, ..Self::default() };
        }
        self.least = self.least.min(time);
        self.dear_in_a_row = if time > Self::DEAR.max(self.least * 3) { self.dear_in_a_row + 1 } else { 0 };
        if self.dear_in_a_row == 0 {
            self.last_cheap = Some(Instant::now());
        }
        if subscribers == 1 && self.dear_in_a_row >= 5 {
            (time * 15).min(Duration::from_secs(1))
        } else {
            Duration::ZERO
        }
    }
}
