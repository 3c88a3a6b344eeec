//! The colour of the padding.

use crate::params::{Kind, ParameterType, Value};

/// The padding's pixel value in each channel, in the tensor's order. One number converts into it, for all three.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PadValue(pub [f64; 3]);

impl PadValue {
    pub(crate) fn is_gray(self) -> bool {
        self == self.0[0].into()
    }
}

impl From<f64> for PadValue {
    fn from(level: f64) -> Self {
        Self([level; 3])
    }
}

impl ParameterType for PadValue {
    const KIND: Kind = Kind::FloatOrList;

    fn expected() -> String {
        "a number, or one for each channel,".into()
    }

    fn read(value: &Value) -> Option<Self> {
        match Vec::read(value)?[..] {
            [all] => Some(Self([all; 3])),
            [first, second, third] => Some(Self([first, second, third])),
            _ => None,
        }
    }

    fn write(&self) -> Value {
        if self.is_gray() { self.0[0].write() } else { self.0.to_vec().write() }
    }
}
