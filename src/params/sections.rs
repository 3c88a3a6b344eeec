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
pub(super) struct Section {
    pub key: String,
    pub entries: Vec<(String, Yaml)>,
}

pub(super) fn parse(text: &str) -> Result<Vec<Section>, String> {
    let mut sections = Vec::new();
    for document in yaml::parse(text).map_err(|error| format!("is not valid YAML: {error}"))? {
        find(document, String::new(), &mut sections)?;
    }
    Ok(sections)
}

/// Keys may nest, one namespace a level.
fn find(tree: Yaml, key: String, sections: &mut Vec<Section>) -> Result<(), String> {
    if key.len() > LONGEST_KEY {
        return Err(format!("the key {} is too long for a node", shortened(&key)));
    }
    let is_root = key.is_empty();
    let children = match tree {
        Yaml::Map(children) => children,
        Yaml::Empty if is_root => return Ok(()),
        _ if is_root => return Err(format!("holds no parameters: {FILE_SHAPE}")),
        _ => return Err(format!("`{}` is not below `{SECTION}`: {FILE_SHAPE}", shortened(&key))),
    };
    for (name, child) in children {
        if name != SECTION {
            find(child, if is_root { name } else { format!("{key}/{name}") }, sections)?;
            continue;
        }
        match child {
            Yaml::Map(entries) if !is_root => sections.push(Section { key: key.clone(), entries }),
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
    sections.iter().map(|section| section.key.as_str()).collect()
}

/// Without a namespace to go by, sections for several cameras' nodes would be blended into a recipe that none uses.
pub(super) fn are_for_one_node(sections: &[Section], name: &str) -> bool {
    let keys = keys(sections);
    let in_namespace_of = |key: &&str| format!("{}/{name}", key.rsplit_once('/').unwrap_or_default().0);
    let is_selected_by_all = |node: String| keys.iter().all(|key| node_key::selects(key, &node));
    keys.len() <= MOST_KEYS && keys.iter().map(in_namespace_of).any(is_selected_by_all)
}
