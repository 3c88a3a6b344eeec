//! Streams bags and picture files through an engine.
//!
//! ```text
//! caller    reads --------> judges, converts ---------> passes on the record
//!               \          /                \          /  \
//! stages         decoder --'                  writer --'    flusher
//! ```
//!
//! The caller's thread sees every frame in order, and says all that is said. Before it warns or fails, it waits for the
//! earlier frames. So the results and the messages do not depend on the number of threads, or on their timing.

mod compressed;
mod converter;
mod output;
mod stage;

use std::fs;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::compressed::CompressedSet;
use self::converter::Converter;
pub(super) use self::converter::Tally;
use self::output::{OnRecord, Output};
use self::stage::{Limits, Stage, Wait};
use super::inputs::Input;
use super::results::TensorFiles;
use super::sampling::Sampling;
use crate::bag::{BatchReader, CalibratedMessage, Header, StopReading};
use crate::base::heap::{self, Setting, USUAL_BLOCK};
use crate::engine::{Decoded, Decoder};
use crate::pipeline::FrameSet;
use crate::recipe::Recipe;
use crate::session::Session;
use crate::settings::Settings;

/// The frames that are being decoded may take so much memory, and so may the tensors that are being written.
const STAGE_BYTES: usize = 128 << 20;

/// Writes `files` for each tensor, and gives `on_record` the tensor and its record, in order.
pub(super) fn convert(
    inputs: &[Input],
    sampling: Sampling,
    settings: &Settings,
    recipe: &Recipe,
    session: &mut Session,
    files: Option<&TensorFiles>,
    on_record: OnRecord,
) -> Result<Tally> {
    let batches = inputs.iter().map(|it| if let Input::Bag(bag) = it { bag.expected_batches() } else { 1 });
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} frames, {eta} left")?;
    let progress = ProgressBar::new(sampling.taken_of(batches.fold(0, u64::saturating_add)));
    let progress = progress.with_style(style).with_finish(ProgressFinish::AndClear);
    // With one heap, what one stage frees serves the others.
    heap::tune([(Setting::ArenaMax, 1), (Setting::MmapThreshold, USUAL_BLOCK), (Setting::TrimThreshold, STAGE_BYTES)]);
    let threads = super::threads();
    let decoder = session.engine().decoder().clone();

    let mut damage = Vec::new();
    let mut tally = thread::scope(|scope| {
        let output = Output::new(scope, threads, files, on_record);
        let mut run = Run {
            sampling,
            frames_read: 0,
            recipe,
            decoder: &decoder,
            decoding: Stage::new(scope, "decoder", Limits { threads, jobs: 2 * threads, bytes: STAGE_BYTES }),
            decoded_bytes: None,
            converter: Converter::new(settings, recipe, session, progress, output),
        };
        for input in inputs {
            if run.has_reached_limit() {
                break;
            }
            match input {
                Input::Bag(bag) => damage.extend(run.read_bag(bag)?),
                Input::Picture(path, camera) => run.read_picture(path, *camera)?,
            }
        }
        run.catch_up()?;
        let has_reached_limit = run.has_reached_limit();
        anyhow::Ok(Tally { has_reached_limit, ..run.converter.finish()? })
    })?;
    damage.iter().for_each(|damage| log::warn!("{damage}"));
    tally.is_damaged |= !damage.is_empty();
    Ok(tally)
}

struct DecodedSet<'a> {
    origin: &'a Path,
    frames: CompressedSet,
    bytes: usize,
}

struct Run<'scope, 'env> {
    sampling: Sampling,
    /// Of all inputs, whether they were taken or not.
    frames_read: u64,
    recipe: &'env Recipe,
    decoder: &'env Decoder,
    decoding: Stage<'scope, 'env, DecodedSet<'env>>,
    /// The most that a batch's frames have decoded to. Those to come are expected to be no larger.
    decoded_bytes: Option<usize>,
    converter: Converter<'scope, 'env>,
}

impl<'env> Run<'_, 'env> {
    /// Counts a frame, and says whether it is to be converted.
    fn takes_next(&mut self) -> bool {
        let position = self.frames_read;
        self.frames_read += 1;
        self.sampling.takes(position)
    }

    fn has_reached_limit(&self) -> bool {
        self.sampling.is_complete_after(self.frames_read)
    }

    /// Returns what was lost.
    fn read_bag(&mut self, bag: &'env BatchReader) -> Result<Vec<String>> {
        let mut has_failed = false;
        let report = bag.read(Some(self.decoder), &mut |_, set| {
            if self.takes_next() {
                self.push(&bag.recording.path, set).inspect_err(|_| has_failed = true)?;
            }
            if self.has_reached_limit() { Err(StopReading.into()) } else { Ok(()) }
        });
        // If the bag has failed, the frames before that still come first. If a frame has, no later one may follow.
        if !has_failed {
            self.catch_up()?;
        }
        Ok(report?.log_warnings())
    }

    fn read_picture(&mut self, path: &'env Path, camera: usize) -> Result<()> {
        if !self.takes_next() {
            return Ok(());
        }
        let data = fs::read(path).with_context(|| path.display().to_string());
        if data.is_err() {
            self.catch_up()?;
        }
        let frame_id = path.file_name().unwrap_or_default().to_string_lossy().into();
        self.decode(path, CompressedSet::of_file(camera, Header { frame_id, ..Default::default() }, data?))
    }

    fn push(&mut self, origin: &'env Path, set: Result<FrameSet<CalibratedMessage>>) -> Result<()> {
        if let Some(frames) = set.as_ref().ok().and_then(CompressedSet::copy_of) {
            return self.decode(origin, frames);
        }
        self.convert_decoded(Wait::ForAll)?;
        let decoded = Decoded::several(set.as_ref().map_or(0, |set| set.frames.len()));
        self.converter.convert(origin, set, &decoded)
    }

    fn decode(&mut self, origin: &'env Path, frames: CompressedSet) -> Result<()> {
        let Self { recipe, decoder, .. } = *self;
        let expected_bytes = self.decoded_bytes.map_or(usize::MAX, |bytes| bytes + frames.compressed_bytes());
        self.decoding.push(expected_bytes, move || {
            let bytes = frames.decode(decoder, recipe);
            DecodedSet { origin, frames, bytes }
        });
        self.convert_decoded(Wait::ForRoom)
    }

    fn convert_decoded(&mut self, wait: Wait) -> Result<()> {
        while let Some(DecodedSet { origin, frames, bytes }) = self.decoding.next(wait)? {
            if bytes > self.decoded_bytes.unwrap_or(0) {
                self.decoded_bytes = Some(bytes);
            }
            self.converter.convert(origin, Ok(frames.messages()), &frames.decoded)?;
        }
        Ok(())
    }

    fn catch_up(&mut self) -> Result<()> {
        self.convert_decoded(Wait::ForAll)?;
        self.converter.catch_up()
    }
}
