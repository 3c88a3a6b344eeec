//! YAML as a tree that keeps repeated keys, which rcl allows and users write.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::Value;
use crate::base::limits::PARAMETER_FILE_BYTES;

/// The parser takes quadratic time in the nesting of brackets, and a parameter file needs about four.
const MOST_OPEN_BRACKETS: usize = 256;

#[derive(Debug)]
pub(crate) enum Yaml {
    Empty,
    Value(Value),
    /// A list that holds something other than plain values.
    Nested(Vec<Yaml>),
    Map(Vec<(String, Yaml)>),
}

/// Refuses text that would keep the parser busy for minutes.
pub(crate) fn check_brackets(text: &str, most: usize) -> Result<(), String> {
    let mut open = 0_usize;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' if open == most => return Err(format!("more than {most} brackets are open at once")),
            b'[' | b'{' => open += 1,
            b']' | b'}' => open = open.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// The documents in `text`.
pub(crate) fn parse(text: &str) -> Result<Vec<Yaml>, String> {
    check_brackets(text, MOST_OPEN_BRACKETS)?;
    let room = Cell::new(PARAMETER_FILE_BYTES as usize);
    let documents = serde_yaml::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    documents.map(|document| Builder { room: &room }.deserialize(document).map_err(|error| error.to_string())).collect()
}

/// Aliases can multiply a small file into a huge tree, so the tree too must fit the limit for a file.
#[derive(Clone, Copy)]
struct Builder<'a> {
    room: &'a Cell<usize>,
}

impl Builder<'_> {
    fn spend<E: Error>(self, bytes: usize) -> Result<(), E> {
        let too_large = || E::custom(format!("its aliases expand to more than {} MiB", PARAMETER_FILE_BYTES >> 20));
        self.room.set(self.room.get().checked_sub(bytes).ok_or_else(too_large)?);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Yaml;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Yaml, D::Error> {
        self.spend(1)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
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

    fn visit_str<E: Error>(self, value: &str) -> Result<Yaml, E> {
        self.spend(value.len())?;
        Ok(Yaml::Value(Value::Text(value.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Yaml, A::Error> {
        let (mut values, mut others) = (Vec::new(), Vec::new());
        while let Some(item) = sequence.next_element_seed(self)? {
            match item {
                Yaml::Value(Value::List(_)) | Yaml::Empty | Yaml::Nested(_) | Yaml::Map(_) => others.push(item),
                Yaml::Value(value) => values.push(value),
            }
        }
        Ok(if others.is_empty() { Yaml::Value(Value::List(values)) } else { Yaml::Nested(others) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Yaml, A::Error> {
        let (mut merged, mut own) = (Vec::new(), Vec::new());
        while let Some(key) = map.next_key::<String>()? {
            self.spend(key.len())?;
            match (key.as_str(), map.next_value_seed(self)?) {
                ("<<", Yaml::Nested(mappings)) => merged.extend(mappings),
                ("<<", mapping) => merged.push(mapping),
                (_, value) => own.push((key, value)),
            }
        }
        // Later entries win, and YAML wants the mapping's own keys to, and after them the first that is merged.
        let mut entries = Vec::new();
        for mapping in merged.into_iter().rev() {
            let Yaml::Map(more) = mapping else { return Err(Error::custom("`<<` takes a mapping, or a list of them")) };
            overlay(&mut entries, more);
        }
        overlay(&mut entries, own);
        Ok(Yaml::Map(entries))
    }
}

/// Adds `later` to `entries`. A key of both stays one entry, so a key is repeated only where the user has repeated it.
fn overlay(entries: &mut Vec<(String, Yaml)>, later: Vec<(String, Yaml)>) {
    let mut places: HashMap<_, _> = entries.iter().enumerate().map(|(place, (key, _))| (key.clone(), place)).collect();
    for (key, value) in later {
        match (places.remove(&key).map(|place| &mut entries[place].1), value) {
            (Some(Yaml::Map(earlier)), Yaml::Map(members)) => overlay(earlier, members),
            (Some(Yaml::Map(_)), Yaml::Empty) => {}
            (Some(earlier), value) => *earlier = value,
            (None, value) => entries.push((key, value)),
        }
    }
}
