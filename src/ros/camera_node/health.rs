//! What is wrong, in words, for the log and `/diagnostics`.

use anyhow::Result;
use log::Level;

use super::cameras::Camera;
use crate::base::throttle::Throttle;
use crate::middleware::{Middleware, cyclone};
use crate::pipeline::settings::OnMissing;
use crate::pipeline::{CameraReport, Fate, Miss, Totals, Trouble};
use crate::ros::host::Host;
use crate::ros::input::Input;
use crate::ros::runtime::Runtime;
use crate::ros::silence;

/// Frames whose age is within this many seconds are stale. Older ones are stamped by another clock, as in a bag.
const STALE: std::ops::Range<f64> = 1.0..3600.0;

/// What has happened since the last report.
pub(super) struct Period<'a> {
    pub cameras: &'a [Camera],
    pub regions: Option<&'a Input>,
    pub last_miss: Option<Miss>,
    pub reports: &'a [CameraReport],
    pub before: Totals,
    pub now: Totals,
    pub trouble: Trouble,
    pub on_missing: OnMissing,
    /// The warning for a calibration file that serves no output.
    pub unused_calibration: Option<String>,
}

pub(super) struct Health {
    runtime: Runtime,
    throttle: Throttle,
    notes: Throttle,
    dropped_packets: u64,
}

impl Health {
    pub fn new(runtime: &Runtime) -> Self {
        Self {
            runtime: runtime.clone(),
            throttle: Throttle::new(Throttle::FAULTS),
            notes: Throttle::new(Throttle::NOTES),
            dropped_packets: 0,
        }
    }

    pub fn problems(&mut self, period: &Period) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        if let Some(warning) = &period.unused_calibration {
            self.notes.log(Level::Warn, warning);
            problems.push(warning.clone());
        }
        let of_input = matching(period).chain(ages(period)).chain(misses(period)).chain(self.losses(period));
        for (key, problem) in of_input.chain(missed_tensors(period)) {
            if self.throttle.allows(&key) {
                log::log!(Level::Warn, "{problem}");
            }
            problems.push(problem);
        }
        for input in period.cameras.iter().map(|camera| &camera.frames).chain(period.regions) {
            problems.extend(silence::explain(&self.runtime, input, &mut self.throttle)?);
        }
        let Period { before, now, .. } = period;
        let frames = |fate| now.of(fate) - before.of(fate);
        let counts = [
            (frames(Fate::Malformed), "frames could not be converted; the log says why"),
            (frames(Fate::NoCalibration), "frames had no calibration to be rectified by; the log says why"),
            (frames(Fate::Ambiguous), "frames were refused, because their meaning is in doubt"),
            (now.boxes_invalid - before.boxes_invalid, "boxes were invalid"),
            (frames(Fate::NoOutput), "frames reached no output; the log says why"),
            (frames(Fate::QueueFull), "frames came faster than they could be converted"),
            (now.unsent - before.unsent, "messages were not sent: their output has failed, or its subscriber is stuck"),
        ];
        problems.extend(counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
        Ok(problems)
    }

    fn losses(&mut self, Period { before, now, .. }: &Period) -> Option<(String, String)> {
        // The sockets of a container serve its other nodes too.
        let dropped =
            if self.runtime.middleware == Middleware::Cyclone && matches!(self.runtime.host, Host::Executable(_)) {
                cyclone::dropped_packets()
            } else {
                0
            };
        let packets = dropped.saturating_sub(std::mem::replace(&mut self.dropped_packets, dropped));
        let sign = match (now.lost.unwrap_or(0) - before.lost.unwrap_or(0), packets) {
            (0, 0) => return None,
            (0, _) => format!("the kernel dropped {packets} packets, so frames are late or were lost on the way here"),
            (frames, _) => format!("{frames} frames were lost on the way here"),
        };
        Some(("lost".into(), format!("{sign}: {}", self.runtime.advice_on_losses())))
    }
}

/// Each problem comes with a key, by which the log knows it again when its numbers have changed.
fn matching(Period { cameras, trouble, on_missing, .. }: &Period) -> impl Iterator<Item = (String, String)> {
    let topic = |camera: usize| cameras[camera].topic();
    let stalls = trouble.stalled.iter().map(move |&camera| {
        let problem = format!("the camera {} has stalled, and `on_missing` is {on_missing}", topic(camera));
        (problem.clone(), problem)
    });
    let mismatch = trouble.mismatch.map(|mismatch| ("mismatch".into(), mismatch.explain(topic)));
    stalls.chain(mismatch).chain(trouble.skew.map(|skew| ("skew".into(), skew.explain(topic))))
}

fn missed_tensors(Period { before, now, .. }: &Period) -> Option<(String, String)> {
    let count = now.missed - before.missed;
    let advice = "Subscribe to tensor/shared with depth 1, and without `batch_size`, so that each frame is one tensor. \
        A model with a fixed batch can take it in slices";
    (count > 0).then(|| ("missed".into(), format!("{count} shared tensors had expired or were passed over. {advice}")))
}

fn misses(Period { before, now, last_miss, .. }: &Period) -> Option<(String, String)> {
    let count = (now.regions_without_frame - before.regions_without_frame).max(1);
    last_miss.as_ref().map(|miss| ("regions".into(), format!("{count} lists of regions found no frame: {miss}")))
}

fn ages(Period { cameras, reports, .. }: &Period) -> impl Iterator<Item = (String, String)> {
    cameras.iter().zip(*reports).filter(|(_, report)| STALE.contains(&report.age.abs())).map(|(camera, report)| {
        let (topic, age) = (camera.topic(), report.age);
        let problem = match age > 0.0 {
            true => format!(
                "the frames of {topic} are {age:.1} s old when they arrive: check the camera's queue and its time"
            ),
            false => format!("the frames of {topic} are stamped {:.1} s in the future: check the camera's time", -age),
        };
        (format!("{topic} is stale"), problem)
    })
}
