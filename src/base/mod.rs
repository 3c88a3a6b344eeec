//! What every other part uses.

pub(crate) mod hint;
pub mod limits;
pub(crate) mod memory;
pub(crate) mod sync;
pub(crate) mod workers;
