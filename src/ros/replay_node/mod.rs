//! The `replay` node: plays a bag's camera topic into the live node, and fails unless every reader had every tensor.
//!
//! It sends each frame only when the [`Audience`] is done with the one before. So neither discovery nor a slow
//! detector changes the result.

mod audience;
mod calls;

use std::process::ExitCode;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rclrs::Node;

use self::audience::Audience;
use super::host::Publisher;
use super::messages::standard::Header;
use super::messages::{Time, sensor};
use super::process;
use super::runtime::Runtime;
use crate::bag::{CameraMessage, Pixels, Recording};
use crate::params::{Loaded, parameters};

parameters! {
    /// The parameters of the `replay` node.
    pub struct ReplayOptions {
        /// A rosbag2 folder, or an .mcap or .db3 file.
        fixed bag: String = String::new();
        /// The image topic, if the bag has more than one.
        fixed topic: String = String::new();
        /// Speed relative to the recording, at most. 0 for as fast as the readers follow.
        fixed rate: f64 = 1.0, 0..=1000;
        /// Seconds that a reader may take over one tensor before the replay fails.
        fixed patience: f64 = 30.0, 0.1..=1_000_000.0;
    }
}

enum Camera {
    Raw(Publisher<sensor::Image>),
    /// On the topic itself and on its sub-topic, so that the node hears it with either `image_transport`.
    Compressed([Publisher<sensor::CompressedImage>; 2]),
}

impl Camera {
    fn new(runtime: &Runtime, is_compressed: bool) -> Result<Self> {
        const DEPTH: usize = 1;
        if !is_compressed {
            return Ok(Self::Raw(runtime.publisher("image", DEPTH)?));
        }
        let below = format!("{}/compressed", runtime.host.resolve("image")?);
        Ok(Self::Compressed([runtime.publisher("image", DEPTH)?, runtime.publisher(&below, DEPTH)?]))
    }

    fn is_heard(&self) -> bool {
        match self {
            Self::Raw(publisher) => publisher.is_wanted(),
            Self::Compressed(publishers) => publishers.iter().any(|it| it.is_wanted()),
        }
    }

    fn publish(&self, CameraMessage { header, pixels }: CameraMessage) -> Result<()> {
        let stamp = Time { sec: header.stamp.sec, nanosec: header.stamp.nanosec };
        let header = Header { stamp, frame_id: header.frame_id.into() };
        match (self, pixels) {
            (Self::Raw(publisher), Pixels::Raw(it)) => publisher.publish(&sensor::Image {
                header,
                height: it.height,
                width: it.width,
                encoding: it.encoding.into(),
                is_bigendian: it.is_bigendian,
                step: it.step,
                data: it.data.into(),
            })?,
            (Self::Compressed(publishers), Pixels::Compressed { format, data }) => {
                let message = sensor::CompressedImage { header, format: format.into(), data: data.into() };
                publishers.iter().try_for_each(|publisher| publisher.publish(&message))?;
            }
            _ => unreachable!("the publisher was chosen by the topic's type"),
        }
        Ok(())
    }
}

fn play(runtime: &Runtime, node: &Node, recording: &Recording, camera: &Camera, options: &ReplayOptions) -> Result<()> {
    let mut audience =
        Audience::gather(runtime, node, Duration::from_secs_f64(options.patience), || camera.is_heard())?;
    let (mut previous, mut frames, mut converted) = (None::<(i64, Instant)>, 0, 0);
    let damage = recording.read(|recorded, message| {
        if let Some((then, sent)) = previous.filter(|_| options.rate > 0.0) {
            let seconds = recorded.saturating_sub(then) as f64 * 1e-9 / options.rate;
            calls::sleep(
                runtime,
                Duration::try_from_secs_f64(seconds).unwrap_or_default().saturating_sub(sent.elapsed()),
            )?;
        }
        previous = Some((recorded, Instant::now()));
        calls::sleep(runtime, Duration::ZERO)?;
        audience.check_attendance(frames, false)?;
        match message {
            Ok(message) => {
                camera.publish(message)?;
                converted += u64::from(audience.follow(frames)?);
            }
            Err(error) => log::warn!("frame {frames} is skipped: {error:#}"),
        }
        frames += 1;
        Ok(())
    })?;
    audience.check_attendance(frames, true)?;
    damage.into_iter().for_each(|damage| audience.note_loss(damage));
    ensure!(converted == frames && frames > 0, "only {converted} of {frames} frames became tensors");
    ensure!(audience.losses.is_empty(), "the replay is not whole: {}", Vec::from_iter(audience.losses).join("; "));
    log::info!("finished: all {frames} frames became tensors");
    Ok(())
}

struct Playing(Option<JoinHandle<()>>);

impl Drop for Playing {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}

fn start(runtime: &Runtime, node: &Node, Loaded { parameters: options, .. }: Loaded<ReplayOptions>) -> Result<Playing> {
    let topic = Some(options.topic.as_str()).filter(|topic| !topic.is_empty());
    let recording =
        Recording::open(options.bag.as_ref(), topic).with_context(|| format!("`bag` is {:?}", options.bag))?;
    let (camera, runtime, node) =
        (Camera::new(runtime, recording.topic.is_compressed())?, runtime.clone(), node.clone());
    let thread = thread::spawn(move || match play(&runtime, &node, &recording, &camera, &options) {
        Ok(()) => runtime.stop.finish(),
        Err(error) => runtime.stop.fail(error),
    });
    Ok(Playing(Some(thread)))
}

/// Runs the node until the bag ends.
pub fn main() -> ExitCode {
    process::run("replay", start)
}
