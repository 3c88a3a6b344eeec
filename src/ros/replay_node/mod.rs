//! The `replay` node: plays a bag's cameras into the live node, and fails unless every reader had every tensor.
//!
//! It sends each batch's frames only when the [`Audience`] is done with the one before. So neither discovery nor a slow
//! detector changes the result.

mod audience;
mod calls;
mod cameras;
mod executors;

use std::process::ExitCode;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rclrs::Node;

use self::audience::Audience;
use self::cameras::Cameras;
use super::process;
use super::runtime::Runtime;
use crate::bag::{Choice, Playlist, Recording};
use crate::params::{self, Loaded, Source, parameters};
use crate::pipeline::settings::Settings;

parameters! {
    /// The parameters of the `replay` node.
    pub struct ReplayOptions {
        /// A rosbag2 folder, or an .mcap or .db3 file.
        fixed bag: String = String::new();
        /// The image topic, if the bag has more than one and the node has one camera.
        fixed topic: String = String::new();
        /// The calibration's topic in the bag, if it is not beside the image topic.
        fixed camera_info_topic: String = String::new();
        /// Speed relative to the recording, at most. 0 for as fast as the readers follow.
        fixed rate: f64 = 1.0, 0..=1000;
        /// Seconds that a reader may take over one tensor before the replay fails.
        fixed patience: f64 = 30.0, 0.1..=1_000_000.0;
    }
}

/// The bag's frames as the node with these `parameters` would batch them.
fn playlist(
    recording: Recording,
    parameters: Vec<Source>,
    read: &[String],
    options: &ReplayOptions,
) -> Result<Playlist> {
    let mut settings: Settings = params::load(&parameters, params::Node::Named("/"), &mut drop)?;
    ensure!(!settings.cameras.use_regions, "the node has `use_regions`: point `tensor` at the one before its detector");
    if !settings.cameras.image_topics.is_empty() && read.iter().all(|topic| recording.has_camera(topic)) {
        settings.cameras.image_topics = read.into();
    }
    let [topic, camera_info] =
        [&options.topic, &options.camera_info_topic].map(|it| Some(&**it).filter(|it| !it.is_empty()));
    let playlist =
        Playlist::new(recording, &settings, &settings.to_recipe()?, Choice { topic, camera_info, regions: None })?;
    ensure!(playlist.cameras.len() == read.len(), "the node needs all of {}, so play them all", read.join(", "));
    Ok(playlist)
}

fn play(runtime: &Runtime, node: &Node, recording: Recording, options: &ReplayOptions) -> Result<()> {
    let mut audience = Audience::new(runtime, node, Duration::from_secs_f64(options.patience))?;
    let described = audience.ask_for_settings()?;
    let parameters = described.parameters.iter().map(|rule| Source::Override(rule.to_string())).collect();
    let read: Vec<_> = described.image_topics.iter().map(ToString::to_string).collect();
    let playlist =
        playlist(recording, parameters, &read, options).with_context(|| format!("`bag` is {:?}", options.bag))?;
    let cameras = Cameras::new(runtime, &playlist, &described)?;
    audience.gather(|| cameras.are_heard())?;

    let (mut previous, mut frames, mut converted) = (None::<(i64, Instant)>, 0, 0);
    let damage = playlist.play(&mut |recorded, work| {
        if let Some((then, sent)) = previous.filter(|_| options.rate > 0.0) {
            let seconds = recorded.saturating_sub(then) as f64 * 1e-9 / options.rate;
            calls::sleep(
                runtime,
                Duration::try_from_secs_f64(seconds).unwrap_or_default().saturating_sub(sent.elapsed()),
            )?;
        }
        previous = Some((recorded, Instant::now()));
        calls::sleep(runtime, Duration::ZERO)?;
        let work = work.and_then(|work| cameras.check_calibrations(&work).map(|()| work));
        let has_frame: Vec<_> = work.iter().flat_map(|work| &work.frames).map(|(_, shot)| shot.is_some()).collect();
        audience.check_attendance(frames, Some(&has_frame))?;
        match work {
            Ok(work) => {
                cameras.publish(&work)?;
                converted += u64::from(audience.follow(frames, work.new_frames() as u64)?);
            }
            Err(error) => log::warn!("frame {frames} is skipped: {error:#}"),
        }
        frames += 1;
        Ok(())
    })?;
    audience.check_attendance(frames, None)?;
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
    // A bag without an index is read whole here.
    let recording = runtime.lifecycle.unwatched(|| Recording::open(options.bag.as_ref()));
    let recording = recording.with_context(|| format!("`bag` is {:?}", options.bag))?;
    let (runtime, node) = (runtime.clone(), node.clone());
    let thread = thread::spawn(move || match play(&runtime, &node, recording, &options) {
        Ok(()) => runtime.lifecycle.close(),
        Err(error) => runtime.lifecycle.fail(error),
    });
    Ok(Playing(Some(thread)))
}

/// Runs the node until the bag ends.
pub fn main() -> ExitCode {
    process::run("replay", start)
}
