//! Typing mistakes in a file's groups, each of which would give a setting to the wrong camera.

use std::collections::HashSet;

use super::yaml::Yaml;
use super::{ParameterError, Parameters, Scope, group_names};

/// `entries` are those of one section, in the file's order.
pub(super) fn check(parameters: &impl Parameters, entries: &[(String, Yaml)]) -> Result<(), ParameterError> {
    let mut seen = HashSet::new();
    for (index, (name, value)) in entries.iter().enumerate() {
        if !parameters.is_group(name.split('.').next().unwrap_or_default()) {
            continue;
        }
        if !seen.insert(name) {
            return Err(ParameterError::new(name, "comes twice: correct the second one's number, or join the two"));
        }
        if let (Yaml::Empty, Some((next, _))) = (value, entries.get(index + 1))
            && parameters.descriptor(next).is_ok_and(|it| it.scope == Scope::Camera && it.name == next)
        {
            let problem = format!(
                "is empty, so `{next}` below it would be for every camera: indent that, or remove the empty group"
            );
            return Err(ParameterError::new(name, problem));
        }
    }
    Ok(())
}

/// Whether this unknown name is a misspelt group that holds only a group's parameters, so that it is no other node's.
pub(super) fn is_misspelt_group(parameters: &impl Parameters, name: &str, value: &Yaml) -> bool {
    let (typed, member) = name.split_once('.').unwrap_or((name, ""));
    if !group_names::meant_by(typed).is_some_and(|group| group != typed && parameters.is_group(&group)) {
        return false;
    }
    match value {
        Yaml::Map(entries) => !entries.is_empty() && entries.iter().all(|(name, _)| is_for_cameras(parameters, name)),
        _ => is_for_cameras(parameters, member),
    }
}

fn is_for_cameras(parameters: &impl Parameters, name: &str) -> bool {
    parameters.camera_descriptors().iter().any(|descriptor| descriptor.name == name)
}
