//! The report on `/diagnostics`: the node's counts, and what is wrong in words. New problems are logged too.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use ros_env::diagnostic_msgs::msg::rmw::{DiagnosticArray, DiagnosticStatus, KeyValue};

use super::cameras::CameraInput;
use super::publishers::Publishers;
use super::state::NodeState;
use crate::base::sync::lock;
use crate::engine::Engine;
use crate::middleware::{Middleware, cyclone};
use crate::pipeline::{FrameOutcome, Report};
use crate::ros::host::Publisher;
use crate::ros::messages::standard::Header;
use crate::ros::runtime::Runtime;
use crate::ros::silence;
use crate::ros::subscription::Subscription;
use crate::ros::throttle::Throttle;

/// Frames whose age is within this many seconds are stale. Older ones are stamped by another clock, as in a bag.
const STALE: std::ops::Range<f64> = 1.0..3600.0;

pub(super) struct Diagnostics {
    runtime: Runtime,
    state: Arc<NodeState>,
    publishers: Arc<Publishers>,
    publisher: Publisher<DiagnosticArray>,
    /// What never changes in the report.
    status: DiagnosticStatus,
    /// The warnings of settings that were meant for this node, and that it did not take.
    unapplied_settings: Vec<String>,
    /// Those of the report that is being made.
    problems: Vec<String>,
    faults: Throttle,
    notes: Throttle,
    last_report: Instant,
    dropped_packets: u64,
}

impl Diagnostics {
    pub fn new(
        runtime: &Runtime,
        state: &Arc<NodeState>,
        publishers: &Arc<Publishers>,
        engine: &Engine,
        unapplied_settings: Vec<String>,
    ) -> Result<Self> {
        let values = [
            key_value("backend", engine.backend()),
            key_value("middleware", &runtime.middleware),
            key_value("tensor_topic", publishers.tensor.topic()),
        ];
        let status = DiagnosticStatus {
            name: format!("{}: frames", runtime.host.full_name().trim_start_matches('/')).into(),
            hardware_id: engine.to_string().into(),
            values: values.into_iter().collect(),
            ..Default::default()
        };
        Ok(Self {
            runtime: runtime.clone(),
            state: state.clone(),
            publishers: publishers.clone(),
            publisher: runtime.publisher("/diagnostics", 10)?,
            status,
            unapplied_settings,
            problems: Vec::new(),
            faults: Throttle::new(Throttle::FAULTS),
            notes: Throttle::new(Throttle::NOTES),
            last_report: Instant::now(),
            dropped_packets: 0,
        })
    }

    pub fn report_failure(&self, failure: &str) -> Result<()> {
        self.publish(DiagnosticStatus::ERROR, &format!("stopped, because {failure}. Start the container again"), vec![])
    }

    pub fn report(&mut self, cameras: &[CameraInput], regions: Option<&Subscription>) -> Result<()> {
        let report = self.state.statistics.take_report();
        let values = self.values(&report, cameras);
        self.last_report = Instant::now();
        let live = lock(&self.state.live).clone();
        self.problems.clear();
        if !self.publishers.camera_info.is_wanted()
            && let Some(warning) = live.recipe.unused_calibration()
        {
            self.notes.log(log::Level::Warn, &warning);
            self.problems.push(warning);
        }
        self.check_cameras(&report, cameras);
        self.check_losses(&report);
        for subscription in cameras.iter().map(|camera| &camera.frames).chain(regions) {
            self.problems.extend(silence::explain(&self.runtime, subscription, &mut self.faults)?);
        }
        // The rest were logged when they arose.
        self.check_counts(&report);
        self.problems.extend(self.state.frame_problems.take_report());
        self.problems.extend(live.warnings.iter().chain(&self.unapplied_settings).cloned());

        if !self.problems.is_empty() {
            return self.publish(DiagnosticStatus::WARN, &self.problems.join("; "), values);
        }
        let state = if self.publishers.has_subscriber() { "running" } else { "idle: no output has a subscriber" };
        self.publish(DiagnosticStatus::OK, state, values)
    }

    /// By the `key`, the log knows the problem again when its numbers have changed.
    fn warn(&mut self, key: &str, problem: String) {
        if self.faults.allows(key) {
            log::warn!("{problem}");
        }
        self.problems.push(problem);
    }

    fn check_cameras(&mut self, report: &Report, cameras: &[CameraInput]) {
        let topic = |camera: usize| cameras[camera].topic();
        let trouble = self.state.inbox.trouble();
        let on_missing = lock(&self.state.live).settings.cameras.on_missing;
        for camera in trouble.stalled {
            let problem = format!("the camera {} has stalled, and `on_missing` is {on_missing}", topic(camera));
            self.warn(&problem, problem.clone());
        }
        if let Some(mismatch) = trouble.mismatch {
            self.warn("mismatch", mismatch.explain(topic));
        }
        if let Some(skew) = trouble.skew {
            self.warn("skew", skew.explain(topic));
        }
        for (topic, counts) in cameras.iter().map(CameraInput::topic).zip(&report.cameras) {
            let age = counts.ages.percentile(50);
            let problem = if STALE.contains(&age) {
                format!("are {age:.1} s old when they arrive: check the camera's queue, its encoder and its time")
            } else if STALE.contains(&-age) {
                format!("are stamped {:.1} s in the future: check the camera's time", -age)
            } else {
                continue;
            };
            self.warn(&format!("{topic} is stale"), format!("the frames of {topic} {problem}"));
        }
    }

    fn check_losses(&mut self, report: &Report) {
        if let Some(miss) = &report.last_miss {
            let lists = report.increase(|totals| totals.regions_without_frame);
            self.warn("regions", format!("{lists} lists of regions found no frame: {miss}"));
        }
        let frames = report.increase(|totals| totals.lost.unwrap_or(0));
        let packets = self.newly_dropped_packets();
        if frames > 0 || packets > 0 {
            let sign = match frames {
                0 => format!("the kernel dropped {packets} packets, so frames are late or were lost on the way here"),
                _ => format!("{frames} frames were lost on the way here"),
            };
            self.warn("lost", format!("{sign}: {}", self.runtime.advice_on_losses()));
        }
        let tensors = report.increase(|totals| totals.missed);
        if tensors > 0 {
            let advice = "Subscribe to tensor/shared with depth 1, and without `batch_size`, so that each frame is one \
                tensor. A model with a fixed batch can take it in slices";
            self.warn("missed", format!("{tensors} shared tensors had expired or were passed over. {advice}"));
        }
    }

    fn newly_dropped_packets(&mut self) -> u64 {
        // The sockets of a container serve its other nodes too.
        if self.runtime.middleware != Middleware::Cyclone || !self.runtime.host.is_executable() {
            return 0;
        }
        let before = std::mem::replace(&mut self.dropped_packets, cyclone::dropped_packets());
        self.dropped_packets.saturating_sub(before)
    }

    fn check_counts(&mut self, report: &Report) {
        let frames = |outcome| report.increase(|totals| totals.of(outcome));
        let unsent = report.increase(|totals| totals.unsent);
        let counts = [
            (frames(FrameOutcome::Malformed), "frames could not be converted; the log says why"),
            (frames(FrameOutcome::NoCalibration), "frames had no calibration to be rectified by; the log says why"),
            (frames(FrameOutcome::Ambiguous), "frames were refused, because their meaning is in doubt"),
            (frames(FrameOutcome::NoKeyFrame), "frames of a video were skipped until its next key frame"),
            (report.increase(|totals| totals.boxes_invalid), "boxes were invalid"),
            (frames(FrameOutcome::NoOutput), "frames reached no output; the log says why"),
            (frames(FrameOutcome::QueueFull), "frames came faster than they could be converted"),
            (unsent, "messages were not sent: their output has failed, or its subscriber is stuck"),
        ];
        let raised = counts.iter().filter(|(count, _)| *count > 0);
        self.problems.extend(raised.map(|(count, what)| format!("{count} {what}")));
    }

    fn values(&self, report: &Report, cameras: &[CameraInput]) -> Vec<KeyValue> {
        let rate = |count: u64| count as f64 / self.last_report.elapsed().as_secs_f64();
        let mut values = vec![
            key_value("tensor_subscribers", self.publishers.tensor_subscribers()),
            measurement("input_rate_hz", rate(report.increase(|totals| totals.received))),
            measurement("output_rate_hz", rate(report.increase(|totals| totals.tensors))),
            measurement("processing_median_ms", report.processing.percentile(50) * 1e3),
            measurement("processing_p99_ms", report.processing.percentile(99) * 1e3),
            measurement("frame_age_median_ms", report.ages.percentile(50) * 1e3),
            measurement("frame_age_p99_ms", report.ages.percentile(99) * 1e3),
        ];
        values.extend(report.totals.named().into_iter().map(|(key, count)| key_value(key, count)));
        for (index, (camera, counts)) in cameras.iter().zip(&report.cameras).enumerate() {
            let key = |name| format!("camera{index}.{name}");
            values.extend([
                key_value(&key("topic"), camera.topic()),
                measurement(&key("rate_hz"), rate(counts.frames)),
                measurement(&key("age_ms"), counts.ages.percentile(50) * 1e3),
                key_value(&key("lost_in_transport"), counts.lost()),
            ]);
        }
        values
    }

    fn publish(&self, level: u8, message: &str, values: Vec<KeyValue>) -> Result<()> {
        let mut status = DiagnosticStatus { level, message: message.into(), ..self.status.clone() };
        status.values.extend(values);
        let header = Header { stamp: self.state.clock().unwrap_or_default(), ..Default::default() };
        self.publisher.publish(&DiagnosticArray { header, status: [status].into_iter().collect() })
    }
}

fn key_value(key: &str, value: impl ToString) -> KeyValue {
    KeyValue { key: key.into(), value: value.to_string().into() }
}

fn measurement(key: &str, value: f64) -> KeyValue {
    key_value(key, format_args!("{value:.3}"))
}
