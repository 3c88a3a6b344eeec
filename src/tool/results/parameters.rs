//! The settings that `params.yaml` records: all that shape the tensors.

use crate::params::{Parameters, Scope, Value};
use crate::settings::{CameraOptions, Settings};

/// The whole recipe, so that a later change of a default shows, and whatever is set of how the cameras are batched.
pub fn recorded(settings: &Settings) -> Vec<(String, Value)> {
    let mut values = settings.recipe.named_values();
    for (descriptor, value) in settings.cameras.values() {
        if descriptor.scope != Scope::Publishing
            && CameraOptions::default().get(descriptor.name).as_ref() != Some(&value)
        {
            values.push((descriptor.name.into(), value));
        }
    }
    values.extend(settings.grouped_values());
    values
}
