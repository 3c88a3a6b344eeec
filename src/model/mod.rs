//! From a model's own files to the recipe that it wants.
//!
//! Each reader gives a recipe that equals the model's own preprocessing, or refuses and names the step. None guesses.

mod batch;
mod channels;
mod config;
mod fit;
mod onnx;
mod timm;
mod transformers;
mod ultralytics;

use std::path::Path;

use self::config::Config;
pub use self::onnx::{ImageInput, OnnxModel};
use crate::base::hint::Hint;
use crate::params::{Descriptor, Parameters, Scope, Value, choice};
use crate::recipe::{Recipe, RecipeOptions};

/// Why a model gave no recipe, and what to do about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{problem}")]
pub struct ImportError {
    problem: String,
    /// One more fix, for the caller to word.
    pub hint: Option<Hint>,
}

type Result<T, E = ImportError> = std::result::Result<T, E>;

fn refuse<T>(problem: impl Into<String>) -> Result<T> {
    Err(ImportError::new(problem))
}

impl ImportError {
    fn new(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), hint: None }
    }

    fn in_file(self, file: &Path) -> Self {
        Self { problem: format!("{}: {self}", file.display()), ..self }
    }
}

choice! {
    /// Which form of a Transformers image processor a recipe is to equal, by the name of its `backend`.
    ProcessorBackend {
        /// The one that resizes with Pillow. A processor that has no such form gives its only one.
        Pil = "pil",
        /// The one that Transformers takes by default, if torchvision is installed.
        Torchvision = "torchvision",
    }
}

/// A model's recipe.
#[derive(Clone, Debug)]
pub struct Imported {
    /// What was read.
    pub recipe: Recipe,
    /// A sentence that says what the recipe equals.
    pub origin: String,
    /// What was left aside, and might have been meant.
    pub warnings: Vec<String>,
}

impl Imported {
    fn new(options: RecipeOptions, origin: String) -> Result<Self> {
        let recipe = Recipe::new(options)
            .map_err(|error| ImportError::new(format!("its recipe would not be valid: {error}")))?;
        Ok(Self { recipe, origin, warnings: Vec::new() })
    }

    /// The model's parameters that have an effect are all spelt out, so that they mean the same over any preset. A
    /// camera's are there only if they differ from their defaults.
    pub fn values(&self) -> Vec<(&'static str, Value)> {
        let defaults = RecipeOptions::default();
        let mut values = Vec::new();
        for (&Descriptor { name, scope, .. }, value) in self.recipe.options().values() {
            // No preset sets `stack` or `batch_size`, and rclcpp cannot read an empty list.
            let is_optional =
                scope == Scope::Camera || matches!(name, "stack" | "batch_size") || value.items().is_empty();
            let is_optional = is_optional || !self.recipe.depends_on(name);
            if !is_optional || defaults.get(name).as_ref() != Some(&value) {
                values.push((name, value));
            }
        }
        values
    }
}

/// Reads a Transformers or timm folder, one of its JSON files, or an ONNX file.
///
/// An ONNX file says nothing of colours or normalisation, unless Ultralytics exported it. They then come from `base`.
///
/// # Errors
/// [`ImportError`], if a file cannot be read, if the model has a step that cannot be reproduced, or if `base` is
/// missing where it is needed or given for anything but an ONNX file.
pub fn import(path: &Path, base: Option<&RecipeOptions>) -> Result<Imported> {
    import_with(path, base, ProcessorBackend::Pil)
}

/// Like [`import`], with a choice between the forms of a Transformers image processor.
///
/// # Errors
/// As `import`, and if the torchvision form is asked of anything but such a processor.
pub fn import_with(path: &Path, base: Option<&RecipeOptions>, backend: ProcessorBackend) -> Result<Imported> {
    let name = path.display();
    let check_needs_no_processor = || match backend {
        ProcessorBackend::Pil => Ok(()),
        _ => {
            refuse(format!("{name} has no Transformers image processor: import it without a choice of their backends"))
        }
    };
    if !path.exists() {
        return refuse(format!("{name} does not exist. For a model on the hub, download it first: hf download NAME"));
    }
    if path.is_file() && path.extension().is_some_and(|it| it.eq_ignore_ascii_case("onnx")) {
        check_needs_no_processor()?;
        return OnnxModel::read(path)?.import(base).map_err(|error| error.in_file(path));
    }
    if base.is_some() {
        return refuse(format!("a preset or a parameter file is only for an .onnx file: import {name} without one"));
    }
    let file = if path.is_dir() { path.join(transformers::MODEL_FILE) } else { path.into() };
    match timm::import(&Config::read_if_there(&file)?).map_err(|error| error.in_file(&file))? {
        Some(imported) => check_needs_no_processor().map(|()| imported),
        None => transformers::import(path, backend),
    }
}
