//! Decodes a batch's compressed frames side by side. A 1080p JPEG takes thirty times as long as its tensor does.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::state::{Arrival, Live, NodeState};
use crate::base::sync::lock;
use crate::base::workers::Workers;
use crate::engine::{Decoded, Decoder, Entry};
use crate::error::Result;
use crate::pipeline::{Calibrated, FrameSet};

pub(super) type CameraFrames = FrameSet<Calibrated<Arc<Arrival>>>;

/// A batch that is ready to be converted.
pub(super) struct DecodedFrames {
    pub set: CameraFrames,
    /// Taken once, so that a change applies between batches.
    pub live: Arc<Live>,
    pub has_subscriber: bool,
    /// One for each of the set's frames. Nothing is decoded for nobody.
    pub decoded: Vec<Decoded>,
    pub start: Instant,
}

impl DecodedFrames {
    pub fn entries(&self) -> Vec<Result<Entry<'_>>> {
        self.set.entries(&self.live.recipe, &self.decoded, |arrival, decoded| arrival.image.entry(decoded))
    }

    pub fn has_compressed_frame(&self) -> bool {
        self.set.present().any(|(_, frame)| frame.message.image.is_compressed())
    }
}

pub(super) struct BatchDecoder {
    state: Arc<NodeState>,
    /// Its threads are started by the first compressed frame.
    decoder: OnceLock<Decoder>,
}

impl BatchDecoder {
    pub fn new(state: Arc<NodeState>) -> Self {
        Self { state, decoder: OnceLock::new() }
    }

    /// The threads that can decode the next batch while this one is converted, if that is worth it.
    pub fn helpers_beside(&self, ready: &DecodedFrames) -> Option<&Workers> {
        let workers = &self.decoder.get()?.workers;
        let was_decoded = ready.decoded.iter().any(Decoded::is_filled);
        (workers.threads() > 1 && was_decoded && !ready.set.is_announced).then_some(workers)
    }

    pub fn decode(&self, set: CameraFrames, has_subscriber: bool) -> DecodedFrames {
        let live = lock(&self.state.live).clone();
        let decoded = Decoded::several(set.frames.len());
        let ready = DecodedFrames { set, live, has_subscriber, decoded, start: Instant::now() };
        if has_subscriber && ready.has_compressed_frame() {
            let decoder = self.decoder.get_or_init(|| self.state.decoder.with_threads(threads(&ready.live)));
            // Frames that are refused already are left out. Each of the others says which camera it is from.
            decoder.decode(&ready.live.recipe, &Vec::from_iter(ready.entries().into_iter().flatten()));
        }
        ready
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
