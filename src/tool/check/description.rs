//! Names the fields of a record, and the settings, that differ.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::params::{self, Node, Parameters, Source};
use crate::settings::Settings;
use crate::tool::record::Record;
use crate::tool::results::recorded_parameters;

/// A sentence for each field that differs, other than the number and the hash.
pub(super) fn changed_fields(found: &Record, expected: &Record) -> Vec<String> {
    let [found, expected] = [found, expected].map(|record| json!(record));
    let mut names = BTreeSet::from_iter([&found, &expected].into_iter().flat_map(field_names));
    names.retain(|name| !["index", "hash"].contains(name));
    names.into_iter().flat_map(|name| differences(name, &found[name], &expected[name])).collect()
}

fn field_names(value: &Value) -> impl Iterator<Item = &str> {
    value.as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str))
}

/// `path` is where the two values lie, such as `stamp.sec`.
fn differences(path: &str, found: &Value, expected: &Value) -> Vec<String> {
    let is_list_of_entries = found[0].is_object() || expected[0].is_object();
    if found == expected {
        Vec::new()
    } else if found.is_object() {
        let of_field = |name| differences(&format!("{path}.{name}"), &found[name], &expected[name]);
        field_names(found).flat_map(of_field).collect()
    } else if is_list_of_entries {
        // A batch may have hundreds of entries, so the first that differs stands for the rest.
        let pairs = found.as_array().into_iter().flatten().zip(expected.as_array().into_iter().flatten());
        match pairs.enumerate().find(|(_, (found, expected))| found != expected) {
            Some((entry, (found, expected))) => differences(&format!("{path}[{entry}]"), found, expected),
            None => vec![format!("{path} has another number of entries")],
        }
    } else {
        vec![format!("{path} is {found}, expected {expected}")]
    }
}

/// The likeliest cause of a difference: a line for each setting that is not as in `file`, if that can be read.
pub(super) fn changed_settings(settings: &Settings, file: &Path) -> Vec<String> {
    let Ok(recorded) = params::load::<Settings>(&[Source::File(file.into())], Node::Named("/"), &mut drop) else {
        return Vec::new();
    };
    let values = [&recorded, settings].into_iter().flat_map(recorded_parameters);
    let mut changes = Vec::new();
    for name in BTreeSet::from_iter(values.map(|(name, _)| name)) {
        if let (Some(now), Some(then)) = (settings.in_effect(&name), recorded.in_effect(&name))
            && now != then
        {
            changes.push(format!("`{name}` is {now}, but {then} in {}", file.display()));
        }
    }
    changes
}
