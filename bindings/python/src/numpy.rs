//! NumPy's arrays, through its array interface, which needs none of its headers.

use std::ffi::{c_char, c_int, c_void};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyType};

use crate::array::{Array, Axis, Element};

const NOT_SWAPPED: c_int = 0x200;
const WRITEABLE: c_int = 0x400;

/// The leading fields of `PyArrayInterface`.
#[repr(C)]
struct Interface {
    two: c_int,
    rank: c_int,
    kind: c_char,
    element_bytes: c_int,
    flags: c_int,
    shape: *const isize,
    strides: *const isize,
    data: *mut c_void,
}

pub fn is_array(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    static NDARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    value.get_type().is_subclass(NDARRAY.import(value.py(), "numpy", "ndarray")?)
}

/// `array` must be one of NumPy's.
pub fn describe(array: &Bound<'_, PyAny>) -> PyResult<Array> {
    let capsule = array.getattr(intern!(array.py(), "__array_struct__"))?.cast_into::<PyCapsule>()?;
    // SAFETY: NumPy's capsule holds this structure.
    let interface = unsafe { capsule.pointer_checked(None)?.cast::<Interface>().as_ref() };
    // SAFETY: NumPy gives a length and a stride for each axis.
    let axis =
        |n: usize| unsafe { Axis { length: *interface.shape.add(n) as usize, stride: *interface.strides.add(n) } };
    let (kind, bytes) = (char::from(interface.kind as u8), interface.element_bytes as usize);
    Ok(Array {
        address: interface.data as usize,
        axes: (0..interface.rank as usize).map(axis).collect(),
        element: Element { kind, bytes, big_endian: interface.flags & NOT_SWAPPED == 0 },
        gpu: None,
        is_writable: interface.flags & WRITEABLE != 0,
        owner: array.clone().unbind(),
    })
}

/// A new array whose elements are undefined. `dtype` is its name.
pub fn empty<'py>(py: Python<'py>, shape: [usize; 4], dtype: &str) -> PyResult<Bound<'py, PyAny>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    EMPTY.import(py, "numpy", "empty")?.call1((shape, dtype))
}
