//! A recording's frames, batched as the node would batch them. Each arrives at the time at which it was recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::message::{self, CameraMessage};
use super::{Choice, Recording, Topic};
use crate::pipeline::settings::{OnMissing, Settings};
use crate::pipeline::{Arrived, Batcher, Calibrated, Calibrations, Demand, Nanos, Room, Work};
use crate::recipe::Recipe;

/// Nothing offline falls behind, so the matcher should never drop a batch for the sake of a short queue.
const SHORTEST_QUEUE: usize = 64;

pub(crate) struct Playlist {
    recording: Recording,
    pub cameras: Vec<Camera>,
    regions: Option<Topic>,
    settings: Settings,
}

pub(crate) struct Camera {
    /// Its place in `image_topics`.
    pub number: usize,
    pub topic: Topic,
    /// Read only where `rectify` needs it.
    pub info_topic: Option<Topic>,
}

/// A camera's message, with the `camera_info` that describes it.
pub(crate) type Shot<'a> = Calibrated<CameraMessage<'a>>;

/// Takes a batch, or why a message is unreadable, with its time of recording.
type OnBatch<'a> = &'a mut dyn FnMut(i64, Result<Work<Shot>>) -> Result<()>;

impl Playlist {
    pub fn new(recording: Recording, settings: &Settings, recipe: &Recipe, choice: Choice) -> Result<Self> {
        let chosen = choice.cameras(&recording.topics, settings)?;
        let need_info = chosen.iter().filter(|(number, _)| recipe.camera_at(*number).needs_camera_info()).count();
        ensure!(need_info < 2 || choice.camera_info.is_none(), "--camera-info is for one camera: add --topic");
        ensure!(
            need_info > 0 || choice.camera_info.is_none(),
            "a camera_info topic is named, but it is read only with `rectify`, and without `camera_info_url`"
        );
        ensure!(settings.cameras.use_regions || choice.regions.is_none(), "--regions needs `use_regions: true`");
        let mut cameras = Vec::new();
        for (number, topic) in chosen {
            let info =
                recipe.camera_at(number).needs_camera_info().then(|| choice.camera_info(&recording.topics, topic));
            cameras.push(Camera { number, topic: topic.clone(), info_topic: info.transpose()?.cloned() });
        }
        let regions = settings.cameras.use_regions.then(|| choice.regions(&recording.topics).cloned()).transpose()?;
        Ok(Self { recording, cameras, regions, settings: settings.clone() })
    }

    pub fn path(&self) -> &Path {
        &self.recording.path
    }

    /// About how many batches there will be.
    pub fn expected_batches(&self) -> u64 {
        let slowest = self.cameras.iter().map(|camera| camera.topic.messages).min();
        self.regions.as_ref().map(|topic| topic.messages).or(slowest).unwrap_or(0)
    }

    /// Passes on each batch in turn. Returns what was lost, to damage or for want of a partner.
    pub fn play(&self, on_batch: OnBatch) -> Result<Vec<String>> {
        let mut losses = match (&self.cameras[..], &self.regions) {
            ([only @ Camera { info_topic: None, .. }], None) => {
                self.recording.read(&[&only.topic], |_, time, bytes| {
                    let shot = bytes.and_then(|bytes| CameraMessage::parse(bytes, &only.topic)).map(Calibrated::alone);
                    on_batch(time, shot.map(|shot| Work::of_frames([(only.number, Some(shot))])))
                })?
            }
            _ => self.play_matched(on_batch)?,
        };
        let mut seen = BTreeSet::new();
        losses.retain(|loss| seen.insert(loss.clone()));
        Ok(losses)
    }

    fn play_matched(&self, on_batch: OnBatch) -> Result<Vec<String>> {
        // The node may be told to read one topic as two cameras.
        let mut topics: Vec<&Topic> = Vec::new();
        let info_topics = self.cameras.iter().filter_map(|camera| camera.info_topic.as_ref());
        for topic in self.cameras.iter().map(|camera| &camera.topic).chain(&self.regions).chain(info_topics) {
            topics.extend(Some(topic).filter(|topic| topics.iter().all(|known| known.name != topic.name)));
        }
        let room = self.settings.input.room();
        let room = Room { items: room.items.max(SHORTEST_QUEUE), ..room };
        let mut run = Run {
            playlist: self,
            batcher: Batcher::new(self.calibrations()?, &self.settings.cameras, room),
            on_batch,
            now: 0,
            recorded: None,
            frames_read: vec![0; self.cameras.len()],
            unmatched: 0,
            stalled: BTreeMap::new(),
            mismatch: None,
            skew: None,
            misses: None,
            unreadable_info: None,
        };
        let mut losses = self.recording.read(&topics, |topic, time, bytes| {
            // The recorder's clock may restart, and the matcher's may not.
            let step = run.recorded.replace(time).map_or(0, |before| time.saturating_sub(before).max(0));
            run.advance(Some(run.now.saturating_add(step).min(Nanos::MAX / 4)))?;
            match bytes.and_then(|bytes| run.push(topics[topic], time, bytes)) {
                Ok(()) => run.deliver(),
                Err(error) if topics[topic].is_camera_info() => {
                    run.unreadable_info = Some(format!("a message on {} is left out: {error:#}", topics[topic].name));
                    Ok(())
                }
                Err(error) => (run.on_batch)(time, Err(error.context(format!("on {}", topics[topic].name)))),
            }
        })?;
        run.advance(None)?;
        losses.extend(run.losses());
        Ok(losses)
    }

    /// For each camera, with the first calibration of each `frame_id` known from the start.
    fn calibrations(&self) -> Result<Vec<Calibrations>> {
        let mut all = Vec::new();
        for camera in &self.cameras {
            let mut calibrations = Calibrations::for_camera(&self.settings.cameras.image_topics, camera.number);
            if let Some(topic) = &camera.info_topic {
                calibrations.demand = Demand::Rectifying;
                // Damage is reported when the topic is read again, with the frames.
                self.recording.read(&[topic], |_, _, bytes| {
                    if let Ok((header, info)) = bytes.and_then(message::camera_info) {
                        calibrations.foresee(&header.label(), info);
                    }
                    Ok(())
                })?;
            }
            all.push(calibrations);
        }
        Ok(all)
    }
}

/// A camera's message, as it waits for its partners.
type Stored = Rc<Vec<u8>>;

struct Run<'a, 'b> {
    playlist: &'a Playlist,
    batcher: Batcher<Stored>,
    on_batch: OnBatch<'b>,
    now: Nanos,
    recorded: Option<i64>,
    /// Of each camera.
    frames_read: Vec<u64>,
    unmatched: usize,
    /// The cameras that have stalled, and when each first did.
    stalled: BTreeMap<usize, Nanos>,
    mismatch: Option<String>,
    /// The first sign that the cameras' clocks differ, where that has cost no batch.
    skew: Option<String>,
    /// How many lists of regions found no frame, and why the last one did not.
    misses: Option<(usize, String)>,
    unreadable_info: Option<String>,
}

impl Run<'_, '_> {
    fn push(&mut self, topic: &Topic, recorded: i64, bytes: &[u8]) -> Result<()> {
        if topic.is_camera_info() {
            let (header, info) = message::camera_info(bytes)?;
            let reads_it = |camera: &Camera| camera.info_topic.as_ref().is_some_and(|it| it.name == topic.name);
            for (place, _) in self.playlist.cameras.iter().enumerate().filter(|(_, camera)| reads_it(camera)) {
                self.batcher.push_info(place, &header.label(), info.clone(), self.now);
            }
            return Ok(());
        }
        if !topic.is_camera() {
            let (header, boxes) = message::regions(bytes).context("it is not a whole list of regions")?;
            self.batcher.push_boxes(header.label(), boxes, self.now);
            return Ok(());
        }
        let (label, stored) = (CameraMessage::parse(bytes, topic)?.header.label(), Rc::new(bytes.to_vec()));
        for (place, _) in self.playlist.cameras.iter().enumerate().filter(|(_, camera)| camera.topic.name == topic.name)
        {
            let (label, message) = (label.clone(), stored.clone());
            self.batcher
                .push(Arrived { camera: place, label, message, bytes: bytes.len(), clock: Some(recorded) }, self.now);
            self.unmatched += 1;
            self.frames_read[place] += 1;
            // Until it has sent two frames, a camera that is slow or starts late looks like one that has stalled.
            if self.frames_read[place] <= 2 {
                self.stalled.remove(&place);
            }
        }
        Ok(())
    }

    /// Lets time pass until then, or until nothing waits any more.
    fn advance(&mut self, until: Option<Nanos>) -> Result<()> {
        while let Some(wake) =
            self.batcher.wake().filter(|&wake| wake > self.now && until.is_none_or(|end| wake <= end))
        {
            self.now = wake;
            self.deliver()?;
        }
        self.now = until.unwrap_or(self.now);
        Ok(())
    }

    fn deliver(&mut self) -> Result<()> {
        let cameras = &self.playlist.cameras;
        while let Some((work, _)) = self.batcher.next(self.now) {
            self.unmatched -= work.new_frames();
            let frames = work.frames.iter().map(|(place, stored)| {
                let Camera { number, topic, .. } = &cameras[*place];
                let shot = stored
                    .as_ref()
                    .map(|it| CameraMessage::parse(&it.message, topic).map(|parsed| it.with_message(parsed)));
                Ok((*number, shot.transpose()?))
            });
            let shots = frames.collect::<Result<_>>().map(|frames| Work {
                frames,
                boxes: work.boxes.clone(),
                is_repeat: work.is_repeat,
                is_played: false,
            });
            (self.on_batch)(self.recorded.unwrap_or(0), shots)?;
        }
        let trouble = self.batcher.trouble();
        for place in trouble.stalled {
            self.stalled.entry(place).or_insert(self.now);
        }
        let topic = |place: usize| cameras[place].topic.name.as_str();
        if let Some(mismatch) = trouble.mismatch {
            self.mismatch.get_or_insert_with(|| mismatch.explain(topic));
        }
        if let Some(skew) = trouble.skew {
            let report = if skew.is_proven { &mut self.mismatch } else { &mut self.skew };
            report.get_or_insert_with(|| skew.explain(topic));
        }
        let is_part_of_rig = cameras.len() < self.playlist.settings.camera_count();
        for miss in self.batcher.take_misses().iter().filter(|miss| !(is_part_of_rig && miss.is_for_another_camera())) {
            self.misses = Some((self.misses.take().map_or(1, |(count, _)| count + 1), miss.to_string()));
        }
        Ok(())
    }

    /// A faster camera always has frames to spare, so those alone are no loss.
    fn losses(self) -> Vec<String> {
        let Playlist { cameras, regions, settings, .. } = self.playlist;
        if self.unmatched > 0 && regions.is_none() {
            log::warn!("{} frames had no partner, and went into no batch", self.unmatched);
        }
        self.skew.iter().for_each(|skew| log::warn!("{skew}"));
        let stalled = self.stalled.iter().filter(|_| settings.cameras.on_missing == OnMissing::Drop).map(|(&place, &at)| {
            format!(
                "the camera {} has stalled, {:.1} s into the bag, so batches are missing: `on_missing: pad` keeps them",
                cameras[place].topic.name,
                at as f64 * 1e-9
            )
        });
        let misses = self.misses.map(|(count, last)| format!("{count} lists of regions found no frame: {last}"));
        stalled.chain(self.mismatch).chain(misses).chain(self.unreadable_info).collect()
    }
}
