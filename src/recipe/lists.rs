//! The parameters that are a fixed number of numbers. An empty list turns each of them off.

use crate::params::{Kind, ParameterType, Value};

/// The outer `None` is a value of the wrong type, and the inner one an empty list.
fn read<T: ParameterType, const N: usize>(value: &Value) -> Option<Option<[T; N]>> {
    let numbers: Vec<T> = value.items().iter().map(T::read).collect::<Option<_>>()?;
    if numbers.is_empty() { Some(None) } else { numbers.try_into().ok().map(Some) }
}

fn write<'a, T: ParameterType + 'a>(numbers: impl IntoIterator<Item = &'a T>) -> Value {
    Value::List(numbers.into_iter().map(T::write).collect())
}

/// A region.
impl ParameterType for Option<[u32; 4]> {
    const KIND: Kind = Kind::IntegerList;

    fn expected() -> String {
        "[x, y, width, height] or [], in whole pixels".into()
    }

    fn read(value: &Value) -> Option<Self> {
        read(value)
    }

    fn write(&self) -> Value {
        write(self.iter().flatten())
    }
}

/// A size. One number stands for a square.
impl ParameterType for Option<[u32; 2]> {
    const KIND: Kind = Kind::IntegerList;

    fn expected() -> String {
        "[width, height] or [], in whole pixels".into()
    }

    fn read(value: &Value) -> Option<Self> {
        if let Some(Some([side])) = read(value) { Some(Some([side; 2])) } else { read(value) }
    }

    fn write(&self) -> Value {
        write(self.iter().flatten())
    }
}

/// A range of samples.
impl ParameterType for Option<[f64; 2]> {
    const KIND: Kind = Kind::FloatList;

    fn expected() -> String {
        "[low, high] or []".into()
    }

    fn read(value: &Value) -> Option<Self> {
        read(value)
    }

    fn write(&self) -> Value {
        write(self.iter().flatten())
    }
}

/// Gains.
impl ParameterType for [f64; 3] {
    const KIND: Kind = Kind::FloatList;

    fn expected() -> String {
        "[red, green, blue]".into()
    }

    fn read(value: &Value) -> Option<Self> {
        Some(read(value)?.unwrap_or([1.0; 3]))
    }

    fn write(&self) -> Value {
        write(self)
    }
}
