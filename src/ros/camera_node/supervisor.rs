//! What the node does on a steady clock: it follows its cameras' publishers, and reports once a second.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

use super::cameras::CameraInput;
use super::diagnostics::Diagnostics;
use super::publishers::Publishers;
use super::state::NodeState;
use crate::base::sync::lock;
use crate::ros::lifecycle::Lifecycle;
use crate::ros::subscription::{Subscription, TICKS_PER_REPORT};
use crate::share::Borrowers;

pub(super) struct Supervisor {
    pub lifecycle: Lifecycle,
    pub state: Arc<NodeState>,
    pub cameras: Vec<CameraInput>,
    pub regions: Option<Subscription>,
    pub publishers: Arc<Publishers>,
    /// The readers of `tensor/shared`, if the node can share.
    pub borrowers: Option<Borrowers>,
    pub diagnostics: Diagnostics,
    pub ticks: u64,
}

impl Supervisor {
    pub fn tick(&mut self) -> Result<()> {
        self.ticks += 1;
        let is_report_due = self.ticks.is_multiple_of(TICKS_PER_REPORT);
        // An executable ends after a failure. A node in a container cannot, so it lets go of its cameras and says why.
        if let Some(failure) = self.lifecycle.failure() {
            self.unsubscribe();
            self.state.inbox.close();
            return if is_report_due { self.diagnostics.report_failure(&failure) } else { Ok(()) };
        }
        self.update_subscriptions()?;
        if is_report_due {
            let missed = self.borrowers.as_ref().map_or(0, Borrowers::take_missed);
            self.state.statistics.update(|totals| totals.missed += missed);
            self.diagnostics.report(&self.cameras, self.regions.as_ref())?;
        }
        Ok(())
    }

    fn update_subscriptions(&mut self) -> Result<()> {
        let are_intrinsics_wanted = self.publishers.camera_info.is_wanted();
        if self.state.are_intrinsics_wanted.swap(are_intrinsics_wanted, Relaxed) != are_intrinsics_wanted {
            self.state.update_demands();
        }
        self.cameras.iter_mut().try_for_each(|camera| camera.info.follow_publishers())?;
        if self.publishers.has_subscriber() || !lock(&self.state.live).settings.cameras.lazy {
            let frames = self.cameras.iter_mut().map(|camera| &mut camera.frames);
            return frames.chain(&mut self.regions).try_for_each(Subscription::follow_publishers);
        }
        if self.ticks == TICKS_PER_REPORT {
            log::info!("`lazy` is set, so the cameras are not read until an output has a subscriber");
        }
        self.unsubscribe();
        self.state.inbox.forget_cameras();
        Ok(())
    }

    fn unsubscribe(&mut self) {
        self.cameras.iter_mut().for_each(CameraInput::unsubscribe);
        self.regions.iter_mut().for_each(Subscription::unsubscribe);
    }
}
