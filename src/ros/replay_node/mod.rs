//! The `replay` node: plays a bag's cameras into the live node, and fails unless every reader had every tensor.
//!
//! It sends each batch's frames only when the node and its subscribers are done with the one before. So neither discovery nor a slow
//! detector changes the result.

mod calls;
mod cameras;
mod handshake;
mod subscriber;
mod video;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rclrs::Node;
use ros_env::image_to_tensor_msgs::srv::rmw::GetProgress_Response as Progress;

use self::cameras::PlayedRig;
use self::handshake::Handshake;
use super::lifecycle::JoinOnDrop;
use super::process;
use super::runtime::Runtime;
use super::subscription::REPLAY_NODE;
use crate::bag::{BatchReader, Recording, TopicSelection};
use crate::params::{self, Loaded, Source, parameters};
use crate::settings::Settings;

parameters! {
    /// The parameters of the `replay` node.
    pub struct ReplayOptions {
        /// A rosbag2 folder, or an .mcap or .db3 file.
        fixed bag: String = String::new();
        /// The image topic, if the bag has more than one and the node has one camera.
        fixed topic: String = String::new();
        /// The calibration's topic in the bag, if it is not beside the image topic.
        fixed camera_info_topic: String = String::new();
        /// Speed relative to the recording, at most. 0 for as fast as the readers allow.
        fixed rate: f64 = 1.0, 0..=1000;
        /// Seconds that a reader may take over one tensor before the replay fails.
        fixed patience: f64 = 30.0, 0.1..=1_000_000.0;
    }
}

/// The bag's frames as this `node` would batch them.
fn batches(recording: Recording, node: &Progress, options: &ReplayOptions) -> Result<BatchReader> {
    let parameters: Vec<_> = node.parameters.iter().map(|rule| Source::Override(rule.to_string())).collect();
    let read: Vec<_> = node.image_topics.iter().map(ToString::to_string).collect();
    let mut settings: Settings = params::load(&parameters, params::Node::Named("/"), &mut drop)?;
    ensure!(!settings.cameras.use_regions, "the node has `use_regions`: point `tensor` at the one before its detector");
    if !settings.cameras.image_topics.is_empty() && read.iter().all(|topic| recording.has_camera(topic)) {
        settings.cameras.image_topics = read.clone();
    }
    let topic = Some(options.topic.clone()).filter(|it| !it.is_empty());
    let camera_info = Some(options.camera_info_topic.clone()).filter(|it| !it.is_empty());
    let selection = TopicSelection { topic, camera_info, regions: None };
    let batches = BatchReader::new(recording, &settings, &settings.to_recipe()?, &selection)?;
    ensure!(batches.cameras.len() == read.len(), "the node needs all of {}, so play them all", read.join(", "));
    Ok(batches)
}

fn play(runtime: &Runtime, node: &Node, recording: Recording, options: &ReplayOptions) -> Result<()> {
    let mut handshake = Handshake::new(runtime, node, Duration::from_secs_f64(options.patience))?;
    let described = handshake.wait_for_answer(true)?;
    let batches = batches(recording, &described, options).with_context(|| format!("`bag` is {:?}", options.bag))?;
    let mut cameras = PlayedRig::new(runtime, &batches, &described)?;
    handshake.wait_for_discovery(|| cameras.are_heard())?;

    let mut previous = None::<(i64, Instant)>;
    let mut frames = 0;
    let mut converted = 0;
    let damage = batches.play(&mut |recorded, set| {
        let mut wait = Duration::ZERO;
        if let Some((recorded_before, sent)) = previous.filter(|_| options.rate > 0.0) {
            let seconds = recorded.saturating_sub(recorded_before) as f64 * 1e-9 / options.rate;
            wait = Duration::try_from_secs_f64(seconds).unwrap_or_default().saturating_sub(sent.elapsed());
        }
        calls::sleep(runtime, wait)?;
        previous = Some((recorded, Instant::now()));
        let set = set.and_then(|set| cameras.check_calibrations(&set).map(|()| set));
        let has_frame: Vec<_> = set.iter().flat_map(|set| &set.frames).map(|(_, frame)| frame.is_some()).collect();
        handshake.check_subscribers(frames, Some(&has_frame))?;
        match set {
            Ok(set) => {
                cameras.publish(&set)?;
                converted += u64::from(handshake.wait_for_batch(frames, set.new_frames() as u64)?);
            }
            Err(error) => log::warn!("frame {frames} is skipped: {error:#}"),
        }
        frames += 1;
        Ok(())
    })?;
    handshake.check_subscribers(frames, None)?;
    damage.into_iter().for_each(|damage| handshake.note_loss(damage));
    ensure!(converted == frames && frames > 0, "only {converted} of {frames} frames became tensors");
    ensure!(handshake.losses.is_empty(), "the replay is not whole: {}", Vec::from_iter(handshake.losses).join("; "));
    log::info!("finished: all {frames} frames became tensors");
    Ok(())
}

fn start(runtime: &Runtime, node: &Node, loaded: Loaded<ReplayOptions>) -> Result<JoinOnDrop> {
    let options = loaded.parameters;
    // A bag without an index is read whole here.
    let recording = runtime.lifecycle.unwatched(|| Recording::open(options.bag.as_ref()));
    let recording = recording.with_context(|| format!("`bag` is {:?}", options.bag))?;
    let (player, node) = (runtime.clone(), node.clone());
    let thread = runtime.spawn("player", move || {
        play(&player, &node, recording, &options)?;
        player.lifecycle.close();
        Ok(())
    })?;
    Ok(runtime.lifecycle.join_on_drop(thread))
}

/// Runs the node until the bag ends.
pub fn main() -> ExitCode {
    process::run(REPLAY_NODE, start)
}
