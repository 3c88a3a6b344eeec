//! The warnings and refusals of each camera's frames, for `/diagnostics`.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::base::sync::lock;
use crate::session::{Verdict, WarningKind};

/// A node that has had no frame for this long is idle, and the problems of its last frames are no longer shown.
const IDLE: Duration = Duration::from_secs(10);

/// By the camera, and the kind of warning or none for a refusal.
type Texts = BTreeMap<(usize, Option<WarningKind>), String>;

#[derive(Default)]
struct ProblemTexts {
    /// These stay until the camera's next frame, so that a slow camera's do not come and go.
    of_latest_frames: Texts,
    /// These are shown once, even if the next frame was fine.
    since_report: Texts,
    last_frame: Option<Instant>,
}

#[derive(Default)]
pub(super) struct FrameProblems(Mutex<ProblemTexts>);

impl FrameProblems {
    pub fn note(&self, camera: usize, name: &str, verdict: &Verdict) {
        let texts = match verdict {
            Ok(warnings) => warnings.iter().map(|it| ((camera, Some(it.kind)), format!("{name}: {it}"))).collect(),
            Err(error) => vec![((camera, None), format!("a frame from {name} gave no tensor: {error}"))],
        };
        let mut state = lock(&self.0);
        state.last_frame = Some(Instant::now());
        state.of_latest_frames.retain(|&(of_camera, _), _| of_camera != camera);
        state.of_latest_frames.extend(texts.iter().cloned());
        state.since_report.extend(texts);
    }

    /// For frames that are each fine, and together give no tensor. `camera` is one of theirs.
    pub fn note_batch(&self, camera: usize, problem: String) {
        let mut state = lock(&self.0);
        state.of_latest_frames.insert((camera, None), problem.clone());
        state.since_report.insert((camera, None), problem);
    }

    /// For a frame that `tensor/camera_info` has no message for.
    pub fn note_intrinsics(&self, camera: usize, problem: String) {
        lock(&self.0).since_report.insert((camera, Some(WarningKind::Calibration)), problem);
    }

    pub fn take_report(&self) -> Vec<String> {
        let mut state = lock(&self.0);
        if state.last_frame.is_some_and(|time| time.elapsed() > IDLE) {
            state.of_latest_frames.clear();
        }
        let mut texts = std::mem::take(&mut state.since_report);
        texts.extend(state.of_latest_frames.clone());
        texts.into_values().collect()
    }
}
