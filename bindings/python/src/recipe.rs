//! Recipes, through the node's own loader.

use std::path::PathBuf;

use image_to_tensor::params::{self, LoadError, Node, Parameters, Source, Value};
use image_to_tensor::settings::Settings;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::exception;

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Recipe(pub image_to_tensor::Recipe);

#[pymethods]
impl Recipe {
    /// Also returns the warnings. Each override is a name and a YAML value.
    #[staticmethod]
    fn load(
        preset: Option<String>,
        file: Option<PathBuf>,
        node: Option<&str>,
        overrides: Vec<(String, String)>,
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
        let recipe = image_to_tensor::Recipe::new(settings.recipe).map_err(exception)?;
        warnings.extend(recipe.warnings());
        Ok((Self(recipe), warnings))
    }

    fn with_input_encoding(&self, encoding: String) -> PyResult<Self> {
        let mut options = self.0.options().clone();
        options
            .set("input_encoding", &Value::Text(encoding))
            .map_err(|error| PyValueError::new_err(format!("`encoding` {}", error.problem)))?;
        image_to_tensor::Recipe::new(options).map(Self).map_err(exception)
    }

    #[getter]
    fn input_encoding(&self) -> Option<&'static str> {
        self.0.options().input_encoding.map(|encoding| encoding.name())
    }

    fn values(&self, py: Python<'_>) -> PyResult<Vec<(&'static str, Py<PyAny>)>> {
        let values = self.0.options().values();
        values.iter().map(|(descriptor, value)| Ok((descriptor.name, to_python(py, value)?))).collect()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

/// The loader takes all the node's parameters, so it would accept `backend="cpu"` to no effect.
fn check_is_for_recipes(name: &str) -> PyResult<()> {
    let settings = Settings::default();
    if settings.get(name).is_none() || settings.recipe.get(name).is_some() {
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
