//! Decodes a batch's compressed frames side by side. A 1080p JPEG takes thirty times as long as its tensor does.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::{Live, NodeState};
use crate::base::sync::lock;
use crate::base::workers::Workers;
use crate::engine::Decoded;
use crate::error::Error;
use crate::pipeline::{Calibrated, Work};
use crate::ros::arrival::Arrival;

pub(super) type Frames = Work<Calibrated<Arc<Arrival>>>;

/// A batch that is ready to be converted.
pub(super) struct Ready {
    pub work: Frames,
    /// Taken once, so that a change applies between batches.
    pub live: Arc<Live>,
    pub has_subscriber: bool,
    /// One for each of the work's frames. Raw frames have none, and nothing is decoded for nobody.
    pub images: Vec<Option<Decoded>>,
    /// Likewise, why it could not be decoded.
    pub failures: Vec<Option<Error>>,
    pub start: Instant,
}

pub(super) struct BatchDecoder {
    shared: Arc<NodeState>,
    /// Started by the first compressed frame.
    workers: OnceLock<Workers>,
}

impl BatchDecoder {
    pub fn new(shared: Arc<NodeState>) -> Self {
        Self { shared, workers: OnceLock::new() }
    }

    /// Nothing, until a frame has been decoded, or if there is only the one thread.
    pub fn helpers(&self) -> Option<&Workers> {
        self.workers.get().filter(|workers| workers.threads() > 1)
    }

    pub fn decode(&self, work: Frames, has_subscriber: bool) -> Ready {
        let (start, live) = (Instant::now(), lock(&self.shared.live).clone());
        let mut images: Vec<_> = work.frames.iter().map(|_| None).collect();
        let mut failures: Vec<_> = work.frames.iter().map(|_| None).collect();
        let mut compressed = Vec::new();
        for ((camera, frame), results) in work.frames.iter().zip(images.iter_mut().zip(&mut failures)) {
            if let Some(frame) = frame.as_ref().filter(|frame| has_subscriber && frame.message.is_compressed()) {
                compressed.push((*camera, &frame.message.message, results));
            }
        }
        if !compressed.is_empty() {
            let workers = self.workers.get_or_init(|| Workers::new(threads(&live)));
            workers.share(compressed.into_iter(), |(camera, message, (image, failure))| {
                match self.shared.decoder.decode(message.picture(&message.label()), live.recipe.camera_at(camera)) {
                    Ok(decoded) => *image = Some(decoded),
                    Err(error) => *failure = Some(error),
                }
            });
        }
        Ready { work, live, has_subscriber, images, failures, start }
    }
}

/// One for each camera, and the converter's own.
fn threads(Live { settings, .. }: &Live) -> usize {
    let allowed = match settings.engine.threads {
        0 => std::thread::available_parallelism().map_or(1, usize::from),
        threads => threads as usize,
    };
    allowed.min(settings.camera_count() + 1)
}
