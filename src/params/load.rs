//! Applies presets, parameter files and `-p` overrides, in order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::sections::{self, SECTION, Section};
use super::yaml::{self, Yaml};
use super::{ParameterError, Parameters, Value, group_slips, node_key, presets, shortened, spelling};
use crate::base::limits::PARAMETER_FILE_BYTES;

/// Every rclcpp node has these, so a robot's files may set them for any node.
const STANDARD_NAMES: [&str; 2] = ["use_sim_time", "start_type_description_service"];
const QOS_OVERRIDES: &str = "qos_overrides";
/// The key that a `-p` without a node's name has.
const ANY_NODE: &str = "/**";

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

/// Parameters, with what else their sources said.
#[cfg_attr(not(feature = "ros"), allow(dead_code, reason = "only the nodes need more than the parameters"))]
pub(crate) struct Loaded<P> {
    pub parameters: P,
    /// The names of those that were set.
    pub given: HashSet<String>,
    /// By their dotted names, such as `qos_overrides./tensor.publisher.depth`.
    pub qos_overrides: BTreeMap<String, Value>,
    /// The warnings of settings that were probably meant for this node, and were not applied.
    pub unapplied: Vec<String>,
}

/// Reads `sources` over the defaults, and validates the result as a whole. `warn` hears of whatever was not applied.
///
/// Later sources win. Among files, as in rclcpp, the keys come first: a section wins over those whose key first
/// appeared before its own did.
pub fn load<P: Parameters + Default>(
    sources: &[Source],
    node: Node<'_>,
    warn: &mut dyn FnMut(String),
) -> Result<P, LoadError> {
    Ok(load_all(sources, node, warn)?.parameters)
}

pub(crate) fn load_all<P: Parameters + Default>(
    sources: &[Source],
    node: Node<'_>,
    warn: &mut dyn FnMut(String),
) -> Result<Loaded<P>, LoadError> {
    let mut loader = Loader {
        parameters: P::default(),
        origins: HashMap::new(),
        key_ranks: HashMap::new(),
        qos_overrides: BTreeMap::new(),
        unapplied: Vec::new(),
        node,
        warn,
    };
    for source in sources {
        let origin = match source {
            Source::Preset(name) => format!("preset {}", shortened(name)),
            Source::File(path) => path.display().to_string(),
            Source::Override(rule) => format!("-p {}", shortened(rule)),
        };
        let result = match source {
            Source::Preset(name) => presets::text(name).and_then(|text| loader.apply_file(text, &origin)),
            Source::File(path) => read_text(path).and_then(|text| loader.apply_file(&text, &origin)),
            Source::Override(rule) => loader.apply_override(rule, &origin),
        };
        result.map_err(|problem| LoadError { origin, problem })?;
    }
    let Loader { parameters, origins, qos_overrides, unapplied, .. } = loader;
    match parameters.validate_given(&|name| origins.contains_key(name)) {
        Ok(()) => Ok(Loaded { parameters, given: origins.into_keys().collect(), qos_overrides, unapplied }),
        Err(error) => {
            let origin = origins.get(&error.name).map_or("the defaults", |origin| &origin.source).into();
            Err(LoadError { origin, problem: error.to_string() })
        }
    }
}

/// A parameter file that sets these values for any node.
pub fn to_file(values: impl IntoIterator<Item = (impl std::fmt::Display, Value)>) -> String {
    let lines: String = values.into_iter().map(|(name, value)| format!("    {name}: {value}\n")).collect();
    format!("/**:\n  {SECTION}:\n{lines}")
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

/// Where a parameter was set.
#[derive(Clone)]
struct Origin {
    source: String,
    /// The rank of its section's key, if it is from a file.
    key_rank: Option<usize>,
}

struct Loader<'a, P> {
    parameters: P,
    origins: HashMap<String, Origin>,
    /// The keys that select this node, numbered as they first appeared.
    key_ranks: HashMap<String, usize>,
    qos_overrides: BTreeMap<String, Value>,
    unapplied: Vec<String>,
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

    fn is_group(&self, name: &str) -> bool {
        !self.parameters.members_of(name).is_empty()
    }

    /// Whether a name that is no parameter was meant to be one of ours.
    fn is_probably_ours(&self, name: &str) -> bool {
        let typed = name.split_once('.').filter(|(group, _)| self.is_group(group)).map_or(name, |(_, member)| member);
        spelling::misspelt(typed, &self.parameters.names()).is_some() || spelling::misplaced(name).is_some()
    }

    fn warn_of_unapplied(&mut self, warning: String) {
        (self.warn)(warning.clone());
        self.unapplied.push(warning);
    }

    fn report_unused(&mut self, origin: &str, keys: &str) -> Result<(), String> {
        match self.node {
            Node::Named(name) => self.warn_of_unapplied(format!(
                "{origin} was not applied: it is for {keys}, and this node is {name}. Use that name or /** as the key"
            )),
            Node::Offline(name) | Node::InAnyNamespace(name) => {
                return Err(format!("is for {keys}: use {name} or /** as the key, or give that name with --node"));
            }
        }
        Ok(())
    }

    fn apply_file(&mut self, text: &str, origin: &str) -> Result<(), String> {
        let (ours, others): (Vec<Section>, Vec<Section>) =
            sections::parse(text)?.into_iter().partition(|(key, _)| self.is_for_us(key));
        if ours.is_empty() && !others.is_empty() {
            return self.report_unused(origin, &sections::list_keys(&others));
        }
        if ours.is_empty() {
            (self.warn)(format!("{origin} holds no parameters"));
        }
        let (Node::Named(name) | Node::Offline(name) | Node::InAnyNamespace(name)) = self.node;
        let has_own_section = ours.iter().any(|(key, _)| !node_key::is_shared(key));
        for (key, entries) in &others {
            let is_ours = |name: &str| self.parameters.descriptor(name).is_ok() || self.is_group(name);
            let fits_us = !entries.is_empty() && entries.iter().all(|(name, _)| is_ours(name));
            if node_key::is_misspelt(key, name) || (fits_us && !has_own_section) {
                let key = shortened(key);
                self.warn_of_unapplied(format!(
                    "{origin}: the section {key} was not applied, since this node is {name}"
                ));
            }
        }
        if let Node::InAnyNamespace(name) = self.node {
            sections::check_one_node(&ours, name)?;
        }
        for (key, entries) in ours {
            group_slips::check(&self.parameters, &entries).map_err(|error| error.to_string())?;
            let origin = Origin { source: origin.into(), key_rank: Some(self.rank_of(&key)) };
            let shared_key = node_key::is_shared(&key).then(|| shortened(&key));
            for (name, value) in entries {
                self.set(&name, value, &origin, shared_key.as_deref())?;
            }
        }
        Ok(())
    }

    fn apply_override(&mut self, rule: &str, origin: &str) -> Result<(), String> {
        let (name, text) = rule.split_once(":=").ok_or("expected name:=value")?;
        let (key, name) = name.split_once(':').unwrap_or((ANY_NODE, name));
        if !self.is_for_us(key) {
            return self.report_unused(origin, &shortened(key));
        }
        self.rank_of(key);
        let value = yaml::parse(text).map_err(|error| format!("the value is not valid YAML: {error}"))?.pop();
        // A launch file gives its `SetParameter` to every node in this way.
        let may_be_for_others = matches!(self.node, Node::Named(_)) && key == ANY_NODE && !self.is_probably_ours(name);
        let origin = Origin { source: origin.into(), key_rank: None };
        self.set(name, value.unwrap_or(Yaml::Empty), &origin, may_be_for_others.then_some(key))
    }

    fn rank_of(&mut self, key: &str) -> usize {
        let next = self.key_ranks.len();
        *self.key_ranks.entry(key.into()).or_insert(next)
    }

    /// An unknown name is an error, unless it stands under a key that other nodes share.
    fn set(&mut self, name: &str, value: Yaml, origin: &Origin, shared_key: Option<&str>) -> Result<(), String> {
        if name.split('.').next() == Some(QOS_OVERRIDES) {
            return self.keep_qos_override(name, value);
        }
        let value = match value {
            Yaml::Map(members) if self.is_group(name) => {
                let mut members = members.into_iter().map(|(member, value)| (format!("{name}.{member}"), value));
                return members.try_for_each(|(name, value)| self.set(&name, value, origin, shared_key));
            }
            Yaml::Empty if self.is_group(name) => return Ok(()),
            value => value,
        };
        let descriptor = match (self.parameters.descriptor(name), shared_key) {
            (Ok(descriptor), _) => descriptor,
            (Err(_), _) if STANDARD_NAMES.contains(&name) => return Ok(()),
            (Err(unknown), Some(key)) if !group_slips::is_misspelt_group(&self.parameters, name, &value) => {
                let warning = format!("{}: {unknown} (ignored, since other nodes share the key {key})", origin.source);
                if self.is_probably_ours(name) {
                    self.warn_of_unapplied(warning)
                } else {
                    (self.warn)(warning)
                }
                return Ok(());
            }
            (Err(unknown), _) => return Err(unknown.to_string()),
        };
        let earlier_rank = self.origins.get(name).and_then(|earlier| earlier.key_rank);
        if origin.key_rank.is_some() && origin.key_rank < earlier_rank {
            return Ok(());
        }
        self.origins.insert(name.into(), origin.clone());
        let refuse = |problem| Err(ParameterError::new(name, format!("{problem}: expected {}", descriptor.expected())));
        let result = match value {
            Yaml::Value(value) => self.parameters.set(name, &value),
            Yaml::Empty => refuse("has no value"),
            Yaml::Nested(_) | Yaml::Map(_) => refuse("holds nested values"),
        };
        result.map_err(|error| error.to_string())
    }

    fn keep_qos_override(&mut self, name: &str, value: Yaml) -> Result<(), String> {
        const LONGEST_NAME: usize = 512;
        match value {
            Yaml::Value(value) if name.len() <= LONGEST_NAME => drop(self.qos_overrides.insert(name.into(), value)),
            Yaml::Map(entries) if name.len() <= LONGEST_NAME => {
                for (part, value) in entries {
                    self.keep_qos_override(&format!("{name}.{part}"), value)?;
                }
            }
            _ => return Err(ParameterError::new(name, "is not a QoS policy with a value").to_string()),
        }
        Ok(())
    }
}
