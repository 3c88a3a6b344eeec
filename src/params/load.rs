//! Applies presets, parameter files and overrides, in order.

use std::collections::{BTreeMap, HashMap};

use super::error::shortened;
use super::sections::{self, SECTION, Section};
use super::source::{LoadError, Node, Source, read_text};
use super::yaml::{self, Yaml};
use super::{Descriptor, ParameterError, Parameters, Value, group_slips, node_key, presets, spelling};
use crate::base::hint::Hint;

/// Every rclcpp node has these, so a robot's files may set them for any node.
const STANDARD_NAMES: [&str; 2] = ["use_sim_time", "start_type_description_service"];
const QOS_OVERRIDES: &str = "qos_overrides";
const LONGEST_QOS_NAME: usize = 512;
/// The key of an override that names no node.
const ANY_NODE: &str = "/**";

/// Parameters, with what else their sources said.
#[derive(Default)]
pub struct Loaded<P> {
    /// The defaults, with the sources applied.
    pub parameters: P,
    /// Where each parameter that was set got its value.
    pub origins: HashMap<String, Source>,
    /// By their dotted names, such as `qos_overrides./tensor.publisher.depth`.
    pub qos_overrides: BTreeMap<String, Value>,
    /// The warnings of settings that were probably meant for this node, and were not applied.
    pub unapplied: Vec<String>,
}

impl<P: Parameters> Loaded<P> {
    /// Checks the parameters against each other.
    pub(crate) fn validated(self) -> Result<Self, LoadError> {
        self.parameters.validate(&|name| self.is_given(name)).map_err(|error| self.locate(error))?;
        Ok(self)
    }

    /// Whether a source has set this parameter.
    pub fn is_given(&self, name: &str) -> bool {
        self.origins.contains_key(name)
    }

    /// Adds to an error where its parameter was set.
    pub fn locate(&self, error: ParameterError) -> LoadError {
        LoadError { origin: self.origins.get(&error.name).cloned(), problem: error.to_string(), hint: None }
    }
}

/// Reads `sources` over the defaults, and validates the result as a whole. `warn` hears of whatever was not applied.
///
/// Later sources win, with one exception that rclcpp has too. The nodes' keys are ranked in the order in which they first
/// appear in any file, and a section wins over every section whose key has an earlier rank.
///
/// # Errors
/// If a source cannot be read, or sets a parameter that is unknown, invalid or at odds with another.
pub fn load<P: Parameters + Default>(
    sources: &[Source],
    node: Node<'_>,
    warn: &mut dyn FnMut(String),
) -> Result<P, LoadError> {
    Ok(read(sources, node, warn)?.validated()?.parameters)
}

/// Like [`load`], except that it checks each parameter only by itself, and keeps what else the sources said.
pub(crate) fn read<P: Parameters + Default>(
    sources: &[Source],
    node: Node<'_>,
    warn: &mut dyn FnMut(String),
) -> Result<Loaded<P>, LoadError> {
    let mut loader = Loader { loaded: Loaded::<P>::default(), keys: HashMap::new(), ranks: HashMap::new(), node, warn };
    for source in sources {
        let refuse = |problem| source.refuse(problem);
        match source {
            Source::Preset(name) => loader.apply_file(source, presets::text(name).map_err(refuse)?)?,
            Source::File(path) => loader.apply_file(source, &read_text(path).map_err(refuse)?)?,
            Source::Override(rule) => loader.apply_override(source, rule)?,
        }
    }
    let Loaded { parameters, origins, .. } = &mut loader.loaded;
    parameters.resolve(&|name| origins.get(name).is_some_and(|origin| !matches!(origin, Source::Preset(_))));
    Ok(loader.loaded)
}

/// A parameter file that sets these values for any node.
pub fn to_file(values: impl IntoIterator<Item = (impl std::fmt::Display, Value)>) -> String {
    let lines: String = values.into_iter().map(|(name, value)| format!("    {name}: {value}\n")).collect();
    format!("/**:\n  {SECTION}:\n{lines}")
}

/// The same, with the first sentence of each parameter's description as a comment.
pub(crate) fn to_commented_file(parameters: &impl Parameters, values: Vec<(String, Value)>) -> String {
    let line = |(name, value): (String, Value)| {
        let description = parameters.descriptor(&name).map_or("", |descriptor| descriptor.description);
        let sentence = description.split_inclusive(". ").next().unwrap_or_default().trim_end();
        format!("    {name}: {value}  # {sentence}\n")
    };
    format!("/**:\n  {SECTION}:\n{}", String::from_iter(values.into_iter().map(line)))
}

struct Loader<'a, P> {
    loaded: Loaded<P>,
    /// The rank of each key that selects this node.
    keys: HashMap<String, usize>,
    /// For each parameter, the rank of the section that set it. An override has none.
    ranks: HashMap<String, Option<usize>>,
    node: Node<'a>,
    warn: &'a mut dyn FnMut(String),
}

/// Where a value stands.
struct Context<'a> {
    source: &'a Source,
    rank: Option<usize>,
    /// Its key, if that selects other nodes too. An unknown name may then be one of theirs.
    shared_key: Option<&'a str>,
}

impl<P: Parameters> Loader<'_, P> {
    fn apply_file(&mut self, source: &Source, text: &str) -> Result<(), LoadError> {
        let sections = sections::parse(text).map_err(|problem| source.refuse(problem))?;
        if sections.is_empty() {
            (self.warn)(format!("{source} holds no parameters"));
            return Ok(());
        }
        let (ours, others): (Vec<_>, Vec<_>) = sections.into_iter().partition(|section| self.is_for_us(&section.key));
        if ours.is_empty() {
            return self.report_other_node(source, &sections::list_keys(&others));
        }
        self.warn_of_misaddressed(source, &ours, &others);
        if let Node::InAnyNamespace(name) = self.node
            && !sections::are_for_one_node(&ours, name)
        {
            let error = source.refuse(format!("has sections for several nodes ({})", sections::list_keys(&ours)));
            return Err(LoadError { hint: Some(Hint::NameTheNode), ..error });
        }
        for Section { key, entries } in ours {
            group_slips::check(&self.loaded.parameters, &entries).map_err(|error| source.refuse(error))?;
            let shared_key = (node_key::is_shared(&key) && !self.is_all_ours(&entries)).then_some(key.as_str());
            let context = Context { source, rank: Some(self.rank_of(&key)), shared_key };
            for (name, value) in entries {
                self.set(&name, value, &context).map_err(|error| source.refuse(error))?;
            }
        }
        Ok(())
    }

    fn apply_override(&mut self, source: &Source, rule: &str) -> Result<(), LoadError> {
        let (name, text) = rule.split_once(":=").ok_or_else(|| source.refuse("expected name:=value"))?;
        let (key, name) = name.split_once(':').unwrap_or((ANY_NODE, name));
        if !self.is_for_us(key) {
            return self.report_other_node(source, &shortened(key));
        }
        self.rank_of(key);
        let mut documents =
            yaml::parse(text).map_err(|error| source.refuse(format!("the value is not valid YAML: {error}")))?;
        // A launch file gives its `SetParameter` to every node in this way.
        let may_be_for_others = matches!(self.node, Node::Named(_)) && key == ANY_NODE && !self.is_probably_ours(name);
        let context = Context { source, rank: None, shared_key: may_be_for_others.then_some(key) };
        self.set(name, documents.pop().unwrap_or(Yaml::Empty), &context).map_err(|error| source.refuse(error))
    }

    fn set(&mut self, name: &str, value: Yaml, context: &Context) -> Result<(), ParameterError> {
        if name.split('.').next() == Some(QOS_OVERRIDES) {
            return self.keep_qos_override(name, value);
        }
        let is_group = self.loaded.parameters.is_group(name);
        match value {
            Yaml::Map(members) if is_group => members
                .into_iter()
                .try_for_each(|(member, value)| self.set(&format!("{name}.{member}"), value, context)),
            Yaml::Empty if is_group => Ok(()),
            value => match self.loaded.parameters.descriptor(name) {
                Ok(descriptor) => self.set_known(name, descriptor, value, context),
                Err(unknown) => self.pass_over_unknown(name, unknown, &value, context),
            },
        }
    }

    fn set_known(
        &mut self,
        name: &str,
        descriptor: &Descriptor,
        value: Yaml,
        context: &Context,
    ) -> Result<(), ParameterError> {
        if let (Some(rank), Some(&Some(earlier))) = (context.rank, self.ranks.get(name))
            && rank < earlier
        {
            return Ok(());
        }
        self.ranks.insert(name.into(), context.rank);
        self.loaded.origins.insert(name.into(), context.source.clone());
        let problem = match value {
            Yaml::Value(value) => return self.loaded.parameters.set(name, &value),
            Yaml::Empty => "has no value",
            Yaml::Nested(_) | Yaml::Map(_) => "holds nested values",
        };
        Err(ParameterError::new(name, format!("{problem}: expected {}", descriptor.expected())))
    }

    /// An unknown name is an error, unless it may be another node's.
    fn pass_over_unknown(
        &mut self,
        name: &str,
        unknown: ParameterError,
        value: &Yaml,
        context: &Context,
    ) -> Result<(), ParameterError> {
        if STANDARD_NAMES.contains(&name) {
            return Ok(());
        }
        if self.is_jpeg_decoder(name) {
            // A file that asks for the exact decoder gets what it asks for.
            if !matches!(value, Yaml::Value(Value::Text(text)) if text.eq_ignore_ascii_case("exact")) {
                let source = context.source;
                (self.warn)(format!("{source}: remove `{name}`, which has no effect: JPEG is always decoded exactly"));
            }
            return Ok(());
        }
        let Some(key) = context.shared_key.map(shortened) else { return Err(unknown) };
        if group_slips::is_misspelt_group(&self.loaded.parameters, name, value) {
            return Err(unknown);
        }
        let warning = format!("{}: {unknown} (ignored, since other nodes share the key {key})", context.source);
        if self.is_probably_ours(name) {
            self.loaded.unapplied.push(warning.clone());
        }
        (self.warn)(warning);
        Ok(())
    }

    fn keep_qos_override(&mut self, name: &str, value: Yaml) -> Result<(), ParameterError> {
        match value {
            Yaml::Value(value) if name.len() <= LONGEST_QOS_NAME => {
                self.loaded.qos_overrides.insert(name.into(), value);
                Ok(())
            }
            Yaml::Map(entries) if name.len() <= LONGEST_QOS_NAME => entries
                .into_iter()
                .try_for_each(|(part, value)| self.keep_qos_override(&format!("{name}.{part}"), value)),
            _ => Err(ParameterError::new(name, "is not a QoS policy with a value")),
        }
    }

    fn is_for_us(&self, key: &str) -> bool {
        match self.node {
            Node::Named(name) | Node::Offline(name) => node_key::selects(key, name),
            Node::InAnyNamespace(name) => node_key::selects_in_some_namespace(key, name),
        }
    }

    fn rank_of(&mut self, key: &str) -> usize {
        let next = self.keys.len();
        *self.keys.entry(key.into()).or_insert(next)
    }

    fn is_ours(&self, name: &str) -> bool {
        let parameters = &self.loaded.parameters;
        parameters.descriptor(name).is_ok() || parameters.is_group(name) || self.is_jpeg_decoder(name)
    }

    /// Whether it is `jpeg_decoder`, which older files may have, and which is no parameter any more.
    fn is_jpeg_decoder(&self, name: &str) -> bool {
        match name.split_once('.') {
            Some((group, member)) => self.loaded.parameters.is_group(group) && member == "jpeg_decoder",
            None => name == "jpeg_decoder",
        }
    }

    /// Whether a name that is no parameter was meant to be one of ours.
    fn is_probably_ours(&self, name: &str) -> bool {
        let parameters = &self.loaded.parameters;
        let typed = match name.split_once('.') {
            Some((group, member)) if parameters.is_group(group) => member,
            _ => name,
        };
        spelling::misspelt(typed, &parameters.descriptors()).is_some() || spelling::misplaced(name).is_some()
    }

    /// Whether a section was written for this node alone, whatever its key is. A slip in it is then no other node's.
    fn is_all_ours(&self, entries: &[(String, Yaml)]) -> bool {
        let known =
            entries.iter().filter(|(name, _)| self.is_ours(name) && !STANDARD_NAMES.contains(&&name[..])).count();
        known >= 2 && entries.iter().all(|(name, _)| self.is_ours(name) || self.is_probably_ours(name))
    }

    /// Under ROS another node may read the source. Elsewhere nothing does, so it is an error.
    fn report_other_node(&mut self, source: &Source, keys: &str) -> Result<(), LoadError> {
        let name = self.node.name();
        if let Node::Named(_) = self.node {
            self.warn_of_unapplied(format!(
                "{source} was not applied: it is for {keys}, and this node is {name}. Use that name or /** as the key"
            ));
            return Ok(());
        }
        let error = source.refuse(format!("is for {keys}: use {name} or /** as the key"));
        Err(LoadError { hint: Some(Hint::NameTheNode), ..error })
    }

    /// Warns of sections for other nodes that look as if they were meant for this one.
    fn warn_of_misaddressed(&mut self, source: &Source, ours: &[Section], others: &[Section]) {
        let node = self.node.name();
        let has_own_section = ours.iter().any(|section| !node_key::is_shared(&section.key));
        for Section { key, entries } in others {
            let fits_us = !entries.is_empty() && entries.iter().all(|(name, _)| self.is_ours(name));
            if node_key::is_misspelt(key, node) || (fits_us && !has_own_section) {
                let key = shortened(key);
                self.warn_of_unapplied(format!(
                    "{source}: the section {key} was not applied, since this node is {node}"
                ));
            }
        }
    }

    fn warn_of_unapplied(&mut self, warning: String) {
        (self.warn)(warning.clone());
        self.loaded.unapplied.push(warning);
    }
}
