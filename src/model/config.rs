//! A model's JSON file, read key by key.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::{Deserialize, DeserializeOwned};
use serde_json::{Map, Value};

use super::{ImportError, Result, refuse};
use crate::base::limits::{MODEL_CONFIG_BYTES, MODEL_CONFIG_VALUES};
use crate::params::shortened;

#[derive(Clone, Default)]
pub(super) struct Config {
    pub given: Map<String, Value>,
    /// For the keys that are left out. A key that is `null` has no value, whatever its default is.
    pub defaults: Map<String, Value>,
}

impl Config {
    /// A file that is not there has no keys.
    pub fn read_if_there(file: &Path) -> Result<Self> {
        if file.exists() { Self::read(file) } else { Ok(Self::default()) }
    }

    pub fn read(file: &Path) -> Result<Self> {
        let failed = |problem: String| ImportError::new(problem).in_file(file);
        let mut bytes = Vec::new();
        let read = File::open(file).and_then(|file| file.take(MODEL_CONFIG_BYTES).read_to_end(&mut bytes));
        read.map_err(|error| failed(format!("it cannot be read: {error}")))?;
        if has_too_many_values(&bytes) {
            return Err(failed(format!(
                "it has over {MODEL_CONFIG_VALUES} values or {} lists and objects, which is past the limit: give only \
                 the file that describes the preprocessing",
                MODEL_CONFIG_VALUES / 10
            )));
        }
        match serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)) {
            Ok(given) => Ok(Self { given, ..Self::default() }),
            Err(error) => Err(failed(format!(
                "it is not a JSON object of up to {} MiB ({error}). Give a model's folder, or export it as an .onnx file",
                MODEL_CONFIG_BYTES >> 20
            ))),
        }
    }

    /// The object under this key.
    pub fn nested(&self, key: &str) -> Option<Self> {
        Some(Self { given: self.given.get(key)?.as_object()?.clone(), ..Self::default() })
    }

    pub fn has(&self, key: &str) -> bool {
        !self.value(key).is_null()
    }

    fn value(&self, key: &str) -> &Value {
        self.given.get(key).or(self.defaults.get(key)).unwrap_or(&Value::Null)
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Option::deserialize(self.value(key)).or_else(|_| self.refuse(key, ""))
    }

    pub fn need<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| ImportError::new(format!("`{key}` is missing or null: set it")))
    }

    pub fn is_on(&self, key: &str) -> Result<bool> {
        Ok(self.get(key)?.unwrap_or(false))
    }

    /// One number for all channels, or one for each.
    pub fn per_channel(&self, key: &str) -> Result<Vec<f64>> {
        let values = if self.value(key).is_array() { self.need(key)? } else { vec![self.need(key)?] };
        match values[..] {
            [all] => Ok(vec![all; 3]),
            [red, green, blue] => Ok(vec![red, green, blue]),
            _ => self.refuse(key, "it needs one value, or three"),
        }
    }

    /// The error that names this key's value, and perhaps a reason.
    pub fn refuse<T>(&self, key: &str, reason: &str) -> Result<T> {
        let setting = shortened(&format!("{key}: {}", self.value(key)));
        let colon = if reason.is_empty() { "" } else { ": " };
        refuse(format!("`{setting}` cannot be reproduced{colon}{reason}"))
    }
}

/// A parsed value takes up to a hundred times the bytes of its text, so the values are counted first.
fn has_too_many_values(json: &[u8]) -> bool {
    let [mut values, mut containers] = [0; 2];
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b',' if !is_in_string => values += 1,
            b'[' | b'{' if !is_in_string => containers += 1,
            _ => {}
        }
    }
    values > MODEL_CONFIG_VALUES || containers > MODEL_CONFIG_VALUES / 10
}
