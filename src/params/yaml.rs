//! YAML as a tree that keeps repeated keys, which rcl allows and users write.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};

use super::Value;

/// The parser takes quadratic time in the nesting of brackets, and a parameter file needs about four.
const MAX_OPEN_BRACKETS: usize = 256;
/// Aliases can multiply a small file into a huge tree.
const MAX_ALIASES: usize = 256;

#[derive(Debug)]
pub(super) enum Yaml {
    Empty,
    Value(Value),
    /// A list that holds something other than plain values.
    Nested,
    Map(Vec<(String, Yaml)>),
}

/// The documents in `text`.
pub(super) fn parse(text: &str) -> Result<Vec<Yaml>, String> {
    let depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"[{".contains(&byte))).saturating_sub(usize::from(b"]}".contains(&byte)));
        Some(*depth)
    });
    if depths.max() > Some(MAX_OPEN_BRACKETS) {
        return Err(format!("more than {MAX_OPEN_BRACKETS} brackets are open at once"));
    }
    if text.contains('&') && text.split('*').skip(1).filter(|rest| rest.starts_with(is_name)).count() > MAX_ALIASES {
        return Err(format!("it has more than {MAX_ALIASES} aliases"));
    }
    let documents = yaml_serde::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    documents.map(|document| Yaml::deserialize(document).map_err(|error| error.to_string())).collect()
}

fn is_name(character: char) -> bool {
    character.is_alphanumeric() || "_-".contains(character)
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlVisitor)
    }
}

struct YamlVisitor;

impl<'de> Visitor<'de> for YamlVisitor {
    type Value = Yaml;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a plain value, a list or a mapping")
    }

    fn visit_unit<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Empty)
    }

    fn visit_none<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Empty)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Yaml, E> {
        Ok(Yaml::Value(Value::Bool(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Yaml, E> {
        Ok(Yaml::Value(Value::Integer(value)))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Yaml, E> {
        Ok(Yaml::Value(value.try_into().map_or(Value::Float(value as f64), Value::Integer)))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Yaml, E> {
        Ok(Yaml::Value(Value::Float(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<Yaml, E> {
        Ok(Yaml::Value(Value::Text(value.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Yaml, A::Error> {
        let (mut items, mut nested) = (Vec::new(), false);
        while let Some(item) = sequence.next_element()? {
            match item {
                Yaml::Value(Value::List(_)) | Yaml::Empty | Yaml::Nested | Yaml::Map(_) => nested = true,
                Yaml::Value(item) => items.push(item),
            }
        }
        Ok(if nested { Yaml::Nested } else { Yaml::Value(Value::List(items)) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Yaml, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<String, Yaml>()? {
            match value {
                // Merged keys yield to the mapping's own, so they go first.
                Yaml::Map(merged) if key == "<<" => drop(entries.splice(0..0, merged)),
                value => entries.push((key, value)),
            }
        }
        Ok(Yaml::Map(entries))
    }
}
