//! Recipes, through the node's own loader.

use std::path::PathBuf;

use image_to_tensor::model;
use image_to_tensor::params::{self, LoadError, Node, Parameters, Source, Value};
use image_to_tensor::settings::Settings;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::exception;

/// Each is a name and a YAML value.
type Overrides = Vec<(String, String)>;

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Recipe {
    pub checked: image_to_tensor::Recipe,
    settings: Settings,
}

#[pymethods]
impl Recipe {
    /// Also returns the warnings.
    #[staticmethod]
    fn load(
        preset: Option<String>,
        file: Option<PathBuf>,
        node: Option<&str>,
        overrides: Overrides,
    ) -> PyResult<(Self, Vec<String>)> {
        let mut sources = Vec::from_iter(preset.map(Source::Preset));
        sources.extend(file.map(Source::File));
        for (name, value) in overrides {
            check_is_for_recipes(&name)?;
            sources.push(Source::Override(format!("{name}:={value}")));
        }
        let node = node.map_or(Node::InAnyNamespace("image_to_tensor"), Node::Offline);
        let mut warnings = Vec::new();
        let settings: Settings = params::load(&sources, node, &mut |it| warnings.push(it)).map_err(in_pythons_terms)?;
        let checked = settings.to_recipe().map_err(exception)?;
        warnings.extend(checked.warnings());
        Ok((Self { checked, settings }, warnings))
    }

    /// A model's parameters, and the warnings.
    #[staticmethod]
    fn read_model(path: PathBuf, base: Option<&Self>) -> PyResult<(Overrides, Vec<String>)> {
        let imported = model::import(&path, base.map(|base| base.checked.options()))
            .map_err(|error| PyValueError::new_err(error.to_string().replace("--preset yolox", "preset=\"yolox\"")))?;
        let values = imported.values().into_iter().map(|(name, value)| (name.into(), value.to_string()));
        Ok((values.collect(), imported.warnings))
    }

    fn with_input_encoding(&self, encoding: String) -> PyResult<Self> {
        let mut options = self.settings.recipe.clone();
        options
            .set("input_encoding", &Value::Text(encoding))
            .map_err(|error| PyValueError::new_err(format!("`encoding` {}", error.problem)))?;
        Ok(Self {
            checked: self.checked.clone().with_input_encoding(options.input_encoding),
            settings: self.settings.clone(),
        })
    }

    /// That of the frame at this place in a batch.
    fn input_encoding(&self, place: usize) -> Option<&'static str> {
        self.checked.camera_at(place).input_encoding.map(|encoding| encoding.name())
    }

    fn rectifies(&self) -> bool {
        self.checked.camera_at(0).rectify || self.checked.cameras().iter().any(|camera| camera.rectify)
    }

    fn values(&self, py: Python<'_>) -> PyResult<Vec<(String, Py<PyAny>)>> {
        let mut values = self.settings.recipe.named_values();
        // Only the topics say how many cameras there are.
        if self.settings.camera_count() > 1 || !self.checked.cameras().is_empty() {
            values.extend(self.settings.get("image_topics").map(|topics| ("image_topics".into(), topics)));
            values.extend(self.settings.grouped_values());
        }
        values.into_iter().map(|(name, value)| Ok((name, to_python(py, &value)?))).collect()
    }

    fn of_camera(&self, number: usize) -> PyResult<Self> {
        let count = self.settings.camera_count();
        if number >= count {
            return Err(PyValueError::new_err(format!("there is no camera{number}: the recipe has {count} in all")));
        }
        let settings = self.settings.of_camera(number);
        Ok(Self { checked: settings.to_recipe().map_err(exception)?, settings })
    }

    fn __str__(&self) -> String {
        self.checked.to_string()
    }
}

/// The loader takes all the node's parameters, so it would accept `backend="cpu"` to no effect.
fn check_is_for_recipes(name: &str) -> PyResult<()> {
    let settings = Settings::default();
    if settings.get(name).is_none() || settings.recipe.get(name).is_some() || name == "image_topics" {
        return Ok(());
    }
    let fix = if settings.engine.get(name).is_some() { "give it to Engine" } else { "only the node uses it" };
    Err(PyValueError::new_err(format!("`{name}` is not part of a recipe: {fix}")))
}

/// The loader speaks of the command line's `-p` and `--node`, which are keyword arguments here.
fn in_pythons_terms(error: LoadError) -> PyErr {
    let message = if error.origin.starts_with("-p ") { error.problem } else { error.to_string() };
    PyValueError::new_err(message.replace("with --node", "with node="))
}

fn to_python(py: Python<'_>, value: &Value) -> PyResult<Py<PyAny>> {
    match value {
        Value::Bool(value) => value.into_py_any(py),
        Value::Integer(value) => value.into_py_any(py),
        Value::Float(value) => value.into_py_any(py),
        Value::Text(value) => value.into_py_any(py),
        Value::List(items) => {
            items.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?.into_py_any(py)
        }
    }
}
