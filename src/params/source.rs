//! Where parameters come from, and whose they are.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::error::shortened;
use crate::base::hint::Hint;
use crate::base::limits::PARAMETER_FILE_BYTES;

/// A place that parameters come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// One of the files in `config/`, which are built in.
    Preset(String),
    /// A ROS 2 parameter file.
    File(PathBuf),
    /// `name:=value` or `node:name:=value`, as after `-p`.
    Override(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Preset(name) => write!(f, "preset {}", shortened(name)),
            Self::File(path) => write!(f, "{}", path.display()),
            Self::Override(rule) => write!(f, "override {}", shortened(rule)),
        }
    }
}

/// Whose parameters to take from a file.
#[derive(Clone, Copy, Debug)]
pub enum Node<'a> {
    /// The node with this full name, such as `/front/image_to_tensor`.
    Named(&'a str),
    /// The same, outside ROS. Nothing else reads the files there, so one that is not for this node is an error.
    Offline(&'a str),
    /// The node with this name in whichever namespace the file puts it, likewise outside ROS.
    InAnyNamespace(&'a str),
}

impl<'a> Node<'a> {
    /// Outside ROS: the node with this full name, or else `image_to_tensor` in any namespace.
    pub fn outside_ros(full_name: Option<&'a str>) -> Self {
        full_name.map_or(Self::InAnyNamespace("image_to_tensor"), Self::Offline)
    }

    pub(super) fn name(self) -> &'a str {
        let (Self::Named(name) | Self::Offline(name) | Self::InAnyNamespace(name)) = self;
        name
    }
}

/// Parameters that could not be loaded.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}: {problem}", origin.as_ref().map_or("the defaults".into(), Source::to_string))]
pub struct LoadError {
    /// The file, preset or override at fault. `None` if a default does not fit what was set.
    pub origin: Option<Source>,
    /// What is wrong, and the fix.
    pub problem: String,
    /// One more fix, for the caller to word.
    pub hint: Option<Hint>,
}

impl Source {
    pub(super) fn refuse(&self, problem: impl fmt::Display) -> LoadError {
        LoadError { origin: Some(self.clone()), problem: problem.to_string(), hint: None }
    }
}

pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(PARAMETER_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > PARAMETER_FILE_BYTES {
        return Err(format!("is larger than the limit of {} MiB for a parameter file", PARAMETER_FILE_BYTES >> 20));
    }
    String::from_utf8(bytes).map_err(|error| format!("is not UTF-8 text ({error}): save it as UTF-8"))
}
