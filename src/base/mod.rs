//! What every other part uses.

pub mod limits;
pub(crate) mod memory;
pub(crate) mod sync;
#[cfg(feature = "ros")]
pub(crate) mod throttle;
pub(crate) mod workers;
