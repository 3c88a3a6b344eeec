//! Applies presets, parameter files and `-p` overrides, in order.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::yaml::{self, Yaml};
use super::{ParameterError, Parameters, Value, node_key, presets, shortened};
use crate::limits::PARAMETER_FILE_BYTES;

const SECTION: &str = "ros__parameters";
const FILE_SHAPE: &str = "a parameter file starts with the line `/**:`, has `ros__parameters:` indented below it, \
    and the parameters indented below that";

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

/// Parameters that could not be loaded.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct LoadError {
    /// The file, preset or override at fault.
    pub origin: String,
    /// What is wrong, and the fix.
    pub problem: String,
}

/// Reads `sources` over the defaults, later ones winning, and validates the result as a whole.
/// `warn` hears of whatever was not applied.
pub fn load<P: Parameters + Default>(
    sources: &[Source],
    node: Node<'_>,
    warn: &mut dyn FnMut(String),
) -> Result<P, LoadError> {
    let mut loader = Loader { parameters: P::default(), origins: HashMap::new(), node, warn };
    for source in sources {
        let origin = match source {
            Source::Preset(name) => format!("preset {}", shortened(name)),
            Source::File(path) => path.display().to_string(),
            Source::Override(rule) => format!("-p {}", shortened(rule)),
        };
        let result = match source {
            Source::Preset(name) => presets::text(name).and_then(|text| loader.apply_file(text, &origin)),
            Source::File(path) => read(path).and_then(|text| loader.apply_file(&text, &origin)),
            Source::Override(rule) => loader.apply_override(rule, &origin),
        };
        result.map_err(|problem| LoadError { origin, problem })?;
    }
    match loader.parameters.validate() {
        Ok(()) => Ok(loader.parameters),
        Err(error) => Err(LoadError {
            origin: loader.origins.remove(&error.name).unwrap_or("the defaults".into()),
            problem: error.to_string(),
        }),
    }
}

/// A parameter file that sets these values for any node.
pub fn to_file<'a>(values: impl IntoIterator<Item = (&'a str, Value)>) -> String {
    let lines: String = values.into_iter().map(|(name, value)| format!("    {name}: {value}\n")).collect();
    format!("/**:\n  {SECTION}:\n{lines}")
}

fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(PARAMETER_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > PARAMETER_FILE_BYTES {
        return Err(format!("is larger than the limit of {} MiB for a parameter file", PARAMETER_FILE_BYTES >> 20));
    }
    String::from_utf8(bytes).map_err(|error| format!("is not UTF-8 text ({error}): save it as UTF-8"))
}

struct Loader<'a, P> {
    parameters: P,
    /// Where each parameter was last set, for errors that show only in the whole.
    origins: HashMap<String, String>,
    node: Node<'a>,
    warn: &'a mut dyn FnMut(String),
}

impl<P: Parameters> Loader<'_, P> {
    fn is_for_us(&self, key: &str) -> bool {
        match self.node {
            Node::Named(name) | Node::Offline(name) => node_key::selects(key, name),
            Node::InAnyNamespace(name) => node_key::selects_in_some_namespace(key, name),
        }
    }

    fn report_unused(&mut self, origin: &str, keys: &[&str]) -> Result<(), String> {
        let keys = shortened(&keys.join(", "));
        match self.node {
            Node::Named(name) => (self.warn)(format!(
                "{origin} was not applied: it is for {keys}, and this node is {name}. Use that name or /** as the key"
            )),
            Node::Offline(name) | Node::InAnyNamespace(name) => {
                return Err(format!("is for {keys}: use {name} or /** as the key, or give that name with --node"));
            }
        }
        Ok(())
    }

    fn apply_file(&mut self, text: &str, origin: &str) -> Result<(), String> {
        let mut sections = Vec::new();
        for document in yaml::parse(text).map_err(|error| format!("is not valid YAML: {error}"))? {
            find_sections(document, String::new(), &mut sections)?;
        }
        let (ours, others): (Vec<_>, Vec<_>) = sections.into_iter().partition(|(key, _)| self.is_for_us(key));
        if ours.is_empty() && !others.is_empty() {
            return self.report_unused(origin, &others.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>());
        }
        if ours.is_empty() {
            (self.warn)(format!("{origin} holds no parameters"));
        }
        let (Node::Named(name) | Node::Offline(name) | Node::InAnyNamespace(name)) = self.node;
        for (key, _) in others.iter().filter(|(key, _)| node_key::is_misspelt(key, name)) {
            (self.warn)(format!("{origin}: the section {} was not applied, since this node is {name}", shortened(key)));
        }
        if let Node::InAnyNamespace(name) = self.node {
            check_one_node(&ours, name)?;
        }
        for (key, entries) in ours {
            for (name, value) in entries {
                match self.parameters.descriptor(&name) {
                    Err(unknown) if node_key::is_shared(&key) => {
                        (self.warn)(format!("{origin}: {unknown} (ignored, since other nodes share the key {key})"));
                    }
                    _ => self.set(&name, value, origin)?,
                }
            }
        }
        Ok(())
    }

    fn apply_override(&mut self, rule: &str, origin: &str) -> Result<(), String> {
        let (name, text) = rule.split_once(":=").ok_or("expected name:=value")?;
        let (key, name) = name.split_once(':').unwrap_or(("/**", name));
        if !self.is_for_us(key) {
            return self.report_unused(origin, &[key]);
        }
        let value = yaml::parse(text).map_err(|error| format!("the value is not valid YAML: {error}"))?.pop();
        self.set(name, value.unwrap_or(Yaml::Empty), origin)
    }

    fn set(&mut self, name: &str, value: Yaml, origin: &str) -> Result<(), String> {
        let result = self.parameters.descriptor(name).and_then(|descriptor| {
            let problem = match value {
                Yaml::Value(value) => return self.parameters.set(name, &value),
                Yaml::Empty => "has no value",
                Yaml::Nested | Yaml::Map(_) => "holds nested values",
            };
            Err(ParameterError::new(name, format!("{problem}: expected {}", descriptor.expected())))
        });
        self.origins.insert(name.into(), origin.into());
        result.map_err(|error| error.to_string())
    }
}

/// A node key, and the entries of its `ros__parameters`.
type Section = (String, Vec<(String, Yaml)>);

/// Keys may nest, one namespace a level.
fn find_sections(tree: Yaml, key: String, sections: &mut Vec<Section>) -> Result<(), String> {
    let entries = match tree {
        Yaml::Map(entries) => entries,
        Yaml::Empty if key.is_empty() => return Ok(()),
        _ if key.is_empty() => return Err(format!("holds no parameters: {FILE_SHAPE}")),
        _ => return Err(format!("`{}` is not below `{SECTION}`: {FILE_SHAPE}", shortened(&key))),
    };
    for (part, child) in entries {
        match child {
            _ if part != SECTION && key.is_empty() => find_sections(child, part, sections)?,
            _ if part != SECTION => find_sections(child, format!("{key}/{part}"), sections)?,
            Yaml::Map(entries) if !key.is_empty() => sections.push((key.clone(), entries)),
            Yaml::Empty => {}
            _ => return Err(format!("`{SECTION}` is misplaced: {FILE_SHAPE}")),
        }
    }
    Ok(())
}

/// Without a namespace to go by, sections for several cameras' nodes would be blended into a recipe that none uses.
fn check_one_node(sections: &[Section], name: &str) -> Result<(), String> {
    let keys = || sections.iter().map(|(key, _)| key.as_str());
    let mut candidates = keys().map(|key| format!("{}/{name}", key.rsplit_once('/').unwrap_or_default().0));
    if sections.is_empty() || candidates.any(|node| keys().all(|key| node_key::selects(key, &node))) {
        return Ok(());
    }
    let keys = shortened(&keys().collect::<Vec<_>>().join(", "));
    Err(format!("has sections for several nodes ({keys}): choose one with --node"))
}
