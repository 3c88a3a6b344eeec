//! Parameters: their declarations, and the one loader behind every way in.
//!
//! rcl's and rclrs's own loaders are not used. They ignore wildcard keys, let a file beat a later
//! `-p`, refuse `255` for a float and panic on an empty list.

mod declare;
mod descriptor;
mod error;
pub(crate) mod group_names;
mod group_slips;
mod load;
mod node_key;
mod parameters;
mod presets;
mod sections;
mod source;
mod spelling;
mod value;
pub(crate) mod yaml;

pub(crate) use declare::{choice, parameter_groups, parameters};
pub use descriptor::{Descriptor, Scope};
pub use error::ParameterError;
pub(crate) use error::shortened;
pub use load::{Loaded, load, to_file};
pub(crate) use load::{read, to_commented_file};
pub use parameters::Parameters;
pub use presets::PRESETS;
pub(crate) use source::read_text;
pub use source::{LoadError, Node, Source};
pub(crate) use value::ParameterType;
pub use value::{Kind, Value};
