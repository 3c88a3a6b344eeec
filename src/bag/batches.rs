//! A recording's frames, batched as the node would batch them. Each arrives at the time at which it was recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::message::{self, CameraMessage};
use super::selection::TopicSelection;
use super::video::{self, Content};
use super::{Recording, StopReading, Topic, has_stopped};
use crate::engine::Decoder;
use crate::pipeline::{Batcher, Calibrated, Calibrations, Demand, FrameSet, IncomingFrame, Nanos, Room};
use crate::recipe::Recipe;
use crate::settings::{OnMissing, Settings};

/// Nothing offline falls behind, so the matcher should never drop a batch for the sake of a short queue.
const SHORTEST_QUEUE: usize = 64;

pub(crate) struct BatchReader {
    pub recording: Recording,
    pub cameras: Vec<RecordedCamera>,
    regions: Option<Topic>,
    pub settings: Settings,
}

pub(crate) struct RecordedCamera {
    /// Its index in `image_topics`.
    pub number: usize,
    pub topic: Topic,
    /// It is read only where `rectify` needs it.
    pub info_topic: Option<Topic>,
}

/// A camera's message, with the `camera_info` that describes it.
pub(crate) type CalibratedMessage<'a> = Calibrated<CameraMessage<'a>>;

/// Takes a batch, or why a message is unreadable, with its time of recording.
type OnBatch<'a> = &'a mut dyn FnMut(i64, Result<FrameSet<CalibratedMessage>>) -> Result<()>;

/// What there is to say at the end of a recording.
pub(crate) struct Report {
    warnings: Vec<String>,
    /// What was lost, to damage or for want of a partner.
    losses: Vec<String>,
}

impl Report {
    /// Returns the losses.
    pub fn log_warnings(self) -> Vec<String> {
        self.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        self.losses
    }
}

impl BatchReader {
    pub fn new(recording: Recording, settings: &Settings, recipe: &Recipe, selection: &TopicSelection) -> Result<Self> {
        let topics = &recording.topics;
        let chosen = selection.cameras(topics, settings)?;
        let needs_info = |camera: usize| recipe.camera_at(camera).needs_camera_info();
        if selection.camera_info.is_some() {
            let readers = chosen.iter().filter(|(number, _)| needs_info(*number)).count();
            ensure!(readers < 2, "--camera-info is for one camera: add --topic");
            ensure!(
                readers > 0,
                "a camera_info topic is named, but it is read only with `rectify`, and without `camera_info_url`"
            );
        }
        ensure!(settings.cameras.use_regions || selection.regions.is_none(), "--regions needs `use_regions: true`");
        let mut cameras = Vec::new();
        for (number, topic) in chosen {
            let info_topic =
                if needs_info(number) { Some(selection.camera_info(topics, topic)?.clone()) } else { None };
            cameras.push(RecordedCamera { number, topic: topic.clone(), info_topic });
        }
        let regions = if settings.cameras.use_regions { Some(selection.regions(topics)?.clone()) } else { None };
        Ok(Self { recording, cameras, regions, settings: settings.clone() })
    }

    /// About how many batches there will be.
    pub fn expected_batches(&self) -> u64 {
        let slowest = self.cameras.iter().map(|camera| camera.topic.messages).min();
        self.regions.as_ref().map(|topic| topic.messages).or(slowest).unwrap_or(0)
    }

    /// Whether this camera's first message is a packet of a video.
    #[cfg_attr(not(feature = "ros"), expect(dead_code, reason = "only the replay node asks"))]
    pub fn is_video(&self, camera: &RecordedCamera) -> Result<bool> {
        let mut is_video = false;
        self.recording.read(&[&camera.topic], |topic, _, bytes| {
            let Ok(message) = bytes.and_then(|bytes| CameraMessage::parse(bytes, topic)) else { return Ok(()) };
            is_video = message.packet().is_some();
            Err(StopReading.into())
        })?;
        Ok(is_video)
    }

    /// Passes on each batch in turn, and then logs the warnings. Returns what was lost.
    #[cfg_attr(not(feature = "ros"), expect(dead_code, reason = "only the replay node asks"))]
    pub fn play(&self, on_batch: OnBatch) -> Result<Vec<String>> {
        Ok(self.read(None, on_batch)?.log_warnings())
    }

    /// Passes on each batch in turn, and logs nothing. With an engine's `decoder`, a video's pictures may lie on its GPU.
    pub fn read(&self, decoder: Option<&Decoder>, on_batch: OnBatch) -> Result<Report> {
        let mut report = match (&self.cameras[..], &self.regions) {
            ([camera], None) if camera.info_topic.is_none() => self.play_alone(camera, decoder, on_batch)?,
            _ => self.play_matched(decoder, on_batch)?,
        };
        let mut seen = BTreeSet::new();
        report.losses.retain(|loss| seen.insert(loss.clone()));
        Ok(report)
    }

    /// A frame that waits for nothing is passed on without a copy.
    fn play_alone(&self, camera: &RecordedCamera, decoder: Option<&Decoder>, on_batch: OnBatch) -> Result<Report> {
        let (reading, warnings) =
            video::read(&self.recording, &[&camera.topic], decoder, &mut |topic, time, content| {
                let set = |message| FrameSet::of_frames([(camera.number, Some(Calibrated::alone(message)))]);
                match content {
                    Ok(content) => on_batch(time, content.camera_message(topic).map(set)),
                    Err(error) => on_batch(time, Err(error)),
                }
            })?;
        Ok(Report { warnings, losses: reading.damage })
    }

    fn play_matched(&self, decoder: Option<&Decoder>, on_batch: OnBatch) -> Result<Report> {
        let info_topics = self.cameras.iter().filter_map(|camera| camera.info_topic.as_ref());
        let mut topics: Vec<_> =
            self.cameras.iter().map(|camera| &camera.topic).chain(&self.regions).chain(info_topics).collect();
        // The node may be told to read one topic as two cameras.
        let mut seen = BTreeSet::new();
        topics.retain(|topic| seen.insert(&topic.name));

        let calibrations = self.cameras.iter().map(|camera| self.calibrations(camera)).collect::<Result<_>>()?;
        let room = Room::of(&self.settings.input).for_at_least(SHORTEST_QUEUE);
        let mut playback = Playback {
            reader: self,
            batcher: Batcher::new(calibrations, &self.settings, room),
            on_batch,
            now: 0,
            last_recorded: None,
            frames_read: vec![0; self.cameras.len()],
            losses: Losses::default(),
        };
        let receive =
            &mut |topic: &Topic, time, content: Result<Content<&[u8]>>| playback.receive(topic, time, content);
        let (reading, mut warnings) = video::read(&self.recording, &topics, decoder, receive)?;
        if reading.has_stopped || has_stopped(playback.advance(None))? {
            // The frames that still wait might have found their partners.
            playback.losses.unmatched = 0;
        }
        let mut damage = reading.damage;
        warnings.extend(playback.losses.warnings(self));
        damage.extend(playback.losses.describe(self));
        Ok(Report { warnings, losses: damage })
    }

    /// A camera's calibrations, with the first of each `frame_id` known from the start.
    fn calibrations(&self, camera: &RecordedCamera) -> Result<Calibrations> {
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
        Ok(calibrations)
    }
}

/// One pass of a recording through the batcher, which knows each camera by its index in `reader.cameras`.
struct Playback<'a, 'b> {
    reader: &'a BatchReader,
    batcher: Batcher<Content<Rc<[u8]>>>,
    on_batch: OnBatch<'b>,
    /// The batcher's clock. It follows the recorder's, but never steps back when that one restarts.
    now: Nanos,
    last_recorded: Option<i64>,
    frames_read: Vec<u64>,
    losses: Losses,
}

impl Playback<'_, '_> {
    fn receive(&mut self, topic: &Topic, recorded: i64, content: Result<Content<&[u8]>>) -> Result<()> {
        let elapsed = recorded.saturating_sub(self.last_recorded.unwrap_or(recorded)).max(0);
        self.last_recorded = Some(recorded);
        // The cap leaves the batcher room to add its timeouts.
        self.advance(Some(self.now.saturating_add(elapsed).min(Nanos::MAX / 4)))?;
        match content.and_then(|content| self.push(topic, &content)) {
            Ok(()) => self.deliver(),
            Err(error) if topic.is_camera_info() => {
                self.losses.unreadable_info = Some(format!("a message on {} is left out: {error:#}", topic.name));
                Ok(())
            }
            Err(error) => (self.on_batch)(recorded, Err(error.context(format!("on {}", topic.name)))),
        }
    }

    fn push(&mut self, topic: &Topic, content: &Content<&[u8]>) -> Result<()> {
        match *content {
            Content::Cdr(bytes) if topic.is_camera_info() => {
                let (header, info) = message::camera_info(bytes)?;
                for (index, camera) in self.reader.cameras.iter().enumerate() {
                    if camera.info_topic.as_ref().is_some_and(|own| own.name == topic.name) {
                        self.batcher.push_info(index, &header.label(), info.clone(), self.now);
                    }
                }
            }
            Content::Cdr(bytes) if !topic.is_camera() => {
                let (header, boxes) = message::regions(bytes)?;
                self.batcher.push_boxes(header.label(), boxes, self.now);
            }
            _ => self.push_frame(topic, content)?,
        }
        Ok(())
    }

    fn push_frame(&mut self, topic: &Topic, content: &Content<&[u8]>) -> Result<()> {
        let label = content.camera_message(topic)?.header.label();
        let (shared, bytes, clock) = (content.to_shared(), content.bytes(), self.last_recorded);
        for (camera, _) in self.reader.cameras.iter().enumerate().filter(|(_, camera)| camera.topic.name == topic.name)
        {
            let frame = IncomingFrame { camera, label: label.clone(), message: shared.clone(), bytes, clock };
            self.batcher.push(frame, self.now);
            self.losses.unmatched += 1;
            self.frames_read[camera] += 1;
            // Until it has sent two frames, a camera that is slow or starts late looks like one that has stalled.
            if self.frames_read[camera] <= 2 {
                self.losses.stalled.remove(&camera);
            }
        }
        Ok(())
    }

    /// Lets time pass until then, or until nothing waits any more.
    fn advance(&mut self, until: Option<Nanos>) -> Result<()> {
        while let Some(wake) = self.batcher.wake()
            && wake > self.now
            && until.is_none_or(|end| wake <= end)
        {
            self.now = wake;
            self.deliver()?;
        }
        self.now = until.unwrap_or(self.now);
        Ok(())
    }

    /// Passes on the batches that are complete.
    fn deliver(&mut self) -> Result<()> {
        while let Some((set, _)) = self.batcher.next(self.now) {
            self.losses.unmatched -= set.new_frames();
            (self.on_batch)(self.last_recorded.unwrap_or(0), parse(&set, &self.reader.cameras))?;
        }
        self.note_losses();
        Ok(())
    }

    fn note_losses(&mut self) {
        let BatchReader { cameras, settings, .. } = self.reader;
        let losses = &mut self.losses;
        let trouble = self.batcher.trouble();
        for camera in trouble.stalled {
            losses.stalled.entry(camera).or_insert(self.now);
        }
        let topic = |camera: usize| cameras[camera].topic.name.as_str();
        if let Some(mismatch) = trouble.mismatch {
            losses.mismatch.get_or_insert_with(|| mismatch.explain(topic));
        }
        if let Some(skew) = trouble.skew {
            let report = if skew.is_proven { &mut losses.mismatch } else { &mut losses.skew };
            report.get_or_insert_with(|| skew.explain(topic));
        }
        let is_whole_rig = cameras.len() >= settings.camera_count();
        for cause in self.batcher.take_misses() {
            if is_whole_rig || !cause.is_for_another_camera() {
                losses.unused_regions = (losses.unused_regions.0 + 1, cause.to_string());
            }
        }
    }
}

/// Parses a batch's messages, and numbers its cameras as `image_topics` does.
fn parse<'a>(
    set: &'a FrameSet<Calibrated<Content<Rc<[u8]>>>>,
    cameras: &[RecordedCamera],
) -> Result<FrameSet<CalibratedMessage<'a>>> {
    let mut frames = Vec::new();
    for (index, frame) in &set.frames {
        let camera = &cameras[*index];
        let message = match frame {
            Some(frame) => Some(frame.with_message(frame.message.camera_message(&camera.topic)?)),
            None => None,
        };
        frames.push((camera.number, message));
    }
    Ok(set.with_frames(frames))
}

/// What went into no batch.
#[derive(Default)]
struct Losses {
    unmatched: usize,
    /// The cameras that have stalled, and when each first did.
    stalled: BTreeMap<usize, Nanos>,
    mismatch: Option<String>,
    /// The first sign that the cameras' clocks differ, where that has cost no batch.
    skew: Option<String>,
    /// How many lists of regions found no frame, and why the last one did not.
    unused_regions: (usize, String),
    unreadable_info: Option<String>,
}

impl Losses {
    /// A faster camera always has frames to spare, so those alone give only a warning.
    fn warnings(&self, reader: &BatchReader) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.unmatched > 0 && reader.regions.is_none() {
            warnings.push(format!("{} frames had no partner, and went into no batch", self.unmatched));
        }
        warnings.extend(self.skew.clone());
        warnings
    }

    fn describe(self, reader: &BatchReader) -> Vec<String> {
        let mut losses = Vec::new();
        if reader.settings.cameras.on_missing == OnMissing::Drop {
            for (camera, time) in self.stalled {
                losses.push(format!(
                    "the camera {} has stalled, {:.1} s into the bag, so batches are missing: `on_missing: pad` keeps them",
                    reader.cameras[camera].topic.name,
                    time as f64 * 1e-9
                ));
            }
        }
        losses.extend(self.mismatch);
        if let (count @ 1.., cause) = self.unused_regions {
            losses.push(format!("{count} lists of regions found no frame: {cause}"));
        }
        losses.extend(self.unreadable_info);
        losses
    }
}
