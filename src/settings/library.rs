//! The part of a parameter file that applies where the caller brings the frames, as in C++ and Python.

use super::Settings;
use crate::engine::EngineOptions;
use crate::params::{self, LoadError, Node, ParameterError, Parameters, Source, Value};
use crate::recipe::{CalibrationFiles, ChannelKind, Recipe, Stack};

/// A recipe for one camera or a rig, and where it is to run.
///
/// A robot's own file can be loaded. What only its node uses, such as `queue_size`, has no effect here.
#[derive(Clone, Debug)]
pub struct LibrarySettings {
    settings: Settings,
    calibrations: CalibrationFiles,
    recipe: Recipe,
}

impl LibrarySettings {
    /// Reads `sources` as [`params::load`] does. `node` is the node's full name, for files that are for several.
    /// The `calibrations` stand in for their files, and any others are read.
    ///
    /// # Errors
    /// If a source cannot be read, or the recipe is invalid.
    pub fn load(
        sources: &[Source],
        node: Option<&str>,
        calibrations: CalibrationFiles,
        warn: &mut dyn FnMut(String),
    ) -> Result<Self, LoadError> {
        let loaded = params::read::<Settings>(sources, Node::outside_ros(node), warn)?;
        let made = Self::new(loaded.parameters.clone(), calibrations).map_err(|error| loaded.locate(error))?;
        made.settings.check_scale(&made.recipe, &|name| loaded.is_given(name)).map_err(|error| loaded.locate(error))?;
        Ok(made)
    }

    fn new(settings: Settings, mut calibrations: CalibrationFiles) -> Result<Self, ParameterError> {
        let recipe = settings.to_recipe_with(&mut calibrations)?;
        let values = settings.named_values();
        let is_in_use = |url: &str| {
            values.iter().any(|(name, value)| name.ends_with("camera_info_url") && value.text() == Some(url))
        };
        calibrations.0.retain(|url, _| is_in_use(url));
        Ok(Self { settings, calibrations, recipe })
    }

    /// Whether this is a parameter that only the node uses.
    pub fn is_only_for_node(name: &str) -> bool {
        let Settings { cameras, input, .. } = Settings::default();
        name != "image_topics" && (cameras.get(name).is_some() || input.get(name).is_some())
    }

    /// The recipe, with each camera's own settings if there are any.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// Where it is to run.
    pub fn engine(&self) -> &EngineOptions {
        &self.settings.engine
    }

    /// What each `camera_info_url` held when it was loaded.
    pub fn calibrations(&self) -> &CalibrationFiles {
        &self.calibrations
    }

    /// The values that give this recipe again.
    pub fn values(&self) -> Vec<(String, Value)> {
        let is_rig = self.settings.camera_count() > 1 || self.recipe.is_for_rig();
        let mut settings = self.settings.clone();
        // A topic or a transport can say that a camera is depth, and those are not always among the values.
        for number in 0..settings.camera_count() {
            if self.recipe.camera_at(number).input_encoding != self.settings.of_camera(number).recipe.input_encoding {
                let group = if is_rig { format!("camera{number}.") } else { String::new() };
                settings.set(&format!("{group}input_encoding"), &Value::Text("depth16".into())).expect("it is valid");
            }
        }
        let mut values = settings.recipe.named_values();
        // Only the topics say how many cameras there are.
        if is_rig {
            values.extend(settings.get("image_topics").map(|topics| ("image_topics".into(), topics)));
            values.extend(settings.grouped_values());
        }
        values
    }

    /// A parameter file with the values that differ from the defaults, each with the first sentence of its description.
    pub fn to_file(&self) -> String {
        let mut values = self.values();
        let defaults = Settings::default();
        // A file with a small `mean` or `std` must say what the pixels are divided by, even if that is 1.
        let is_changed = |(name, value): &(String, Value)| defaults.get(name).as_ref() != Some(value);
        let needs_scale = values.iter().any(|it| (it.0.ends_with("mean") || it.0.ends_with("std")) && is_changed(it));
        values.retain(|it| is_changed(it) || (needs_scale && it.0 == "divide_by"));
        // ROS refuses a section with nothing in it.
        if values.is_empty() {
            values.extend(defaults.get("resize_mode").map(|value| ("resize_mode".into(), value)));
        }
        params::to_commented_file(&self.settings, values)
    }

    /// Checks a camera's number that a caller gave.
    ///
    /// # Errors
    /// If there is no such camera.
    pub fn check_camera(&self, number: usize) -> Result<(), ParameterError> {
        let last = self.settings.camera_count() - 1;
        if number > last {
            let problem = format!("is no camera: the last of `image_topics` is camera{last}");
            return Err(ParameterError::new(&format!("camera{number}"), problem));
        }
        Ok(())
    }

    /// The settings for any frames of one camera, with its group in place of the shared values.
    ///
    /// # Errors
    /// If there is no such camera.
    pub fn of_camera(&self, number: usize) -> Result<Self, ParameterError> {
        self.check_camera(number)?;
        let mut own = self.settings.of_camera(number);
        if let Some(channels) = self.recipe.stated_channels().nth(number).transpose()?
            && channels.kind != ChannelKind::Color
        {
            own.recipe = channels.kind.options(&own.recipe, &channels.own);
            own.recipe.input_encoding = self.recipe.camera_at(number).input_encoding;
        }
        if self.recipe.is_stacked() {
            (own.recipe.stack, own.cameras.image_topics) = (Stack::Batch, Vec::new());
        }
        Self::new(own, self.calibrations.clone())
    }
}
