//! The parameters that say which messages are read, and when.

use crate::params::{choice, parameters};

choice! {
    /// Which of a camera's topics is read.
    Transport {
        /// The topic itself, whichever message it carries.
        Raw = "raw",
        /// Its `compressed` sub-topic.
        Compressed = "compressed",
        /// Its `compressedDepth` sub-topic.
        CompressedDepth = "compressedDepth",
        /// Its `ffmpeg` sub-topic, which carries video.
        Ffmpeg = "ffmpeg",
        /// Its `foxglove` sub-topic, which carries video.
        Foxglove = "foxglove",
    }
}

choice! {
    /// The reliability that a subscription asks for.
    Reliability {
        /// Reliable, unless a publisher is best effort.
        Auto = "auto",
        /// Hears only reliable publishers.
        Reliable = "reliable",
        /// Hears every publisher, and may lose large messages.
        BestEffort = "best_effort",
    }
}

choice! {
    /// What a batch does when a camera has stalled, or its frame is malformed.
    OnMissing {
        /// Nothing is published.
        Drop = "drop",
        /// The camera's entry is all padding, and its letterbox is empty.
        Pad = "pad",
    }
}

choice! {
    /// What shows that frames were taken at the same time.
    MatchBy {
        /// Their stamps, unless those are absent or too coarse.
        Stamp = "stamp",
        /// When they arrive, for cameras whose clocks differ.
        Arrival = "arrival",
    }
}

choice! {
    /// Where a shared tensor lives.
    SharedMemory {
        /// Where the back end works.
        Auto = "auto",
        /// In GPU memory.
        Device = "device",
        /// In host memory.
        Host = "host",
    }
}

parameters! {
    /// How either node receives its input.
    pub struct InputOptions {
        /// The subscription's reliability. `auto` is reliable unless a publisher is best effort.
        fixed(Camera) input_reliability: Reliability = Reliability::Auto;
        /// Messages kept waiting before the oldest is dropped. 1 serves the newest; raise it for lossless replay.
        fixed queue_size: u32 = 1, 1..=10_000;
        /// MiB that each queue may hold, whatever `queue_size` is. One message always fits.
        fixed queue_memory: u32 = 256, 1..=1_000_000;
        /// Whether the age of frames is measured against `/clock`. Nothing waits for that clock.
        fixed use_sim_time: bool = false;
    }
}

parameters! {
    /// Which cameras are read, and when.
    pub struct CameraOptions {
        /// The cameras of a batch, in order. Empty for the one topic `image`.
        fixed image_topics: Vec<String> = Vec::new();
        /// `raw` reads the topic itself, whichever message it carries. The others read their sub-topics.
        fixed(Camera) image_transport: Transport = Transport::Raw;
        /// Whether to make an entry of each box on the topic `regions`, out of the frame with that stamp.
        fixed use_regions: bool = false;
        /// Seconds by which the stamps in a batch may differ. Within that, the nearest frames are matched.
        live sync_tolerance: f64 = 0.1, 0..=1_000_000_000_000_i64;
        /// Whether frames are matched by their stamps, or by when they arrive, for cameras whose clocks differ.
        live match_by: MatchBy = MatchBy::Stamp;
        /// Seconds that a frame waits for the other cameras or for its own `camera_info`, at most.
        live camera_timeout: f64 = 0.5, 0.001..=3600.0;
        /// Whether a batch with a stalled camera is dropped, or published with that entry all padding.
        live on_missing: OnMissing = OnMissing::Drop;
        /// The most tensors a second, in real time and not by stamps. 0 for no limit.
        live(Publishing) max_rate: f64 = 0.0, 0..=10_000;
        /// Whether to unsubscribe from the cameras while no output has a subscriber.
        live(Publishing) lazy: bool = false;
        /// Whether `tensor/shared` uses GPU or host memory. `auto` follows the back end.
        fixed(Publishing) shared_memory: SharedMemory = SharedMemory::Auto;
    }
}

impl OnMissing {
    /// Whether a batch is made although only so many of its frames are usable.
    pub fn allows_batch(self, usable: usize, cameras: usize) -> bool {
        usable == cameras || (usable > 0 && self == Self::Pad)
    }
}

impl CameraOptions {
    /// The batches that one frame of each camera gives.
    pub fn batches_at_once(&self, cameras: usize) -> usize {
        if self.use_regions { cameras } else { 1 }
    }
}
