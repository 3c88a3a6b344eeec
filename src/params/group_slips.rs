//! Slips of the hand in a file's groups, each of which would give a setting to the wrong camera.

use std::collections::HashSet;

use super::yaml::Yaml;
use super::{ParameterError, Parameters};

/// `entries` are those of one section, in the file's order.
pub(super) fn check(parameters: &impl Parameters, entries: &[(String, Yaml)]) -> Result<(), ParameterError> {
    let mut seen = HashSet::new();
    for (index, (name, value)) in entries.iter().enumerate() {
        let group = name.split('.').next().unwrap_or_default();
        let members = parameters.members_of(group);
        if members.is_empty() {
            continue;
        }
        if !seen.insert(name) {
            return Err(ParameterError::new(name, "comes twice: correct the second one's number, or join the two"));
        }
        let next = entries.get(index + 1).map(|(next, _)| next.as_str());
        if let (Yaml::Empty, Some(next)) = (value, next)
            && members.iter().any(|member| member.name == next)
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
    let Some(group) = parameters.group_meant_by(typed).filter(|group| group != typed) else { return false };
    let members = parameters.members_of(&group);
    let is_member = |name: &str| members.iter().any(|member| member.name == name);
    match value {
        Yaml::Map(entries) => !entries.is_empty() && entries.iter().all(|(name, _)| is_member(name)),
        _ => is_member(member),
    }
}
