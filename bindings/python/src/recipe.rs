//! Recipes, through the library's loader.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::sync::Arc;

use image_to_tensor::params::{LoadError, Parameters, Source, Value};
use image_to_tensor::settings::LibrarySettings;
use image_to_tensor::{CalibrationFiles, EngineOptions, Hint, RecipeOptions, model};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::calibration::Calibration;
use crate::error::exception;

/// Each is a name and a YAML value.
type Overrides = Vec<(String, String)>;

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Recipe {
    /// That of the settings, unless a call has replaced its `input_encoding`.
    pub checked: image_to_tensor::Recipe,
    /// Frames with other settings, or of another `of_camera`, are from other cameras.
    pub rig: u64,
    settings: Arc<LibrarySettings>,
}

impl Recipe {
    fn new(settings: LibrarySettings, rig: u64) -> Self {
        Self { checked: settings.recipe().clone(), rig, settings: Arc::new(settings) }
    }
}

#[pymethods]
impl Recipe {
    /// The `calibrations` stand in for their files. Also returns the warnings.
    #[staticmethod]
    #[pyo3(signature = (overrides, preset=None, file=None, node=None, calibrations=BTreeMap::new()))]
    fn load(
        overrides: Overrides,
        preset: Option<String>,
        file: Option<PathBuf>,
        node: Option<&str>,
        calibrations: BTreeMap<String, Py<Calibration>>,
    ) -> PyResult<(Self, Vec<String>)> {
        let mut sources = Vec::from_iter(preset.map(Source::Preset));
        sources.extend(file.map(Source::File));
        for (name, value) in overrides {
            check_is_for_recipes(&name)?;
            sources.push(Source::Override(format!("{name}:={value}")));
        }
        let files = CalibrationFiles(calibrations.into_iter().map(|(url, it)| (url, it.get().0.clone())).collect());
        let mut warnings = Vec::new();
        let settings = LibrarySettings::load(&sources, node, files, &mut |it| warnings.push(it)).map_err(load_error)?;
        warnings.extend(settings.recipe().warnings());
        let rig = hash(format!("{settings:?}"));
        Ok((Self::new(settings, rig), warnings))
    }

    /// What each `camera_info_url` held when the recipe was made.
    fn calibrations(&self) -> BTreeMap<String, Calibration> {
        self.settings.calibrations().0.iter().map(|(url, it)| (url.clone(), Calibration(it.clone()))).collect()
    }

    fn check_box_count(&self, boxes: usize) -> PyResult<()> {
        self.checked.check_entry_count(boxes).map_err(exception)
    }

    /// A model's parameters, and the warnings.
    #[staticmethod]
    fn read_model(path: PathBuf, base: Option<&Self>, backend: &str) -> PyResult<(Overrides, Vec<String>)> {
        let backend = model::ProcessorBackend::named(backend).ok_or_else(|| {
            PyValueError::new_err(format!("`processor_backend` is {backend:?}: expected pil or torchvision"))
        })?;
        let imported = model::import_with(&path, base.map(|base| base.checked.options()), backend)
            .map_err(|error| with_hint(error.to_string(), error.hint))?;
        let values = imported.values().into_iter().map(|(name, value)| (name.into(), value.to_string()));
        Ok((values.collect(), imported.warnings))
    }

    fn with_input_encoding(&self, encoding: String) -> PyResult<Self> {
        let mut options = RecipeOptions::default();
        options
            .set("input_encoding", &Value::Text(encoding))
            .map_err(|error| PyValueError::new_err(format!("`encoding` {}", error.problem)))?;
        let checked = self.checked.clone().with_input_encoding(options.input_encoding);
        Ok(Self { checked, rig: self.rig, settings: self.settings.clone() })
    }

    fn values(&self, py: Python<'_>) -> PyResult<Vec<(String, Py<PyAny>)>> {
        self.settings.values().into_iter().map(|(name, value)| Ok((name, to_python(py, &value)?))).collect()
    }

    fn to_file(&self) -> String {
        self.settings.to_file()
    }

    /// The words that a parameter takes.
    #[staticmethod]
    fn choices(name: &str) -> PyResult<Vec<&'static str>> {
        let descriptor = RecipeOptions::default().descriptor(name).map_err(exception)?;
        Ok(descriptor.choices.into())
    }

    fn of_camera(&self, number: usize) -> PyResult<Self> {
        Ok(Self::new(self.settings.of_camera(number).map_err(exception)?, hash((self.rig, number))))
    }

    fn __str__(&self) -> String {
        self.checked.to_string()
    }
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// The loader takes whatever a parameter file may hold, so it would accept `backend="cpu"` to no effect.
fn check_is_for_recipes(name: &str) -> PyResult<()> {
    let fix = if EngineOptions::default().get(name).is_some() {
        "give it to Engine"
    } else if LibrarySettings::is_only_for_node(name) {
        "only the node uses it"
    } else {
        return Ok(());
    };
    Err(PyValueError::new_err(format!("`{name}` is not part of a recipe: {fix}")))
}

fn load_error(error: LoadError) -> PyErr {
    // An override is a keyword argument here, which the problem names already.
    let message = if let Some(Source::Override(_)) = error.origin { error.problem } else { error.to_string() };
    with_hint(message, error.hint)
}

fn with_hint(message: String, hint: Option<Hint>) -> PyErr {
    PyValueError::new_err(match hint {
        Some(Hint::NameTheNode) => format!("{message}. To choose a node, give its full name as node="),
        Some(Hint::NameThePreset) => format!("{message}. A preset is given as preset=\"yolox\""),
        None => message,
    })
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
