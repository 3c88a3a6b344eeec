//! Takes the caller's arrays for the length of a call.

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;

use crate::array::Array;
use crate::device::Device;
use crate::error::GpuError;
use crate::{dlpack, numpy};

const HELPERS: &str = "image_to_tensor._borrowing";

pub fn is_array(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(numpy::is_array(value)? || value.hasattr(intern!(value.py(), "__dlpack__"))?)
}

/// The bytes of a file or a message, from anything that has some.
pub fn bytes(data: &Bound<'_, PyAny>) -> PyResult<Array> {
    static BYTES_OF: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    numpy::describe(&BYTES_OF.import(data.py(), HELPERS, "bytes_of")?.call1((data,))?)
}

pub struct Borrower<'a> {
    pub device: Option<&'a Device>,
    /// Why there is no device, if one was wanted.
    pub why_not_gpu: Option<&'a str>,
    /// The streams that may still be making the tensors, and that the engine has yet to wait for.
    pub producers: Vec<usize>,
}

impl<'a> Borrower<'a> {
    /// A NumPy array or a DLPack tensor.
    pub fn array(&mut self, value: &Bound<'_, PyAny>) -> PyResult<Array> {
        if numpy::is_array(value)? {
            return numpy::describe(value);
        }
        let Some(exchange) = dlpack::Exchange::of(value)? else { return self.by_capsule(value) };
        // A library words its refusals better for a capsule.
        let Ok(array) = exchange.describe(value) else { return self.by_capsule(value) };
        if let Some(gpu) = array.gpu {
            self.device_for(gpu)?;
            let stream = exchange.current_stream(value.py(), gpu)?;
            if !self.producers.contains(&stream) {
                self.producers.push(stream);
            }
        }
        Ok(array)
    }

    /// The tensor's own library makes the engine's stream wait for it.
    fn by_capsule(&self, tensor: &Bound<'_, PyAny>) -> PyResult<Array> {
        static CAPSULE_OF: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let (device_type, index) = tensor.call_method0(intern!(tensor.py(), "__dlpack_device__"))?.extract()?;
        let gpu = dlpack::gpu_of(device_type, index)?;
        let stream = gpu.map(|gpu| self.device_for(gpu)).transpose()?.map(|device| device.stream);
        let capsule = CAPSULE_OF.import(tensor.py(), HELPERS, "capsule_of")?.call1((tensor, stream))?;
        Ok(Array { gpu, ..dlpack::describe_capsule(&capsule.cast_into::<PyCapsule>()?)? })
    }

    pub fn device_for(&self, gpu: usize) -> PyResult<&'a Device> {
        let Some(device) = self.device else {
            let fix = match self.why_not_gpu {
                Some(reason) => format!("because {reason}"),
                None => "so move it to the host or use backend=\"cuda\"".into(),
            };
            return Err(GpuError::new_err(format!("the tensor is on a GPU, but this engine runs on the CPU, {fix}")));
        };
        match device.gpu.index() {
            own if own == gpu => Ok(device),
            own => Err(PyValueError::new_err(format!(
                "the tensor is on GPU {gpu}, and the engine on GPU {own}: use Engine(gpu={gpu})"
            ))),
        }
    }
}
