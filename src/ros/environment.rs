//! Prepares the middleware for large messages before it starts.

use log::Level;
use tempfile::NamedTempFile;

use crate::middleware::{Middleware, cyclone, fast_dds, segments};

/// Keep it until the node exists.
#[derive(Default)]
pub(super) struct Preparation {
    /// For the log, which does not exist yet.
    remarks: Vec<(Level, String)>,
    profile: Option<NamedTempFile>,
}

impl Preparation {
    /// # Safety
    /// This sets environment variables, so no other thread may be running.
    pub unsafe fn new(middleware: &Middleware) -> Self {
        let mut preparation = Self::default();
        let variable = match middleware {
            Middleware::FastDds => preparation.for_fast_dds(),
            Middleware::Cyclone => preparation.for_cyclone(),
            Middleware::Zenoh | Middleware::Other(_) => None,
        };
        if let Some((name, value)) = variable {
            // SAFETY: the caller promises that no other thread reads the environment.
            unsafe { std::env::set_var(name, value) };
        }
        preparation
    }

    /// For when the node exists.
    pub fn finish(self) {
        segments::mark_own();
        self.remarks.iter().for_each(|(level, remark)| log::log!(*level, "{remark}"));
    }

    fn leave_to_user(&mut self, setting: &str) -> Option<(&'static str, String)> {
        let remark =
            format!("the middleware is left as {setting} has it; docs/large-images.md says what tensors need of it");
        self.remarks.push((Level::Info, remark));
        None
    }

    /// Returns the variable to set, if any.
    fn for_fast_dds(&mut self) -> Option<(&'static str, String)> {
        segments::reclaim();
        let (bytes, with_udp) = match fast_dds::Arrangement::for_this_process() {
            fast_dds::Arrangement::Segment { bytes, with_udp } => (bytes, with_udp),
            fast_dds::Arrangement::LeftToUser(setting) => return self.leave_to_user(&setting),
        };
        self.profile = segments::temporary_file(&fast_dds::profile(bytes, with_udp)).ok();
        if bytes < fast_dds::SUFFICIENT_SEGMENT || self.profile.is_none() {
            self.remarks.push((Level::Warn, fast_dds::shortage()));
        }
        Some((fast_dds::profile_variable(), self.profile.as_ref()?.path().display().to_string()))
    }

    fn for_cyclone(&mut self) -> Option<(&'static str, String)> {
        if cyclone::is_short_of_room() {
            self.remarks.extend(cyclone::shortage().map(|advice| (Level::Warn, advice)));
        }
        match cyclone::Arrangement::for_this_process() {
            cyclone::Arrangement::Buffer(name, value) => Some((name, value)),
            cyclone::Arrangement::LeftToUser(setting) => self.leave_to_user(&setting),
        }
    }
}
