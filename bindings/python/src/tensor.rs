//! A result: its memory, and what it shows.

use std::sync::Arc;

use image_to_tensor::{Batch, Event, Gpu, GpuMemory, Letterbox, TensorInfo};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyTuple};

use crate::array::{Array, Element, contiguous_axes, is_contiguous, shape_of, shape_text};
use crate::device::{Device, stream_of};
use crate::error::exception;
use crate::frames::Frames;
use crate::process::ProcessBound;
use crate::{dlpack, numpy};

/// Owns a result's memory on the GPU.
#[pyclass(frozen, module = "image_to_tensor._native")]
struct Allocation(#[expect(dead_code, reason = "it is only dropped")] ProcessBound<GpuMemory>);

/// New memory for a tensor, where the engine works.
pub fn allocate(py: Python<'_>, device: Option<&Device>, info: &TensorInfo) -> PyResult<Array> {
    let Some(Device { gpu, .. }) = device else {
        return numpy::describe(&numpy::empty(py, info.shape, info.dtype.name())?);
    };
    let memory = py.detach(|| gpu.allocate(info.bytes().max(1))).map_err(exception)?;
    Ok(Array {
        address: memory.address() as usize,
        axes: contiguous_axes(&info.shape, info.dtype.size()),
        element: info.dtype.into(),
        gpu: Some(gpu.index()),
        is_writable: true,
        owner: Py::new(py, Allocation(ProcessBound::new(memory)))?.into_any(),
    })
}

/// Checks that the caller's array can take this tensor of these frames.
pub fn check_out(out: &Array, info: &TensorInfo, frames: &Frames) -> PyResult<()> {
    if out.element != Element::from(info.dtype) {
        let problem = format!("`out` has elements of type {}, but the recipe's `dtype` is {}", out.element, info.dtype);
        return Err(PyTypeError::new_err(problem));
    }
    let span = out.span();
    let overlaps =
        |frame: &Array| frame.gpu == out.gpu && frame.span().start.max(span.start) < frame.span().end.min(span.end);
    let problem = if !out.axes.iter().map(|axis| axis.length).eq(info.shape) {
        &format!("has the shape {}, but the tensor has {}", shape_of(&out.axes), shape_text(info.shape))
    } else if !span.is_empty() && !is_contiguous(&out.axes, out.element.bytes) {
        "is not contiguous: give an array in C order, sliced along its first axis at most"
    } else if !out.is_writable {
        "is read-only: give an array that can be written"
    } else if frames.arrays.iter().any(|(frame, _)| overlaps(frame)) {
        "overlaps a frame, which would be overwritten while it is read: give other memory"
    } else {
        return Ok(());
    };
    Err(PyValueError::new_err(format!("`out` {problem}")))
}

/// The package's `Tensor` wraps it.
#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Tensor {
    /// It is contiguous.
    array: Array,
    /// Each entry's letterbox and the place of its frame. They become Python's objects only when they are asked for.
    entries: Vec<(Letterbox, Option<usize>)>,
    size: [usize; 2],
    /// For a tensor on the GPU, that GPU, and the end of the work if the call did not wait for it.
    on_gpu: Option<ProcessBound<(Gpu, Option<Arc<Event>>)>>,
}

impl Tensor {
    pub fn new(array: Array, batch: &Batch, device: Option<&Device>, done: Option<Arc<Event>>) -> Self {
        let [_, height, width] = batch.info().entry_shape();
        let on_gpu = array.gpu.and(device).map(|device| ProcessBound::new((device.gpu.clone(), done)));
        let entries = batch.info().letterboxes.iter().copied().zip(batch.frames()).collect();
        Self { array, entries, size: [width, height], on_gpu }
    }
}

/// A letterbox's six sizes, its two scales, `to_source`, the tensor's size and the frame's place.
type LetterboxFields = ([u32; 6], [f64; 2], [f64; 6], [usize; 2], Option<usize>);

#[pymethods]
impl Tensor {
    /// One with no letterboxes, from an array in C order.
    #[staticmethod]
    fn of_numpy(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { array: numpy::describe(array)?, entries: Vec::new(), size: [0; 2], on_gpu: None })
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.array.axes.iter().map(|axis| axis.length))
    }

    #[getter]
    fn dtype(&self) -> String {
        self.array.element.code()
    }

    #[getter]
    fn gpu(&self) -> Option<usize> {
        self.array.gpu
    }

    fn letterboxes(&self) -> Vec<LetterboxFields> {
        let fields = |&(it, frame): &(Letterbox, _)| {
            let sizes =
                [it.source_width, it.source_height, it.content_width, it.content_height, it.pad_left, it.pad_top];
            (sizes, [it.scale_x, it.scale_y], it.to_source, self.size, frame)
        };
        self.entries.iter().map(fields).collect()
    }

    /// Only for a tensor on the host. NumPy keeps this object as the base of its view.
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("data", (self.array.address, !self.array.is_writable))?;
        interface.set_item("shape", self.shape(py)?)?;
        interface.set_item("typestr", self.dtype())?;
        Ok(interface)
    }

    /// Fills a new NumPy array of the same shape and type from a tensor on the GPU, once that is complete.
    fn download(&self, py: Python<'_>, copy: &Bound<'_, PyAny>) -> PyResult<()> {
        let Some((gpu, done)) = self.on_gpu.as_ref().map(ProcessBound::get).transpose()? else { return Ok(()) };
        let copy = numpy::describe(copy)?.span();
        // SAFETY: the package has just allocated this array, and has shown it to nobody.
        let bytes = unsafe { std::slice::from_raw_parts_mut(copy.start as *mut u8, copy.len()) };
        let download = || {
            done.as_ref().map_or(Ok(()), |done| done.wait())?;
            // SAFETY: the tensor has as many bytes as its copy, and is complete.
            unsafe { gpu.download(self.array.address as u64, bytes) }
        };
        py.detach(download).map_err(exception)
    }

    /// Makes the later work on `stream` wait until the tensor is complete.
    fn make_stream_wait(&self, stream: usize) -> PyResult<()> {
        match self.on_gpu.as_ref().map(ProcessBound::get).transpose()? {
            Some((_, Some(done))) => done.make_stream_wait(stream_of(stream)).map_err(exception),
            _ => Ok(()),
        }
    }

    fn to_capsule<'py>(&self, py: Python<'py>, is_versioned: bool, is_copy: bool) -> PyResult<Bound<'py, PyCapsule>> {
        dlpack::to_capsule(py, &self.array, is_versioned, is_copy)
    }
}
