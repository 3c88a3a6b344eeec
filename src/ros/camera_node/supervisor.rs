//! Watches the cameras and the converter on a steady clock, and publishes `/diagnostics`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use log::Level;
use rclrs::{Node, Publisher};
use ros_env::diagnostic_msgs::msg::rmw::{DiagnosticArray, DiagnosticStatus, KeyValue};

use super::Shared;
use super::cameras::Camera;
use super::outputs::Publishers;
use super::statistics::{Fate, Totals};
use crate::ros::input::TICK;
use crate::ros::messages::standard::Header;
use crate::ros::runtime;
use crate::ros::throttle::Throttle;
use crate::sync::lock;

const TICKS_PER_REPORT: u64 = 1000 / TICK.as_millis() as u64;
/// Counted in ticks, so that a suspended process is not taken for a stuck one.
const STUCK_TICKS: u64 = 60 * TICKS_PER_REPORT;

/// The report's keys that a replay reads.
pub(in crate::ros) const TENSOR_TOPIC: &str = "tensor_topic";
pub(in crate::ros) const TENSOR_SUBSCRIBERS: &str = "tensor_subscribers";

pub(super) struct Supervisor {
    shared: Arc<Shared>,
    cameras: Vec<Camera>,
    publishers: Arc<Publishers>,
    diagnostics: Publisher<DiagnosticArray>,
    /// What never changes in the report.
    status: DiagnosticStatus,
    ticks: u64,
    /// The converter's step count, and the tick at which it was first seen.
    progress: (u64, u64),
    reported: (Instant, Totals),
    throttle: Throttle,
}

impl Supervisor {
    pub fn new(
        node: &Node,
        shared: Arc<Shared>,
        cameras: Vec<Camera>,
        publishers: Arc<Publishers>,
        engine: &crate::Engine,
    ) -> Result<Self> {
        let status = DiagnosticStatus {
            name: format!("{}: frames", node.fully_qualified_name().trim_start_matches('/')).into(),
            hardware_id: engine.to_string().into(),
            values: [key_value("backend", engine.backend()), key_value(TENSOR_TOPIC, publishers.tensor.topic_name())]
                .into_iter()
                .collect(),
            ..Default::default()
        };
        Ok(Self {
            diagnostics: node.create_publisher("/diagnostics")?,
            shared,
            cameras,
            publishers,
            status,
            ticks: 0,
            progress: (0, 0),
            reported: (Instant::now(), Totals::default()),
            throttle: Throttle::new(Throttle::FAULTS),
        })
    }

    pub fn tick(&mut self) -> Result<()> {
        self.ticks += 1;
        self.end_if_stuck();
        let is_idle = !self.publishers.has_subscriber();
        let is_asleep = is_idle && lock(&self.shared.live).cameras.lazy;
        if is_asleep && self.ticks == TICKS_PER_REPORT {
            log::info!("`lazy` is set, so the cameras are not read until an output has a subscriber");
        }
        for camera in &mut self.cameras {
            camera.info.follow_publishers()?;
            if is_asleep {
                camera.frames.unsubscribe()
            } else {
                camera.frames.follow_publishers()?
            }
            self.shared.statistics.note_lost(camera.frames.take_lost());
        }
        if is_asleep {
            self.shared.inbox.forget_cameras()
        } else {
            self.shared.inbox.settle()
        }
        if self.ticks.is_multiple_of(TICKS_PER_REPORT) { self.report(is_idle) } else { Ok(()) }
    }

    fn end_if_stuck(&mut self) {
        let steps = self.shared.steps.load(Relaxed);
        if steps != self.progress.0 || steps.is_multiple_of(2) {
            self.progress = (steps, self.ticks);
        } else if self.ticks - self.progress.1 > STUCK_TICKS {
            log::error!("stopping: one frame has taken a minute, so the GPU or the middleware is stuck");
            runtime::exit_now();
        }
    }

    /// What is wrong since the totals were `before`.
    fn problems(&mut self, before: &Totals, now: &Totals) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        let (stalled, mismatch) = self.shared.inbox.trouble();
        // Some frames go unmatched whenever the cameras' rates differ. It is a problem only if no tensor comes.
        let is_unmatched = now.of(Fate::Unmatched) > before.of(Fate::Unmatched) && now.tensors == before.tensors;
        let on_missing = lock(&self.shared.live).cameras.on_missing;
        for topic in stalled.into_iter().map(|camera| &self.cameras[camera].frames.topic) {
            let problem = format!("the camera {topic} has stalled, and `on_missing` is {on_missing}");
            self.throttle.log(Level::Warn, &problem);
            problems.push(problem);
        }
        if let Some(gap) = mismatch.filter(|_| is_unmatched) {
            let problem = format!(
                "the cameras' stamps differ by {gap:.3?}: synchronise their clocks or raise `sync_tolerance`, or raise `camera_timeout` if one camera's frames come that late"
            );
            if self.throttle.allows("mismatch") {
                log::warn!("{problem}");
            }
            problems.push(problem);
        }
        for camera in &mut self.cameras {
            problems.extend(camera.frames.explain_silence()?);
        }
        let counts = [
            (now.of(Fate::Malformed) - before.of(Fate::Malformed), "could not be converted; the log says why"),
            (now.lost - before.lost, "were lost in transport"),
            (now.of(Fate::QueueFull) - before.of(Fate::QueueFull), "came faster than they could be converted"),
        ];
        problems.extend(
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} frames {what}")),
        );
        Ok(problems)
    }

    fn report(&mut self, is_idle: bool) -> Result<()> {
        let totals = self.shared.statistics.totals();
        let (then, before) = std::mem::replace(&mut self.reported, (Instant::now(), totals));
        let problems = self.problems(&before, &totals)?;
        let rate = |count: u64| count as f64 / then.elapsed().as_secs_f64();
        let rates = [
            ("input_rate_hz", rate(totals.received - before.received)),
            ("output_rate_hz", rate(totals.tensors - before.tensors)),
        ];

        let mut status = self.status.clone();
        (status.level, status.message) = match problems.is_empty() {
            false => (DiagnosticStatus::WARN, problems.join("; ").into()),
            true if is_idle => (DiagnosticStatus::OK, "idle: no output has a subscriber".into()),
            true => (DiagnosticStatus::OK, "running".into()),
        };
        status.values.extend([key_value(TENSOR_SUBSCRIBERS, self.publishers.tensor_subscribers())]);
        let measurements = rates.into_iter().chain(self.shared.statistics.timings());
        status.values.extend(measurements.map(|(key, value)| key_value(key, format_args!("{value:.3}"))));
        status.values.extend(totals.named().map(|(key, count)| key_value(key, count)));
        let header = Header { stamp: self.shared.clock().unwrap_or_default(), ..Default::default() };
        Ok(self.diagnostics.publish(DiagnosticArray { header, status: [status].into_iter().collect() })?)
    }
}

fn key_value(key: &str, value: impl ToString) -> KeyValue {
    KeyValue { key: key.into(), value: value.to_string().into() }
}
