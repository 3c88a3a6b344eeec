//! A struct whose fields can be read and set by name.

use super::descriptor::{Descriptor, Scope};
use super::error::ParameterError;
use super::value::Value;
use super::{group_names, spelling};

/// A struct whose fields are parameters.
pub trait Parameters {
    /// Every parameter, in the order of declaration.
    fn descriptors(&self) -> Vec<&'static Descriptor>;

    /// A parameter's value, if there is one of this name.
    fn get(&self, name: &str) -> Option<Value>;

    /// Stores `value` if the parameter exists and the value has its type.
    #[doc(hidden)]
    fn store(&mut self, name: &str, value: &Value) -> bool;

    /// Whether single cameras can have their own values, in groups such as `camera1`.
    fn takes_groups(&self) -> bool {
        false
    }

    /// The parameters that are set within groups, by their dotted names.
    fn grouped_values(&self) -> Vec<(String, Value)> {
        Vec::new()
    }

    /// Fills in the defaults that depend on other parameters, once all are read. `is_users` says whether the one of that
    /// name has been set by anything but a preset.
    #[doc(hidden)]
    fn resolve(&mut self, _is_users: &dyn Fn(&str) -> bool) {}

    /// Checks the parameters against each other. `is_given` says whether the user has set the one of that name.
    ///
    /// # Errors
    /// The first parameter that does not fit the others.
    fn validate(&self, _is_given: &dyn Fn(&str) -> bool) -> Result<(), ParameterError> {
        Ok(())
    }

    /// Whether this is the name of one of its groups, such as `camera1`.
    fn is_group(&self, name: &str) -> bool {
        self.takes_groups() && group_names::camera_of(name).is_some()
    }

    /// The parameters that a camera's group may override.
    fn camera_descriptors(&self) -> Vec<&'static Descriptor> {
        self.descriptors()
            .into_iter()
            .filter(|descriptor| matches!(descriptor.scope, Scope::Camera | Scope::Channels))
            .collect()
    }

    /// The parameter of this name, which may have a group in front.
    ///
    /// # Errors
    /// If there is none. The message suggests the one that was meant.
    fn descriptor(&self, name: &str) -> Result<&'static Descriptor, ParameterError> {
        let (known, typed) = match name.split_once('.') {
            Some((group, member)) if self.is_group(group) => (self.camera_descriptors(), member),
            _ => (self.descriptors(), name),
        };
        match known.iter().find(|descriptor| descriptor.name == typed) {
            Some(descriptor) => Ok(descriptor),
            None => Err(ParameterError::new(name, format!("is not a parameter: {}", advice(self, typed, &known)))),
        }
    }

    /// Sets one parameter.
    ///
    /// # Errors
    /// If there is none of this name, or the value has the wrong type or is out of range. Nothing has changed then.
    fn set(&mut self, name: &str, value: &Value) -> Result<(), ParameterError> {
        let descriptor = self.descriptor(name)?;
        match (descriptor.convert)(value) {
            Some(converted) if descriptor.is_in_range(value) && self.store(name, &converted) => Ok(()),
            _ => Err(descriptor.refuse(name, value)),
        }
    }

    /// The value that is in effect. In a group that does not set it, that is the one outside the group.
    fn in_effect(&self, name: &str) -> Option<Value> {
        self.get(name).or_else(|| self.get(self.descriptor(name).ok()?.name))
    }

    /// Every parameter's name and value, and then those that are set within groups.
    fn named_values(&self) -> Vec<(String, Value)> {
        let plain = self.values().into_iter().map(|(descriptor, value)| (descriptor.name.into(), value));
        plain.chain(self.grouped_values()).collect()
    }

    /// Those of [`named_values`](Self::named_values) that `other` does not have.
    fn changes_from(&self, other: &dyn Parameters) -> Vec<(String, Value)> {
        self.named_values().into_iter().filter(|(name, value)| other.get(name).as_ref() != Some(value)).collect()
    }

    /// Every parameter with its value.
    fn values(&self) -> Vec<(&'static Descriptor, Value)> {
        self.descriptors().into_iter().filter_map(|descriptor| Some((descriptor, self.get(descriptor.name)?))).collect()
    }

    /// Checks the fields that were assigned directly.
    ///
    /// # Errors
    /// The first that is out of range.
    fn check_ranges(&self) -> Result<(), ParameterError> {
        match self.values().iter().find(|(descriptor, value)| !descriptor.is_in_range(value)) {
            Some((descriptor, value)) => Err(descriptor.refuse(descriptor.name, value)),
            None => Ok(()),
        }
    }
}

/// What to write in place of a name that is not among the `known` ones.
fn advice(parameters: &(impl Parameters + ?Sized), typed: &str, known: &[&Descriptor]) -> String {
    if parameters.get(typed).is_some() {
        return format!("all cameras share `{typed}`, so set it outside the group");
    }
    if parameters.is_group(typed) {
        return format!("it is a group, which holds parameters such as `{typed}.rotate`");
    }
    if let Some(group) = group_names::meant_by(typed.split('.').next().unwrap_or_default())
        && parameters.is_group(&group)
    {
        return format!("did you mean `{group}`?");
    }
    if let Some((group, member)) = typed.split_once('_')
        && parameters.is_group(group)
        && parameters.camera_descriptors().iter().any(|descriptor| descriptor.name == member)
    {
        return format!("did you mean `{group}.{member}`?");
    }
    spelling::advice(typed, known)
}
