//! The older format of camera_calibration_parsers, which camera_calibration also writes as `ost.txt`.
//!
//! Each name stands on a line of its own, and its numbers on the lines below it.

use crate::params::Value;
use crate::params::yaml::Yaml;

/// The names, and the keys that the YAML format has for them.
const KEYS: [(&str, &str); 6] = [
    ("width", "image_width"),
    ("height", "image_height"),
    ("camera matrix", "camera_matrix"),
    ("distortion", "distortion_coefficients"),
    ("rectification", "rectification_matrix"),
    ("projection", "projection_matrix"),
];

pub(super) fn is_ini(text: &str) -> bool {
    text.lines().any(|line| line.trim() == "[image]")
}

/// The entries that a YAML file with the same numbers would have.
pub(super) fn entries(text: &str) -> Vec<(String, Yaml)> {
    let mut lists: Vec<(&str, Vec<Value>)> = Vec::new();
    for line in text.lines() {
        let line = line.split(['#', ';']).next().unwrap_or_default().trim();
        if line.starts_with(|first: char| first.is_alphabetic() || first == '[') {
            let key = KEYS.iter().find(|(name, _)| *name == line).map_or("", |(_, key)| key);
            lists.push((key, Vec::new()));
        } else if let Some((_, numbers)) = lists.last_mut() {
            numbers.extend(line.split_whitespace().map(|number| Value::Text(number.into())));
        }
    }
    lists.into_iter().map(|(key, numbers)| (key.into(), Yaml::Value(Value::List(numbers)))).collect()
}
