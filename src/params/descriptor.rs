//! What is declared about one parameter.

use super::error::{ParameterError, shortened};
use super::value::{Kind, Value};

/// What is declared about one parameter.
#[derive(Clone, Debug)]
pub struct Descriptor {
    /// Its name in files and in ROS.
    pub name: &'static str,
    /// What it does.
    pub description: &'static str,
    /// Its ROS type.
    pub kind: Kind,
    /// The words that it takes, if it is a choice among words.
    pub choices: &'static [&'static str],
    /// The lowest and highest number that it takes.
    pub range: Option<[f64; 2]>,
    /// Whether a running node takes a new value.
    pub live: bool,
    /// What it applies to.
    pub scope: Scope,
    pub(crate) type_name: fn() -> String,
    /// Reads a value into the parameter's type, and writes it back in its usual form.
    pub(crate) convert: fn(&Value) -> Option<Value>,
}

/// What a parameter applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// All cameras alike.
    Shared,
    /// Each camera. A group such as `camera1` can override it.
    Camera,
    /// The tensor's channels. A group can override it for those that come from its camera.
    Channels,
    /// When and where the node publishes. It has no effect on the tensors of a recording.
    Publishing,
}

impl Descriptor {
    /// The values that it takes, in words.
    pub fn expected(&self) -> String {
        match self.range {
            Some([low, high]) => format!("{} from {low} to {high}", (self.type_name)()),
            None => (self.type_name)(),
        }
    }

    pub(super) fn is_in_range(&self, value: &Value) -> bool {
        self.range.is_none_or(|range| value.is_within(range))
    }

    /// `name` is the one that the user gave, which may have a group in front.
    pub(super) fn refuse(&self, name: &str, value: &Value) -> ParameterError {
        ParameterError::new(name, format!("is {}: expected {}", shortened(&value.to_string()), self.expected()))
    }
}
