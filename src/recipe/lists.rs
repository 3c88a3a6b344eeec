//! The parameters that are a fixed number of numbers. An empty list turns each of them off.

use crate::params::{Kind, ParameterType, Value};

/// A region, a size or a range of samples.
impl<T: ParameterType + Copy, const N: usize> ParameterType for Option<[T; N]> {
    const KIND: Kind = if matches!(T::KIND, Kind::Integer) { Kind::IntegerList } else { Kind::FloatList };

    fn expected() -> String {
        match (Self::KIND, N) {
            (Kind::IntegerList, 4) => "[x, y, width, height] or [], in whole pixels".into(),
            (Kind::IntegerList, _) => "[width, height] or [], in whole pixels".into(),
            _ => "[low, high] or []".into(),
        }
    }

    fn read(value: &Value) -> Option<Self> {
        let numbers: Vec<T> = value.items().iter().map(T::read).collect::<Option<_>>()?;
        match numbers[..] {
            [] => Some(None),
            // One number stands for a square.
            [side] if (Self::KIND, N) == (Kind::IntegerList, 2) => Some(Some([side; N])),
            _ => numbers.try_into().ok().map(Some),
        }
    }

    fn write(&self) -> Value {
        Value::List(self.iter().flatten().map(T::write).collect())
    }
}

/// Gains.
impl ParameterType for [f64; 3] {
    const KIND: Kind = Kind::FloatList;

    fn expected() -> String {
        "[red, green, blue]".into()
    }

    fn read(value: &Value) -> Option<Self> {
        Some(Option::<Self>::read(value)?.unwrap_or([1.0; 3]))
    }

    fn write(&self) -> Value {
        Some(*self).write()
    }
}
