//! What every other part uses.

#[cfg(any(feature = "ros", feature = "tool"))]
pub(crate) mod heap;
pub(crate) mod hint;
pub mod limits;
pub(crate) mod memory;
pub(crate) mod sync;
pub(crate) mod workers;
