//! An engine that threads share, and that works without the GIL.

use std::ffi::c_void;
use std::sync::{Mutex, PoisonError};

use image_to_tensor::params::{Parameters, Value};
use image_to_tensor::{Batch, Decoder, Destination, EngineOptions, Entry, Letterbox, Result};
use pyo3::prelude::*;

use crate::calibration::Calibration;
use crate::error::exception;
use crate::frame::{Frame, Span};
use crate::gpu::Gpu;
use crate::process::ProcessBound;
use crate::recipe::Recipe;

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Engine {
    engine: ProcessBound<Mutex<image_to_tensor::Engine>>,
    pub decoder: ProcessBound<Decoder>,
    #[pyo3(get)]
    description: String,
    /// The `CUstream` that all the work is queued on, or 0 on the CPU.
    #[pyo3(get)]
    stream: usize,
    #[pyo3(get)]
    gpu: Option<Py<Gpu>>,
}

/// What a batch will be, as a dictionary.
#[derive(IntoPyObject)]
struct Planned {
    dtype: &'static str,
    shape: [usize; 4],
    layout: &'static str,
    letterboxes: Vec<LetterboxFields>,
    frames: Vec<Option<usize>>,
}

impl From<&Batch<'_>> for Planned {
    fn from(batch: &Batch) -> Self {
        let info = batch.info();
        let (letterboxes, frames) = (info.letterboxes.iter().map(Into::into).collect(), batch.frames().collect());
        Self { dtype: info.dtype.name(), shape: info.shape, layout: info.layout.name(), letterboxes, frames }
    }
}

/// A frame, its calibration and its boxes.
type Input = (Option<Py<Frame>>, Option<Py<Calibration>>, Option<Vec<[f64; 4]>>);

#[derive(IntoPyObject)]
struct LetterboxFields {
    source_width: u32,
    source_height: u32,
    content_width: u32,
    content_height: u32,
    pad_left: u32,
    pad_top: u32,
    scale_x: f64,
    scale_y: f64,
    to_source: (f64, f64, f64, f64, f64, f64),
}

impl From<&Letterbox> for LetterboxFields {
    fn from(letterbox: &Letterbox) -> Self {
        Self {
            source_width: letterbox.source_width,
            source_height: letterbox.source_height,
            content_width: letterbox.content_width,
            content_height: letterbox.content_height,
            pad_left: letterbox.pad_left,
            pad_top: letterbox.pad_top,
            scale_x: letterbox.scale_x,
            scale_y: letterbox.scale_y,
            to_source: letterbox.to_source.into(),
        }
    }
}

impl Engine {
    /// The GIL is released first, or a thread that waits for the engine would stop all the others.
    fn with_engine<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut image_to_tensor::Engine) -> Result<T> + Send,
    ) -> PyResult<T> {
        let engine = self.engine.get()?;
        py.detach(|| work(&mut engine.lock().unwrap_or_else(PoisonError::into_inner))).map_err(exception)
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, backend: String, gpu: i64, threads: i64) -> PyResult<Self> {
        let mut options = EngineOptions::default();
        options.set("backend", &Value::Text(backend)).map_err(exception)?;
        options.set("gpu", &Value::Integer(gpu)).map_err(exception)?;
        options.set("threads", &Value::Integer(threads)).map_err(exception)?;
        let engine = py.detach(|| image_to_tensor::Engine::new(&options)).map_err(exception)?;
        Ok(Self {
            description: engine.to_string(),
            stream: engine.stream().map_or(0, |stream| stream.cu_stream() as usize),
            gpu: engine.stream().map(|stream| Py::new(py, Gpu::of(stream.context())?)).transpose()?,
            decoder: ProcessBound::new(engine.decoder().clone()),
            engine: ProcessBound::new(Mutex::new(engine)),
        })
    }

    fn plan(&self, py: Python<'_>, recipe: &Recipe, inputs: Vec<Input>) -> PyResult<Vec<Planned>> {
        let batches = self.with_engine(py, |engine| engine.plan_batches(&recipe.checked, entries(&inputs)))?;
        Ok(batches.iter().map(Into::into).collect())
    }

    /// Writes each of the batches that `plan` described into one of `outs`. The engine still has their plans.
    fn run(
        &self,
        py: Python<'_>,
        recipe: &Recipe,
        inputs: Vec<Input>,
        outs: Vec<Span>,
        stream: Option<usize>,
    ) -> PyResult<()> {
        self.with_engine(py, |engine| {
            let batches = engine.plan_batches(&recipe.checked, entries(&inputs))?;
            for (batch, out) in batches.iter().zip(&outs).filter(|(_, out)| out.length > 0) {
                let mut destination = if out.is_on_gpu {
                    // SAFETY: the package keeps this memory until the tensor is complete.
                    unsafe { Destination::device(out.address as u64, out.length) }
                } else {
                    // SAFETY: the package has checked that this memory is writable, and that no frame lies in it.
                    Destination::host(unsafe { std::slice::from_raw_parts_mut(out.address as *mut u8, out.length) })
                };
                if let Some(stream) = stream {
                    // SAFETY: the user gave this as a CUDA stream.
                    destination = unsafe { destination.on_stream(stream as *mut c_void) };
                }
                engine.run_into(batch, destination)?;
            }
            Ok(())
        })
    }
}

fn entries(inputs: &[Input]) -> impl Iterator<Item = Entry<'_>> {
    inputs.iter().map(|(frame, calibration, boxes)| {
        let entry = Entry::from(frame.as_ref().map(|frame| frame.get().view()));
        let entry = entry.with_calibration(calibration.as_ref().map(|calibration| &calibration.get().0));
        boxes.as_ref().map_or(entry, |boxes| entry.with_boxes(boxes))
    })
}
