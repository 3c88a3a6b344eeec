//! The groups `camera0`, `camera1` and so on, each of which overrides some parameters for one camera.

use std::collections::BTreeMap;

use crate::params::{Descriptor, Parameters, Value, group_names};

/// What is set for single cameras, under names such as `camera1.rotate`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CameraGroups(BTreeMap<(usize, String), Value>);

fn key(name: &str) -> Option<(usize, String)> {
    let (group, member) = name.split_once('.')?;
    Some((group_names::camera_of(group)?, member.into()))
}

impl CameraGroups {
    /// Whether no camera has a setting of its own.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this camera's group sets this parameter.
    pub(super) fn sets(&self, camera: usize, member: &str) -> bool {
        self.0.contains_key(&(camera, member.into()))
    }

    /// The camera, the parameter and its value, for each that is set.
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &str, &Value)> {
        self.0.iter().map(|((camera, member), value)| (*camera, member.as_str(), value))
    }
}

/// The members are declared by the structs beside this one, whose `set` checks them.
impl Parameters for CameraGroups {
    fn descriptors(&self) -> Vec<&'static Descriptor> {
        Vec::new()
    }

    fn get(&self, name: &str) -> Option<Value> {
        self.0.get(&key(name)?).cloned()
    }

    fn store(&mut self, name: &str, value: &Value) -> bool {
        let Some(key) = key(name) else { return false };
        self.0.insert(key, value.clone());
        true
    }

    fn takes_groups(&self) -> bool {
        true
    }

    fn grouped_values(&self) -> Vec<(String, Value)> {
        self.iter().map(|(camera, member, value)| (format!("camera{camera}.{member}"), value.clone())).collect()
    }
}
