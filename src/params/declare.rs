//! One declaration gives a parameter its field, type, default, range and description.

/// Declares a struct of parameters. A field's doc comment is its description.
///
/// `live(Camera) input_bits: u32 = 0, 0..=16;` can change while the node runs, unlike one that is `fixed`. The
/// [`Scope`](super::Scope) in brackets and the range may be left out.
macro_rules! parameters {
    (@live live) => { true };
    (@live fixed) => { false };
    (@scope) => { $crate::params::Scope::Shared };
    (@scope $scope:ident) => { $crate::params::Scope::$scope };
    (@range) => { None };
    (@range $range:expr) => { Some([*$range.start() as f64, *$range.end() as f64]) };
    (
        $(#[$meta:meta])*
        pub struct $name:ident {
            $(
                $(#[doc = $doc:literal])+
                $when:ident $(($scope:ident))? $field:ident: $type:ty = $default:expr $(, $range:expr)?;
            )+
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
                    choices: <$type as $crate::params::ParameterType>::CHOICES,
                    range: $crate::params::parameters!(@range $($range)?),
                    live: $crate::params::parameters!(@live $when),
                    scope: $crate::params::parameters!(@scope $($scope)?),
                    type_name: <$type as $crate::params::ParameterType>::expected,
                    convert: <$type as $crate::params::ParameterType>::convert,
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
        $(resolve = $resolve:expr; validate = $validate:expr;)?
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

            fn takes_groups(&self) -> bool {
                $(self.$group.takes_groups())||+
            }

            fn grouped_values(&self) -> Vec<(String, $crate::params::Value)> {
                [$(self.$group.grouped_values()),+].concat()
            }

            $(fn resolve(&mut self, is_users: &dyn Fn(&str) -> bool) {
                $resolve(self, is_users)
            }

            fn validate(&self, is_given: &dyn Fn(&str) -> bool) -> Result<(), $crate::params::ParameterError> {
                $validate(self, is_given)
            })?
        }
    };
}
pub(crate) use parameter_groups;

/// Declares an enum whose variants are chosen by name, in any letter case. No parameter takes those under `derived`.
macro_rules! choice {
    (
        $(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+ }
        $(derived { $(#[$derived_meta:meta])* $derived:ident = $derived_text:literal, })?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)+
            $($(#[$derived_meta])* $derived,)?
        }

        impl $name {
            /// Every choice.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The choice as a parameter file spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                    $(Self::$derived => $derived_text,)?
                }
            }

            /// The choice with this name, in any letter case.
            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|choice| choice.name().eq_ignore_ascii_case(name))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }

        impl $crate::params::ParameterType for $name {
            const KIND: $crate::params::Kind = $crate::params::Kind::Text;
            const CHOICES: &[&str] = &[$($text),+];

            fn expected() -> String {
                format!("one of {}", Self::CHOICES.join(", "))
            }

            fn read(value: &$crate::params::Value) -> Option<Self> {
                Self::named(value.text()?)
            }

            fn write(&self) -> $crate::params::Value {
                $crate::params::Value::Text(self.name().into())
            }
        }
    };
}
pub(crate) use choice;
