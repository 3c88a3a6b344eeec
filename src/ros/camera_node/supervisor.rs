//! Watches the cameras on a steady clock, and reports on them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use ros_env::diagnostic_msgs::msg::rmw::{DiagnosticArray, DiagnosticStatus, KeyValue};
use ros_env::image_to_tensor_msgs::srv::rmw::{GetProgress_Request, GetProgress_Response as Progress};

use super::Shared;
use super::cameras::Camera;
use super::health::{Health, Period};
use super::publishers::Publishers;
use crate::base::sync::lock;
use crate::params::Parameters;
use crate::pipeline::{Fate, Totals};
use crate::ros::host::Publisher;
use crate::ros::input::{Input, TICK};
use crate::ros::messages::standard::Header;
use crate::ros::runtime::Runtime;
use crate::share::Borrowers;

const TICKS_PER_REPORT: u64 = 1000 / TICK.as_millis() as u64;
/// After so many reports without a tensor, the last one's age is no longer shown.
const QUIET_REPORTS: u32 = 3;

pub(super) struct Supervisor {
    runtime: Runtime,
    shared: Arc<Shared>,
    cameras: Vec<Camera>,
    regions: Option<Input>,
    publishers: Arc<Publishers>,
    /// The readers of `tensor/shared`, if the node can share.
    pub borrowers: Option<Borrowers>,
    /// The warnings of settings that were meant for this node, and that it did not take.
    pub unapplied_settings: Vec<String>,
    health: Health,
    diagnostics: Publisher<DiagnosticArray>,
    /// What never changes in the report.
    status: DiagnosticStatus,
    ticks: u64,
    reported: (Instant, Totals),
    reports_without_tensor: u32,
}

impl Supervisor {
    pub fn new(
        runtime: &Runtime,
        shared: Arc<Shared>,
        cameras: Vec<Camera>,
        regions: Option<Input>,
        publishers: Arc<Publishers>,
        engine: &crate::engine::Engine,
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
            diagnostics: runtime.publisher("/diagnostics", 10)?,
            runtime: runtime.clone(),
            health: Health::new(runtime),
            shared,
            cameras,
            regions,
            publishers,
            status,
            ticks: 0,
            borrowers: None,
            unapplied_settings: Vec::new(),
            reported: (Instant::now(), Totals::default()),
            reports_without_tensor: 0,
        })
    }

    pub fn tick(&mut self) -> Result<()> {
        self.ticks += 1;
        if let Some(failure) = self.runtime.lifecycle.failure() {
            return self.report_failure(&failure);
        }
        let are_intrinsics_wanted = self.publishers.camera_info.is_wanted();
        if self.shared.are_intrinsics_wanted.swap(are_intrinsics_wanted, Relaxed) != are_intrinsics_wanted {
            self.shared.update_demands();
        }
        let is_idle = !self.publishers.has_subscriber();
        let is_asleep = is_idle && lock(&self.shared.live).settings.cameras.lazy;
        if is_asleep && self.ticks == TICKS_PER_REPORT {
            log::info!("`lazy` is set, so the cameras are not read until an output has a subscriber");
        }
        for camera in &mut self.cameras {
            camera.info.follow_publishers()?;
            if is_asleep { camera.unsubscribe() } else { camera.frames.follow_publishers()? }
        }
        if let Some(regions) = &mut self.regions {
            if is_asleep { regions.unsubscribe() } else { regions.follow_publishers()? }
        }
        if is_asleep {
            self.shared.inbox.forget_cameras()
        }
        if self.ticks.is_multiple_of(TICKS_PER_REPORT) { self.report(is_idle) } else { Ok(()) }
    }

    /// The answer of the `progress` service.
    pub fn progress(&self, request: &GetProgress_Request) -> Progress {
        if request.next_batch.len() == self.cameras.len() && self.regions.is_none() {
            self.shared.inbox.dictate(&request.next_batch);
        }
        // In the order in which a frame passes them, so that one that moves on meanwhile is not missed.
        let (before, publishers) = (self.shared.statistics.totals(), &self.publishers);
        let is_converting = before.settled() < before.received && !self.shared.inbox.is_waiting_for_player();
        let is_busy = is_converting || !publishers.are_idle();
        let totals = self.shared.statistics.totals();
        let mut progress = Progress {
            is_listening: self.cameras.iter().all(|camera| camera.frames.is_listening()),
            is_busy,
            received: totals.received,
            converted: totals.of(Fate::Converted),
            messages_unsent: totals.unsent,
            tensor_subscribers: publishers.tensor.subscribers() as u32,
            shared_subscribers: publishers.shared.subscribers() as u32,
            array_subscribers: publishers.array.subscribers() as u32,
            preview_subscribers: publishers.preview.subscribers() as u32,
            borrowers: self.borrowers.as_ref().map_or(0, Borrowers::of_latest) as u32,
            ..Default::default()
        };
        if request.with_settings {
            let values = lock(&self.shared.live).settings.named_values();
            progress.parameters = values.iter().map(|(name, value)| format!("{name}:={value}").into()).collect();
            progress.image_topics = self.cameras.iter().map(|it| it.named.as_str().into()).collect();
            progress.camera_info_topics =
                self.cameras.iter().map(|it| it.info.channel().topic.as_str().into()).collect();
        }
        progress
    }

    /// An executable ends after a failure. A node in a container cannot, so it lets go of its cameras and says why.
    fn report_failure(&mut self, failure: &str) -> Result<()> {
        self.cameras.iter_mut().for_each(Camera::unsubscribe);
        self.regions = None;
        self.shared.inbox.close();
        let message = format!("stopped, because {failure}. Start the container again").into();
        let status = DiagnosticStatus { level: DiagnosticStatus::ERROR, message, ..self.status.clone() };
        if self.ticks.is_multiple_of(TICKS_PER_REPORT) { self.publish(status) } else { Ok(()) }
    }

    fn report(&mut self, is_idle: bool) -> Result<()> {
        let statistics = &self.shared.statistics;
        statistics.count_missed(self.borrowers.as_ref().map_or(0, Borrowers::take_missed));
        let (now, reports) = (statistics.totals(), statistics.take_camera_reports());
        let (then, before) = std::mem::replace(&mut self.reported, (Instant::now(), now));
        self.reports_without_tensor = if now.tensors == before.tensors { self.reports_without_tensor + 1 } else { 0 };
        if self.reports_without_tensor == QUIET_REPORTS {
            statistics.forget_ages();
        }
        let live = lock(&self.shared.live).clone();
        let mut problems = self.health.problems(&Period {
            cameras: &self.cameras,
            regions: self.regions.as_ref(),
            last_miss: statistics.take_last_miss(),
            reports: &reports,
            before,
            now,
            trouble: self.shared.inbox.trouble(),
            on_missing: live.settings.cameras.on_missing,
            unused_calibration: live.recipe.unused_calibration().filter(|_| !self.publishers.camera_info.is_wanted()),
        })?;
        // These were logged when they arose.
        problems.extend(self.shared.concerns.take_report());
        problems.extend(live.warnings.iter().chain(&self.unapplied_settings).cloned());

        let mut status = self.status.clone();
        (status.level, status.message) = match problems.is_empty() {
            false => (DiagnosticStatus::WARN, problems.join("; ").into()),
            true if is_idle => (DiagnosticStatus::OK, "idle: no output has a subscriber".into()),
            true => (DiagnosticStatus::OK, "running".into()),
        };
        let rate = |count: u64| count as f64 / then.elapsed().as_secs_f64();
        status.values.extend([
            key_value("tensor_subscribers", self.publishers.tensor_subscribers()),
            measurement("input_rate_hz", rate(now.received - before.received)),
            measurement("output_rate_hz", rate(now.tensors - before.tensors)),
        ]);
        status.values.extend(statistics.timings().map(|(key, value)| measurement(key, value)));
        status.values.extend(now.named().map(|(key, count)| key_value(key, count)));
        for (index, (camera, report)) in self.cameras.iter().zip(&reports).enumerate() {
            let key = |name| format!("camera{index}.{name}");
            status.values.extend([
                key_value(&key("topic"), camera.topic()),
                measurement(&key("rate_hz"), rate(report.frames)),
                measurement(&key("age_ms"), report.age * 1e3),
                key_value(&key("lost_in_transport"), report.lost()),
            ]);
        }
        self.publish(status)
    }

    fn publish(&self, status: DiagnosticStatus) -> Result<()> {
        let header = Header { stamp: self.shared.clock().unwrap_or_default(), ..Default::default() };
        self.diagnostics.publish(&DiagnosticArray { header, status: [status].into_iter().collect() })
    }
}

fn key_value(key: &str, value: impl ToString) -> KeyValue {
    KeyValue { key: key.into(), value: value.to_string().into() }
}

fn measurement(key: &str, value: f64) -> KeyValue {
    key_value(key, format_args!("{value:.3}"))
}
