//! Splits a parameter file into its nodes' sections.

use std::collections::BTreeSet;

use super::yaml::{self, Yaml};
use super::{node_key, shortened};

pub(super) const SECTION: &str = "ros__parameters";
const FILE_SHAPE: &str = "a parameter file starts with the line `/**:`, has `ros__parameters:` indented below it, \
    and the parameters indented below that";
/// Twice what ROS allows for a node's full name.
const LONGEST_KEY: usize = 512;
/// No one node is selected by more keys than this.
const MOST_KEYS: usize = 64;

/// A node key, and the entries of its `ros__parameters`.
pub(super) type Section = (String, Vec<(String, Yaml)>);

pub(super) fn parse(text: &str) -> Result<Vec<Section>, String> {
    let mut sections = Vec::new();
    for document in yaml::parse(text).map_err(|error| format!("is not valid YAML: {error}"))? {
        find(document, String::new(), &mut sections)?;
    }
    Ok(sections)
}

/// Keys may nest, one namespace a level.
fn find(tree: Yaml, key: String, sections: &mut Vec<Section>) -> Result<(), String> {
    let entries = match tree {
        _ if key.len() > LONGEST_KEY => return Err(format!("the key {} is too long for a node", shortened(&key))),
        Yaml::Map(entries) => entries,
        Yaml::Empty if key.is_empty() => return Ok(()),
        _ if key.is_empty() => return Err(format!("holds no parameters: {FILE_SHAPE}")),
        _ => return Err(format!("`{}` is not below `{SECTION}`: {FILE_SHAPE}", shortened(&key))),
    };
    for (part, child) in entries {
        match child {
            _ if part != SECTION && key.is_empty() => find(child, part, sections)?,
            _ if part != SECTION => find(child, format!("{key}/{part}"), sections)?,
            Yaml::Map(entries) if !key.is_empty() => sections.push((key.clone(), entries)),
            Yaml::Empty => {}
            _ => return Err(format!("`{SECTION}` is misplaced: {FILE_SHAPE}")),
        }
    }
    Ok(())
}

/// The sections' keys, for a message.
pub(super) fn list_keys(sections: &[Section]) -> String {
    shortened(&Vec::from_iter(keys(sections)).join(", "))
}

fn keys(sections: &[Section]) -> BTreeSet<&str> {
    sections.iter().map(|(key, _)| key.as_str()).collect()
}

/// Without a namespace to go by, sections for several cameras' nodes would be blended into a recipe that none uses.
pub(super) fn check_one_node(sections: &[Section], name: &str) -> Result<(), String> {
    let keys = keys(sections);
    let mut nodes = keys.iter().map(|key| format!("{}/{name}", key.rsplit_once('/').unwrap_or_default().0));
    let is_selected_by_all = |node: String| keys.iter().all(|key| node_key::selects(key, &node));
    if keys.is_empty() || (keys.len() <= MOST_KEYS && nodes.any(is_selected_by_all)) {
        return Ok(());
    }
    Err(format!("has sections for several nodes ({}): choose one with --node", list_keys(sections)))
}
