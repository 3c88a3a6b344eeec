//! Parameters: their declarations, and the one loader behind the nodes and the offline tool.
//!
//! rcl's and rclrs's own loaders are not used. They ignore wildcard keys, let a file beat a later
//! `-p`, refuse `255` for a float and panic on an empty list.

mod group_slips;
mod load;
mod node_key;
mod presets;
mod sections;
mod spelling;
mod table;
mod value;
pub(crate) mod yaml;

pub(crate) use load::read_text;
pub use load::{LoadError, Node, Source, load, to_file};
#[cfg(feature = "ros")]
pub(crate) use load::{Loaded, load_all};
pub use presets::PRESETS;
pub use table::{Descriptor, ParameterError, Parameters};
pub(crate) use table::{parameter_groups, parameters, shortened};
pub use value::{Kind, Value};
pub(crate) use value::{ParameterType, choice};
#[cfg(feature = "tool")]
pub(crate) use yaml::check_brackets;
