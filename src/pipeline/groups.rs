//! The groups `camera0`, `camera1` and so on, each of which overrides some parameters for one camera.

use std::collections::BTreeMap;

use super::settings::Settings;
use crate::params::{Descriptor, Parameters, Value};
use crate::recipe::CAMERA_PARAMETERS;

/// What is set for single cameras, under names such as `camera1.rotate`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CameraGroups(BTreeMap<(usize, &'static str), Value>);

fn index_of(group: &str) -> Option<usize> {
    let index = group.strip_prefix("camera")?.parse().ok()?;
    (group == format!("camera{index}")).then_some(index)
}

fn key(name: &str) -> Option<(usize, &'static str)> {
    let (group, member) = name.split_once('.')?;
    Some((index_of(group)?, CAMERA_PARAMETERS.iter().find(|known| **known == member)?))
}

impl CameraGroups {
    /// Whether no camera has a setting of its own.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The camera, the parameter and its value, for each that is set.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &'static str, &Value)> {
        self.0.iter().map(|(&(camera, member), value)| (camera, member, value))
    }
}

impl Parameters for CameraGroups {
    fn descriptors(&self) -> Vec<&'static Descriptor> {
        Vec::new()
    }

    fn get(&self, name: &str) -> Option<Value> {
        self.0.get(&key(name)?).cloned()
    }

    fn store(&mut self, name: &str, value: &Value) -> bool {
        let Some(key @ (_, member)) = key(name) else { return false };
        // The shared parameter's own type reads the value, and writes it back in its usual form.
        let mut shared = Settings::default();
        let value = shared.store(member, value).then(|| shared.get(member)).flatten();
        value.map(|value| self.0.insert(key, value)).is_some()
    }

    fn members_of(&self, group: &str) -> Vec<&'static Descriptor> {
        let mut members = index_of(group).map(|_| Settings::default().descriptors()).unwrap_or_default();
        members.retain(|descriptor| CAMERA_PARAMETERS.contains(&descriptor.name));
        members
    }

    fn group_meant_by(&self, typed: &str) -> Option<String> {
        let word = typed.trim_end_matches(|it: char| it.is_ascii_digit());
        let index: usize = typed[word.len()..].parse().ok()?;
        let word = word.trim_end_matches(['_', '-', ' ']).to_lowercase();
        let is_near = word == "cam" || (word.len() < 10 && strsim::osa_distance(&word, "camera") <= 1);
        is_near.then(|| format!("camera{index}"))
    }

    fn grouped_values(&self) -> Vec<(String, Value)> {
        self.iter().map(|(camera, member, value)| (format!("camera{camera}.{member}"), value.clone())).collect()
    }
}
