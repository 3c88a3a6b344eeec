//! Parameter values, and the Rust types that they are read into.

use std::fmt;

/// A parameter's value, as a file, a command line or a ROS client gives it. Displays as YAML.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    List(Vec<Value>),
}

impl Value {
    pub(crate) fn number(&self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            Self::Text(text) => text.trim().parse().ok(),
            _ => None,
        }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text.trim()),
            _ => None,
        }
    }

    /// The items of a list; anything else counts as a list of one.
    pub(crate) fn items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }

    pub(super) fn is_within(&self, [low, high]: [f64; 2]) -> bool {
        self.items().iter().all(|item| item.number().is_some_and(|number| (low..=high).contains(&number)))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) if value.fract() == 0.0 => write!(f, "{value:.1}"),
            Self::Float(value) => write!(f, "{value}"),
            // A JSON string is a YAML string, whatever it holds.
            Self::Text(text) => write!(f, "{}", serde_json::Value::from(text.as_str())),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")),
        }
    }
}

/// The ROS type that a parameter is reported as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Bool,
    Integer,
    Float,
    Text,
    IntegerList,
    FloatList,
    FloatOrList,
    TextList,
}

/// A Rust type that a parameter can have.
pub(crate) trait ParameterType: Sized {
    const KIND: Kind;
    const CHOICES: &[&str] = &[];

    /// Completes "expected ...".
    fn expected() -> String;

    /// Takes every spelling that can mean only one thing, such as `255` for a float.
    fn read(value: &Value) -> Option<Self>;

    fn write(&self) -> Value;

    /// The same value in its usual form.
    fn convert(value: &Value) -> Option<Value> {
        Some(Self::read(value)?.write())
    }
}

impl ParameterType for bool {
    const KIND: Kind = Kind::Bool;

    fn expected() -> String {
        "true or false".into()
    }

    fn read(value: &Value) -> Option<Self> {
        if let Value::Bool(value) = value {
            return Some(*value);
        }
        // YAML 1.1's spellings, which rcl reads.
        match value.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => Some(true),
            "false" | "no" | "n" | "off" => Some(false),
            _ => None,
        }
    }

    fn write(&self) -> Value {
        Value::Bool(*self)
    }
}

macro_rules! whole_numbers {
    ($($integer:ty),*) => {$(
        impl ParameterType for $integer {
            const KIND: Kind = Kind::Integer;

            fn expected() -> String {
                "a whole number".into()
            }

            fn read(value: &Value) -> Option<Self> {
                let number = value.number()?;
                Some(number as Self).filter(|&whole| f64::from(whole) == number)
            }

            fn write(&self) -> Value {
                Value::Integer((*self).into())
            }
        }
    )*};
}
whole_numbers!(u32, i32);

impl ParameterType for f64 {
    const KIND: Kind = Kind::Float;

    fn expected() -> String {
        "a number".into()
    }

    fn read(value: &Value) -> Option<Self> {
        value.number().filter(|number| number.is_finite())
    }

    fn write(&self) -> Value {
        Value::Float(*self)
    }
}

impl ParameterType for String {
    const KIND: Kind = Kind::Text;

    fn expected() -> String {
        "text".into()
    }

    fn read(value: &Value) -> Option<Self> {
        if let Value::Text(text) = value { Some(text.clone()) } else { None }
    }

    fn write(&self) -> Value {
        Value::Text(self.clone())
    }
}

impl ParameterType for Vec<f64> {
    const KIND: Kind = Kind::FloatList;

    fn expected() -> String {
        "a list of finite numbers".into()
    }

    fn read(value: &Value) -> Option<Self> {
        value.items().iter().map(f64::read).collect()
    }

    fn write(&self) -> Value {
        Value::List(self.iter().map(f64::write).collect())
    }
}

impl ParameterType for Vec<String> {
    const KIND: Kind = Kind::TextList;

    fn expected() -> String {
        "a list of names".into()
    }

    fn read(value: &Value) -> Option<Self> {
        value.items().iter().map(|item| item.text().map(String::from)).collect()
    }

    fn write(&self) -> Value {
        Value::List(self.iter().cloned().map(Value::Text).collect())
    }
}
