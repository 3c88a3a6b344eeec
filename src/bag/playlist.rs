//! A recording's frames, batched as the node would batch them. Each arrives at the time at which it was recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::message::{self, CameraMessage};
use super::{Choice, Recording, Topic};
use crate::pipeline::settings::{OnMissing, Settings};
use crate::pipeline::{Batcher, Calibrations, Known, Nanos, Room, Work};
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
    /// Read only where `rectify` needs them.
    pub calibrations: Option<Calibrations>,
}

/// A camera's message, with the `camera_info` that describes it.
pub(crate) struct Shot<'a> {
    pub message: CameraMessage<'a>,
    pub known: Option<Arc<Known>>,
}

/// Takes a batch, or why a message is unreadable, with its time of recording.
type OnBatch<'a> = &'a mut dyn FnMut(i64, Result<Work<Shot>>) -> Result<()>;

impl Camera {
    fn shot<'a>(&self, recorded: i64, bytes: &'a [u8]) -> Result<Shot<'a>> {
        let message = CameraMessage::parse(bytes, &self.topic)?;
        let known = self.calibrations.as_ref().and_then(|all| all.at(&message.header.label(), recorded));
        Ok(Shot { message, known })
    }
}

impl Playlist {
    pub fn new(mut recording: Recording, settings: &Settings, recipe: &Recipe, choice: Choice) -> Result<Self> {
        let (chosen, mut cameras, mut damage) = (choice.cameras(&recording.topics, settings)?, Vec::new(), Vec::new());
        let need_info = chosen.iter().filter(|(number, _)| recipe.camera_at(*number).needs_camera_info()).count();
        ensure!(need_info < 2 || choice.camera_info.is_none(), "--camera-info is for one camera: add --topic");
        ensure!(
            need_info > 0 || choice.camera_info.is_none(),
            "a camera_info topic is named, but it is read only with `rectify`, and without `camera_info_url`"
        );
        ensure!(settings.cameras.use_regions || choice.regions.is_none(), "--regions needs `use_regions: true`");
        for (number, topic) in chosen {
            let info =
                recipe.camera_at(number).needs_camera_info().then(|| choice.camera_info(&recording.topics, topic));
            let empty = Calibrations::for_camera(&settings.cameras.image_topics, number);
            let calibrations = info.map(|info| read_calibrations(&recording, info?, empty, &mut damage)).transpose()?;
            cameras.push(Camera { number, topic: topic.clone(), calibrations });
        }
        let regions = settings.cameras.use_regions.then(|| choice.regions(&recording.topics).cloned()).transpose()?;
        recording.damage.extend(damage);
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
            ([only], None) => self.recording.read(&[&only.topic], |_, time, bytes| {
                let shot = bytes.and_then(|bytes| only.shot(time, bytes));
                on_batch(time, shot.map(|shot| Work::of_frames([(only.number, Some(shot))])))
            })?,
            _ => self.play_matched(on_batch)?,
        };
        let mut seen = BTreeSet::new();
        losses.retain(|loss| seen.insert(loss.clone()));
        Ok(losses)
    }

    fn play_matched(&self, on_batch: OnBatch) -> Result<Vec<String>> {
        // The node may be told to read one topic as two cameras.
        let mut topics: Vec<&Topic> = Vec::new();
        for topic in self.cameras.iter().map(|camera| &camera.topic).chain(&self.regions) {
            topics.extend(Some(topic).filter(|topic| topics.iter().all(|known| known.name != topic.name)));
        }
        let room = self.settings.input.room();
        let room = Room { items: room.items.max(SHORTEST_QUEUE), ..room };
        let mut run = Run {
            playlist: self,
            batcher: Batcher::new(self.cameras.len(), &self.settings.cameras, room),
            on_batch,
            now: 0,
            recorded: None,
            frames_read: vec![0; self.cameras.len()],
            unmatched: 0,
            stalled: BTreeMap::new(),
            mismatch: None,
            misses: None,
        };
        let mut losses = self.recording.read(&topics, |topic, time, bytes| {
            // The recorder's clock may restart, and the matcher's may not.
            let step = run.recorded.replace(time).map_or(0, |before| time.saturating_sub(before).max(0));
            run.advance(Some(run.now.saturating_add(step).min(Nanos::MAX / 4)))?;
            match bytes.and_then(|bytes| run.push(topics[topic], time, bytes)) {
                Ok(()) => run.deliver(),
                Err(error) => (run.on_batch)(time, Err(error.context(format!("on {}", topics[topic].name)))),
            }
        })?;
        run.advance(None)?;
        losses.extend(run.losses());
        Ok(losses)
    }
}

fn read_calibrations(
    recording: &Recording,
    topic: &Topic,
    mut calibrations: Calibrations,
    damage: &mut Vec<String>,
) -> Result<Calibrations> {
    let mut unreadable = None;
    let lost = recording.read(&[topic], |_, time, bytes| {
        match bytes.and_then(message::camera_info) {
            Ok((header, info)) => calibrations.note(&header.label(), time, info),
            Err(error) => unreadable = Some(format!("a message on {} is left out: {error:#}", topic.name)),
        }
        Ok(())
    })?;
    damage.extend(lost.into_iter().chain(unreadable));
    Ok(calibrations)
}

/// A camera's message, as it waits for its partners.
type Stored = Rc<(i64, Vec<u8>)>;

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
    /// How many lists of regions found no frame, and why the last one did not.
    misses: Option<(usize, String)>,
}

impl Run<'_, '_> {
    fn push(&mut self, topic: &Topic, recorded: i64, bytes: &[u8]) -> Result<()> {
        if !topic.is_camera() {
            let (header, boxes) = message::regions(bytes).context("it is not a whole list of regions")?;
            self.batcher.push_boxes(header.label(), boxes, self.now);
            return Ok(());
        }
        let (label, stored) = (CameraMessage::parse(bytes, topic)?.header.label(), Rc::new((recorded, bytes.to_vec())));
        for (place, _) in self.playlist.cameras.iter().enumerate().filter(|(_, camera)| camera.topic.name == topic.name)
        {
            self.batcher.push(place, label.clone(), stored.clone(), bytes.len(), self.now);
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
                let shot = stored.as_deref().map(|(recorded, bytes)| cameras[*place].shot(*recorded, bytes));
                Ok((cameras[*place].number, shot.transpose()?))
            });
            let shots = frames.collect::<Result<_>>().map(|frames| Work {
                frames,
                boxes: work.boxes.clone(),
                is_repeat: work.is_repeat,
            });
            (self.on_batch)(self.recorded.unwrap_or(0), shots)?;
        }
        let trouble = self.batcher.trouble();
        for place in trouble.stalled {
            self.stalled.entry(place).or_insert(self.now);
        }
        self.mismatch =
            self.mismatch.take().or(trouble.mismatch.map(|it| it.explain(|place| &cameras[place].topic.name)));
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
        let stalled = self.stalled.iter().filter(|_| settings.cameras.on_missing == OnMissing::Drop).map(|(&place, &at)| {
            format!(
                "the camera {} has stalled, {:.1} s into the bag, so batches are missing: `on_missing: pad` keeps them",
                cameras[place].topic.name,
                at as f64 * 1e-9
            )
        });
        let misses = self.misses.map(|(count, last)| format!("{count} lists of regions found no frame: {last}"));
        stalled.chain(self.mismatch).chain(misses).collect()
    }
}
