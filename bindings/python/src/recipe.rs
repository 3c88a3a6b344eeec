//! Recipes, through the node's own loader.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;

use image_to_tensor::params::{self, LoadError, Node, Parameters, Source, Value};
use image_to_tensor::settings::Settings;
use image_to_tensor::{CalibrationFiles, Error, model};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::calibration::Calibration;
use crate::error::exception;

/// Each is a name and a YAML value.
type Overrides = Vec<(String, String)>;

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Recipe {
    pub checked: image_to_tensor::Recipe,
    /// Frames with other settings, or of another `of_camera`, are from other cameras.
    pub rig: u64,
    settings: Settings,
    files: CalibrationFiles,
}

impl Recipe {
    /// The calibrations in `files` stand in for their files.
    fn new(settings: Settings, mut files: CalibrationFiles) -> PyResult<Self> {
        let checked = settings.to_recipe_with(&mut files).map_err(exception)?;
        let cameras = (0..settings.camera_count()).map(|camera| settings.of_camera(camera).recipe);
        let urls: Vec<_> = cameras.chain([settings.recipe.clone()]).map(|options| options.camera_info_url).collect();
        files.0.retain(|file, _| urls.iter().any(|url| url.trim() == file));
        Ok(Self { checked, rig: hash(format!("{settings:?}")), settings, files })
    }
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
        let sources = preset.map(Source::Preset).into_iter().chain(file.map(Source::File)).collect();
        let mut warnings = Vec::new();
        let recipe = Self::new(load_settings(sources, overrides, node, &mut warnings)?, CalibrationFiles::default())?;
        warnings.extend(recipe.checked.warnings());
        Ok((recipe, warnings))
    }

    /// The recipe that gave these values and calibrations. Its files are not read again.
    #[staticmethod]
    fn restore(
        values: Overrides,
        urls: Vec<(String, String)>,
        calibrations: BTreeMap<String, Py<Calibration>>,
    ) -> PyResult<Self> {
        // The loader would open the files in order to check them, so it is not told of them.
        let mut settings = load_settings(Vec::new(), values, None, &mut Vec::new())?;
        for (name, url) in urls {
            settings.store(&name, &Value::Text(url));
        }
        let files = calibrations.into_iter().map(|(url, calibration)| (url, calibration.get().0.clone()));
        Self::new(settings, CalibrationFiles(files.collect()))
    }

    /// What each `camera_info_url` held when the recipe was made.
    fn calibrations(&self) -> BTreeMap<String, Calibration> {
        self.files.0.iter().map(|(url, calibration)| (url.clone(), Calibration(calibration.clone()))).collect()
    }

    /// Refuses too many frames or boxes before the package looks at any.
    fn check_counts(&self, frames: usize, boxes: usize) -> PyResult<()> {
        let most = self.checked.most_entries();
        if frames > most {
            Err(exception(Error::BatchSize(frames)))
        } else if boxes > most {
            Err(exception(Error::TooManyEntries { entries: boxes, most }))
        } else {
            Ok(())
        }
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
            files: self.files.clone(),
            rig: self.rig,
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
        let recipe = Self::new(self.settings.of_camera(number), self.files.clone())?;
        Ok(Self { rig: hash((self.rig, number)), ..recipe })
    }

    fn __str__(&self) -> String {
        self.checked.to_string()
    }
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

fn load_settings(
    mut sources: Vec<Source>,
    overrides: Overrides,
    node: Option<&str>,
    warnings: &mut Vec<String>,
) -> PyResult<Settings> {
    for (name, value) in overrides {
        check_is_for_recipes(&name)?;
        sources.push(Source::Override(format!("{name}:={value}")));
    }
    let node = node.map_or(Node::InAnyNamespace("image_to_tensor"), Node::Offline);
    params::load(&sources, node, &mut |it| warnings.push(it)).map_err(in_pythons_terms)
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
