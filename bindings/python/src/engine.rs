//! An engine that threads share, and that works without the GIL.

use std::ffi::c_void;
use std::sync::{Mutex, PoisonError};

use image_to_tensor::params::{Parameters, Value};
use image_to_tensor::{BatchPlan, Decoder, Destination, EngineOptions, Entry, Letterbox, Result, Session, Stream};
use pyo3::prelude::*;

use crate::calibration::Calibration;
use crate::error::exception;
use crate::frame::{Frame, Span};
use crate::gpu::Gpu;
use crate::process::ProcessBound;
use crate::recipe::Recipe;

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Engine {
    session: ProcessBound<Mutex<Session>>,
    /// Threads that share the engine decode side by side, since this needs no lock.
    decoder: ProcessBound<Decoder>,
    #[pyo3(get)]
    description: String,
    /// The `CUstream` that all the work is queued on, or 0 on the CPU.
    #[pyo3(get)]
    stream: usize,
    #[pyo3(get)]
    gpu: Option<Py<Gpu>>,
}

/// The batches of one call, and the frames that they were planned for.
#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Plan {
    batches: Vec<BatchPlan>,
    recipe: image_to_tensor::Recipe,
    inputs: Vec<Input>,
    /// Those that are new.
    #[pyo3(get)]
    warnings: Vec<String>,
}

#[pymethods]
impl Plan {
    fn batches(&self) -> Vec<BatchFields> {
        self.batches.iter().map(Into::into).collect()
    }
}

/// What a batch will be, as a dictionary.
#[derive(IntoPyObject)]
struct BatchFields {
    dtype: &'static str,
    shape: [usize; 4],
    layout: &'static str,
    letterboxes: Vec<LetterboxFields>,
    frames: Vec<Option<usize>>,
}

impl From<&BatchPlan> for BatchFields {
    fn from(batch: &BatchPlan) -> Self {
        let info = batch.info();
        Self {
            dtype: info.dtype.name(),
            shape: info.shape,
            layout: info.layout.name(),
            letterboxes: info.letterboxes.iter().map(Into::into).collect(),
            frames: batch.frames().collect(),
        }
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
    fn with_session<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Session) -> Result<T> + Send,
    ) -> PyResult<T> {
        let session = self.session.get()?;
        py.detach(|| work(&mut session.lock().unwrap_or_else(PoisonError::into_inner))).map_err(exception)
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
            gpu: Gpu::of(&engine)?.map(|gpu| Py::new(py, gpu)).transpose()?,
            decoder: ProcessBound::new(engine.decoder().clone()),
            session: ProcessBound::new(Mutex::new(Session::new(engine))),
        })
    }

    fn plan(&self, py: Python<'_>, recipe: &Recipe, inputs: Vec<Input>, stream: Option<usize>) -> PyResult<Plan> {
        let Recipe { checked: recipe, rig, .. } = recipe;
        let entries: Vec<_> = entries(&inputs).into_iter().map(|entry| entry.of_rig(*rig)).collect();
        if entries.iter().any(Entry::is_compressed) {
            let decoder = self.decoder.get()?;
            py.detach(|| decoder.decode(recipe, &entries));
        }
        let mut warnings = Vec::new();
        let batches = self.with_session(py, |session| {
            // SAFETY: the user gave this as a CUDA stream.
            let stream = stream.map(|stream| unsafe { Stream::new(stream as *mut c_void) });
            let batches = session.plan(recipe, &entries, stream, &mut |it| warnings.push(it.to_string()))?;
            Ok(batches.into_iter().map(|batch| batch.without_frames()).collect())
        })?;
        Ok(Plan { batches, recipe: recipe.clone(), inputs, warnings })
    }

    /// Writes each of the plan's batches into one of `outs`.
    fn run(&self, py: Python<'_>, plan: &Plan, outs: Vec<Span>, stream: Option<usize>) -> PyResult<()> {
        self.with_session(py, |session| {
            let frames = session.engine().decoder().frames(&plan.recipe, &entries(&plan.inputs))?;
            for (batch, out) in plan.batches.iter().zip(&outs).filter(|(_, out)| out.length > 0) {
                let mut destination = if out.is_on_gpu {
                    // SAFETY: the package keeps this memory until the tensor is complete.
                    unsafe { Destination::device(out.address as u64, out.length) }
                } else {
                    // SAFETY: the package has checked that this memory is writable, and that no frame lies in it.
                    Destination::host(unsafe { std::slice::from_raw_parts_mut(out.address as *mut u8, out.length) })
                };
                if let Some(stream) = stream {
                    // SAFETY: the user gave this as a CUDA stream, and the package keeps the frames until it is done.
                    destination = unsafe { destination.on_stream(stream as *mut c_void).keeping_pinned_frames() };
                }
                // SAFETY: these are the frames that were planned.
                session.engine_mut().run_into(&unsafe { batch.with_frames(&frames) }, destination)?;
            }
            Ok(())
        })
    }
}

fn entries(inputs: &[Input]) -> Vec<Entry<'_>> {
    let mut entries = Vec::with_capacity(inputs.len());
    for (frame, calibration, boxes) in inputs {
        let mut entry = frame.as_ref().map_or_else(Entry::missing, |frame| frame.get().entry());
        if let Some(boxes) = boxes {
            entry = entry.with_boxes(boxes);
        }
        entries.push(entry.with_calibration(calibration.as_ref().map(|calibration| &calibration.get().0)));
    }
    entries
}
