//! One declaration gives a parameter its field, type, default, range and description.

use super::{Kind, Value, spelling};

/// A parameter that was refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`{name}` {problem}")]
pub struct ParameterError {
    /// The parameter to change.
    pub name: String,
    /// What is wrong with it, and what to set.
    pub problem: String,
}

impl ParameterError {
    pub(crate) fn new(name: &str, problem: impl Into<String>) -> Self {
        Self { name: shortened(name), problem: problem.into() }
    }
}

/// Keeps a megabyte of mistaken input out of the log.
pub(crate) fn shortened(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// What is declared about one parameter.
#[derive(Clone, Debug)]
pub struct Descriptor {
    /// Its name in files and in ROS.
    pub name: &'static str,
    /// What it does.
    pub description: &'static str,
    /// Its ROS type.
    pub kind: Kind,
    /// The lowest and highest number that it takes.
    pub range: Option<[f64; 2]>,
    /// Whether a running node takes a new value.
    pub live: bool,
    pub(crate) type_name: fn() -> String,
}

impl Descriptor {
    /// The values that it takes, in words.
    pub fn expected(&self) -> String {
        let range = self.range.map(|[low, high]| format!(" from {low} to {high}"));
        (self.type_name)() + &range.unwrap_or_default()
    }

    fn refuse(&self, value: &Value) -> ParameterError {
        ParameterError::new(self.name, format!("is {}: expected {}", shortened(&value.to_string()), self.expected()))
    }

    fn check_range(&self, value: &Value) -> Result<(), ParameterError> {
        match self.range {
            Some(range) if !value.is_within(range) => Err(self.refuse(value)),
            _ => Ok(()),
        }
    }
}

/// A struct whose fields are parameters.
pub trait Parameters {
    /// Every parameter, in the order of declaration.
    fn descriptors(&self) -> Vec<&'static Descriptor>;

    /// A parameter's value, if there is one of this name.
    fn get(&self, name: &str) -> Option<Value>;

    /// Stores `value` if the parameter exists and the value has its type.
    #[doc(hidden)]
    fn store(&mut self, name: &str, value: &Value) -> bool;

    /// The parameters that a group of this name, such as `camera1`, may override. None, if there is no such group.
    fn members_of(&self, _group: &str) -> Vec<&'static Descriptor> {
        Vec::new()
    }

    /// The group that this name is a near miss of, as `camera_1` is of `camera1`.
    fn group_meant_by(&self, _typed: &str) -> Option<String> {
        None
    }

    /// The parameters that are set within groups, by their dotted names.
    fn grouped_values(&self) -> Vec<(String, Value)> {
        Vec::new()
    }

    /// Checks the parameters against each other.
    fn validate(&self) -> Result<(), ParameterError> {
        Ok(())
    }

    /// Like [`validate`](Self::validate), for parameters of which it is known which ones the user has set.
    fn validate_given(&self, _is_given: &dyn Fn(&str) -> bool) -> Result<(), ParameterError> {
        self.validate()
    }

    /// Every parameter's name.
    fn names(&self) -> Vec<&'static str> {
        self.descriptors().iter().map(|descriptor| descriptor.name).collect()
    }

    /// The parameter of this name, or an error that suggests the one that was meant.
    fn descriptor(&self, name: &str) -> Result<&'static Descriptor, ParameterError> {
        let group = name.split_once('.').map(|(group, member)| (self.members_of(group), member));
        let (known, typed) = group.filter(|(members, _)| !members.is_empty()).unwrap_or((self.descriptors(), name));
        known.iter().copied().find(|descriptor| descriptor.name == typed).ok_or_else(|| {
            let advice = if self.get(typed).is_some() {
                format!("all cameras share `{typed}`, so set it outside the group")
            } else if !self.members_of(typed).is_empty() {
                format!("it is a group, which holds parameters such as `{typed}.rotate`")
            } else if let Some(group) = self.group_meant_by(typed.split('.').next().unwrap_or_default()) {
                format!("did you mean `{group}`?")
            } else {
                spelling::advice(typed, &known.iter().map(|descriptor| descriptor.name).collect::<Vec<_>>())
            };
            ParameterError::new(name, format!("is not a parameter: {advice}"))
        })
    }

    /// Sets one parameter, or changes nothing if the value has the wrong type or is out of range.
    fn set(&mut self, name: &str, value: &Value) -> Result<(), ParameterError> {
        let descriptor = self.descriptor(name)?;
        let is_stored = descriptor.check_range(value).is_ok() && self.store(name, value);
        if is_stored { Ok(()) } else { Err(ParameterError::new(name, descriptor.refuse(value).problem)) }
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

    /// Every parameter with its value.
    fn values(&self) -> Vec<(&'static Descriptor, Value)> {
        self.descriptors().into_iter().filter_map(|descriptor| Some((descriptor, self.get(descriptor.name)?))).collect()
    }

    /// Checks the ranges of fields that were assigned directly.
    fn check_ranges(&self) -> Result<(), ParameterError> {
        self.values().iter().try_for_each(|(descriptor, value)| descriptor.check_range(value))
    }
}

/// Declares a struct of parameters. A field reads `live|fixed name: Type = default [, low..=high];`,
/// and its doc comment is its description.
macro_rules! parameters {
    (@live live) => { true };
    (@live fixed) => { false };
    (@range) => { None };
    (@range $range:expr) => { Some([*$range.start() as f64, *$range.end() as f64]) };
    (
        $(#[$meta:meta])*
        pub struct $name:ident {
            $($(#[doc = $doc:literal])+ $when:ident $field:ident: $type:ty = $default:expr $(, $range:expr)?;)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            $($(#[doc = $doc])+ pub $field: $type,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl $crate::params::Parameters for $name {
            fn descriptors(&self) -> Vec<&'static $crate::params::Descriptor> {
                static TABLE: &[$crate::params::Descriptor] = &[$($crate::params::Descriptor {
                    name: stringify!($field),
                    description: concat!($($doc),+).trim_ascii(),
                    kind: <$type as $crate::params::ParameterType>::KIND,
                    range: $crate::params::parameters!(@range $($range)?),
                    live: $crate::params::parameters!(@live $when),
                    type_name: <$type as $crate::params::ParameterType>::expected,
                }),+];
                TABLE.iter().collect()
            }

            fn get(&self, name: &str) -> Option<$crate::params::Value> {
                match name {
                    $(stringify!($field) => Some($crate::params::ParameterType::write(&self.$field)),)+
                    _ => None,
                }
            }

            fn store(&mut self, name: &str, value: &$crate::params::Value) -> bool {
                match name {
                    $(stringify!($field) => {
                        $crate::params::ParameterType::read(value).map(|value| self.$field = value).is_some()
                    })+
                    _ => false,
                }
            }
        }
    };
}
pub(crate) use parameters;

/// Declares a struct of parameter structs, whose parameters share one namespace.
macro_rules! parameter_groups {
    (
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$group_meta:meta])* $group:ident: $type:ty,)+ }
        validate = $validate:expr;
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name {
            $($(#[$group_meta])* pub $group: $type,)+
        }

        impl $crate::params::Parameters for $name {
            fn descriptors(&self) -> Vec<&'static $crate::params::Descriptor> {
                [$(self.$group.descriptors()),+].concat()
            }

            fn get(&self, name: &str) -> Option<$crate::params::Value> {
                None$(.or_else(|| self.$group.get(name)))+
            }

            fn store(&mut self, name: &str, value: &$crate::params::Value) -> bool {
                $(self.$group.store(name, value))||+
            }

            fn members_of(&self, group: &str) -> Vec<&'static $crate::params::Descriptor> {
                [$(self.$group.members_of(group)),+].concat()
            }

            fn group_meant_by(&self, typed: &str) -> Option<String> {
                None$(.or_else(|| self.$group.group_meant_by(typed)))+
            }

            fn grouped_values(&self) -> Vec<(String, $crate::params::Value)> {
                [$(self.$group.grouped_values()),+].concat()
            }

            fn validate(&self) -> Result<(), $crate::params::ParameterError> {
                self.validate_given(&|_| true)
            }

            fn validate_given(&self, is_given: &dyn Fn(&str) -> bool) -> Result<(), $crate::params::ParameterError> {
                $validate(self, is_given)
            }
        }
    };
}
pub(crate) use parameter_groups;
