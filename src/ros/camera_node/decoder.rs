//! Decodes a batch's compressed frames side by side. A 1080p JPEG takes thirty times as long as its tensor does.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::{Live, Shared};
use crate::base::sync::lock;
use crate::base::workers::Workers;
use crate::engine::Decoded;
use crate::error::Result;
use crate::pipeline::Work;
use crate::ros::arrival::Arrival;

/// A batch that is ready to be converted.
pub(super) struct Ready {
    pub work: Work<Arc<Arrival>>,
    /// Taken once, so that a change applies between batches.
    pub live: Arc<Live>,
    pub has_subscriber: bool,
    /// One for each of the work's frames. Raw frames have none, and nothing is decoded for nobody.
    pub images: Vec<Option<Result<Decoded>>>,
    pub start: Instant,
}

pub(super) struct BatchDecoder {
    shared: Arc<Shared>,
    /// Started by the first compressed frame.
    workers: OnceLock<Workers>,
}

impl BatchDecoder {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, workers: OnceLock::new() }
    }

    /// Nothing, until a frame has been decoded, or if there is only the one thread.
    pub fn helpers(&self) -> Option<&Workers> {
        self.workers.get().filter(|workers| workers.threads() > 1)
    }

    pub fn decode(&self, work: Work<Arc<Arrival>>, has_subscriber: bool) -> Ready {
        let (start, live) = (Instant::now(), lock(&self.shared.live).clone());
        let mut images: Vec<_> = work.frames.iter().map(|_| None).collect();
        let frames = work
            .frames
            .iter()
            .zip(&mut images)
            .filter_map(|((camera, it), image)| Some((*camera, it.as_deref()?, image)));
        let compressed: Vec<_> = frames.filter(|(_, arrival, _)| has_subscriber && arrival.is_compressed()).collect();
        if !compressed.is_empty() {
            let workers = self.workers.get_or_init(|| Workers::new(threads(&live)));
            workers.share(compressed.into_iter(), |(camera, Arrival { message, .. }, image)| {
                *image =
                    Some(self.shared.decoder.decode(message.picture(&message.label()), live.recipe.camera_at(camera)));
            });
        }
        Ready { work, live, has_subscriber, images, start }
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
