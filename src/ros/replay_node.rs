//! The `replay` node: plays a bag's camera topic into the live node and loses no frame.
//!
//! It starts once the tensors have a subscriber, and sends each frame only when the one before has
//! come back as a `letterbox`. So neither discovery nor a slow machine changes the result.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rclrs::Publisher;
use ros_env::diagnostic_msgs::msg::rmw::DiagnosticArray;

use super::camera_node::{TENSOR_SUBSCRIBERS, TENSOR_TOPIC};
use super::input::{Input, TICK, resolve};
use super::messages::standard::Header;
use super::messages::{Time, ours, sensor};
use super::runtime::{self, Runtime};
use crate::bag::{CameraMessage, Pixels, Recording};
use crate::params::parameters;
use crate::settings::Reliability;

/// A frame that the node refuses never comes back.
const PATIENCE: Duration = Duration::from_secs(5);
/// For subscribers that start together with the first.
const DISCOVERY: Duration = Duration::from_secs(1);

parameters! {
    /// The parameters of the `replay` node.
    pub struct ReplayOptions {
        /// A rosbag2 folder, or an .mcap or .db3 file.
        fixed bag: String = String::new();
        /// The image topic, if the bag has more than one.
        fixed topic: String = String::new();
        /// Speed relative to the recording. 0 for as fast as the node answers.
        fixed rate: f64 = 1.0, 0..=1000;
    }
}

enum Event {
    Converted(Time),
    Stop,
}

#[derive(Debug, thiserror::Error)]
#[error("stopped")]
struct Stopped;

enum Camera {
    Raw(Publisher<sensor::Image>),
    Compressed(Publisher<sensor::CompressedImage>),
}

struct Player {
    camera: Camera,
    tensor_topic: String,
    is_read: Arc<AtomicBool>,
    events: Receiver<Event>,
}

impl Player {
    /// Waits for the frame with this stamp to come back, or just for the time to pass.
    fn wait(&self, time: Duration, stamp: Option<&Time>) -> Result<bool> {
        let start = Instant::now();
        loop {
            match self.events.recv_timeout(time.saturating_sub(start.elapsed())) {
                Ok(Event::Converted(converted)) if Some(&converted) == stamp => return Ok(true),
                Ok(Event::Converted(_)) => {}
                Err(RecvTimeoutError::Timeout) => return Ok(false),
                Ok(Event::Stop) | Err(RecvTimeoutError::Disconnected) => bail!(Stopped),
            }
        }
    }

    fn wait_for_listeners(&self) -> Result<()> {
        let (camera_topic, readers): (_, &dyn Fn() -> _) = match &self.camera {
            Camera::Raw(publisher) => (publisher.topic_name(), &|| publisher.get_subscription_count()),
            Camera::Compressed(publisher) => (publisher.topic_name(), &|| publisher.get_subscription_count()),
        };
        log::info!("waiting until {camera_topic} and {} or one of its sub-topics have subscribers", self.tensor_topic);
        while readers()? == 0 || !self.is_read.load(Relaxed) {
            self.wait(TICK, None)?;
        }
        self.wait(DISCOVERY, None).map(drop)
    }

    fn publish(&self, CameraMessage { header, pixels }: CameraMessage) -> Result<Time> {
        let stamp = Time { sec: header.stamp.sec, nanosec: header.stamp.nanosec };
        let header = Header { stamp: stamp.clone(), frame_id: header.frame_id.into() };
        match (&self.camera, pixels) {
            (Camera::Raw(publisher), Pixels::Raw(it)) => publisher.publish(sensor::Image {
                header,
                height: it.height,
                width: it.width,
                encoding: it.encoding.into(),
                is_bigendian: it.is_bigendian,
                step: it.step,
                data: it.data.into(),
            })?,
            (Camera::Compressed(publisher), Pixels::Compressed { format, data }) => {
                publisher.publish(sensor::CompressedImage { header, format: format.into(), data: data.into() })?;
            }
            _ => unreachable!("the publisher was chosen by the topic's type"),
        }
        Ok(stamp)
    }

    fn play(&self, recording: &Recording, rate: f64) -> Result<()> {
        self.wait_for_listeners()?;
        let (mut previous, mut frames, mut converted) = (None::<(i64, Instant)>, 0, 0);
        let damage = recording.read(|recorded, message| {
            if let Some((then, sent)) = previous.filter(|_| rate > 0.0) {
                let gap =
                    Duration::try_from_secs_f64(recorded.saturating_sub(then) as f64 * 1e-9 / rate).unwrap_or_default();
                self.wait(gap.saturating_sub(sent.elapsed()), None)?;
            }
            previous = Some((recorded, Instant::now()));
            match message {
                Ok(message) => match self.wait(PATIENCE, Some(&self.publish(message)?))? {
                    true => converted += 1,
                    false => log::warn!("frame {frames} gave no tensor; the node's log says why"),
                },
                Err(error) => log::warn!("frame {frames} is skipped: {error:#}"),
            }
            frames += 1;
            Ok(())
        })?;
        damage.iter().for_each(|damage| log::warn!("{damage}"));
        ensure!(converted == frames && frames > 0, "only {converted} of {frames} frames became tensors");
        log::info!("finished: all {frames} frames became tensors");
        Ok(())
    }
}

struct Playing {
    events: mpsc::Sender<Event>,
    thread: Option<thread::JoinHandle<()>>,
    _inputs: [Input; 2],
}

impl Drop for Playing {
    fn drop(&mut self) {
        self.events.send(Event::Stop).ok();
        self.thread.take().map(thread::JoinHandle::join);
    }
}

/// Keeps `is_read` as the node of this topic reports it. This node's own view of the graph will not do: the
/// other one may find a subscriber seconds later, and its tensors would until then go to nobody.
fn watch_subscribers(runtime: &Runtime, tensor_topic: String, is_read: Arc<AtomicBool>) -> Result<Input> {
    let on_report = move |report: DiagnosticArray| {
        for status in report.status.iter() {
            let value = |key| status.values.iter().find(|it| it.key.to_string() == key).map(|it| it.value.to_string());
            if value(TENSOR_TOPIC).is_some_and(|topic| topic == tensor_topic) {
                is_read.store(value(TENSOR_SUBSCRIBERS).is_some_and(|count| count != "0"), Relaxed);
            }
        }
    };
    Input::new(runtime, "/diagnostics", (Reliability::BestEffort, 100), on_report)
}

fn start(runtime: &Runtime) -> Result<Playing> {
    let ReplayOptions { bag, topic, rate } = runtime.load()?;
    let topic = Some(topic.as_str()).filter(|topic| !topic.is_empty());
    let recording = Recording::open(bag.as_ref(), topic).with_context(|| format!("`bag` is {bag:?}"))?;
    let node = &runtime.node;
    let camera = match recording.topic.is_compressed() {
        true => Camera::Compressed(
            node.create_publisher(&format!("{}/compressed", resolve::<sensor::Image>(runtime, "image")?))?,
        ),
        false => Camera::Raw(node.create_publisher("image")?),
    };
    let (sender, events) = mpsc::channel();
    let answers = sender.clone();
    let on_answer = move |letterbox: ours::Letterbox| drop(answers.send(Event::Converted(letterbox.header.stamp)));
    let answers = Input::new(runtime, "letterbox", (Reliability::Reliable, 10), on_answer)?;

    let (tensor_topic, is_read) = (resolve::<ours::Tensor>(runtime, "tensor")?, Arc::default());
    let reports = watch_subscribers(runtime, tensor_topic.clone(), Arc::clone(&is_read))?;

    let player = Player { camera, tensor_topic, is_read, events };
    let stop = runtime.stop.clone();
    let thread = thread::spawn(move || match player.play(&recording, rate) {
        Err(error) if !error.is::<Stopped>() => stop.fail(error),
        _ => stop.finish(),
    });
    Ok(Playing { events: sender, thread: Some(thread), _inputs: [answers, reports] })
}

/// Runs the node until the bag ends.
pub fn main() -> ExitCode {
    runtime::run("replay", start)
}
