//! The library's errors and warnings as Python exceptions.

use image_to_tensor::{Error, VideoError};
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyUserWarning, PyValueError};
use pyo3::{PyErr, create_exception};

create_exception!(image_to_tensor, GpuError, PyRuntimeError, "The GPU is missing, busy or has failed.");
create_exception!(
    image_to_tensor,
    PreprocessingWarning,
    PyUserWarning,
    "Something is valid, but probably not what was meant."
);

pub fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    match error {
        Error::NoGpu(_) | Error::GpuBusy(_) | Error::Gpu(_) => GpuError::new_err(message),
        Error::Allocation { .. } => PyMemoryError::new_err(message),
        Error::Video(VideoError::NoLibrary(_)) => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}
