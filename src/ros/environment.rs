//! Prepares the middleware for large messages before it starts.

use tempfile::NamedTempFile;

use crate::middleware::{Middleware, cyclone, fast_dds, segments};

/// Keep it until the node exists.
pub(super) struct Preparation {
    /// This and `shortage` wait for the log, which does not exist yet.
    users_setting: Option<String>,
    shortage: Option<String>,
    _profile: Option<NamedTempFile>,
}

impl Preparation {
    /// # Safety
    /// This sets environment variables, so no other thread may be running.
    pub unsafe fn new(middleware: &Middleware) -> Self {
        if *middleware == Middleware::FastDds {
            segments::reclaim();
        }
        let users_setting = middleware.users_setting();
        let is_short_of_buffer = *middleware == Middleware::Cyclone && cyclone::is_short_of_room();
        let mut shortage = if is_short_of_buffer { cyclone::shortage() } else { None };
        let mut profile = None;
        let variable = match middleware {
            _ if users_setting.is_some() => None,
            Middleware::FastDds => {
                let bytes = fast_dds::segment_bytes(segments::free_bytes());
                profile = segments::temporary_file(&fast_dds::profile(bytes)).ok();
                if bytes < fast_dds::SUFFICIENT_SEGMENT || profile.is_none() {
                    shortage = Some(fast_dds::shortage());
                }
                profile.as_ref().map(|file| (fast_dds::profile_variable(), file.path().display().to_string()))
            }
            Middleware::Cyclone => Some((cyclone::CONFIGURATION, cyclone::configuration())),
            Middleware::Zenoh | Middleware::Other(_) => None,
        };
        if let Some((name, value)) = variable {
            // SAFETY: the caller promises that no other thread reads the environment.
            unsafe { std::env::set_var(name, value) };
        }
        Self { users_setting, shortage, _profile: profile }
    }

    /// For when the node exists.
    pub fn finish(self) {
        segments::mark_own();
        if let Some(shortage) = self.shortage {
            log::warn!("{shortage}");
        }
        if let Some(setting) = self.users_setting {
            log::info!("the middleware is left as {setting} has it; docs/large-images.md says what tensors need of it");
        }
    }
}
