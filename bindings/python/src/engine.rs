//! An engine that threads share, and that works without the GIL.

use std::ffi::c_void;
use std::sync::{Mutex, PoisonError};

use image_to_tensor::params::{Parameters, Value};
use image_to_tensor::{Batch, Decoder, Destination, EngineOptions, Entry, Result, Session};
use pyo3::prelude::*;

use crate::calibration::Calibration;
use crate::error::exception;
use crate::frame::{Frame, Span};
use crate::gpu::{Gpu, stream_of};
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

/// A frame, its calibration and its boxes.
type Input<'py> = (Option<Bound<'py, Frame>>, Option<Bound<'py, Calibration>>, Option<Vec<[f64; 4]>>);

/// A letterbox's six sizes, its two scales and `to_source`, in the order of the package's `Letterbox`.
type LetterboxFields = ([u32; 6], [f64; 2], [f64; 6]);

/// What a batch will be, as a dictionary.
#[derive(IntoPyObject)]
struct BatchFields {
    dtype: &'static str,
    shape: [usize; 4],
    entry_shape: [usize; 3],
    letterboxes: Vec<LetterboxFields>,
    frames: Vec<Option<usize>>,
}

impl BatchFields {
    fn new(batch: &Batch) -> Self {
        let info = batch.info();
        let letterboxes = info
            .letterboxes
            .iter()
            .map(|it| {
                let sizes =
                    [it.source_width, it.source_height, it.content_width, it.content_height, it.pad_left, it.pad_top];
                (sizes, [it.scale_x, it.scale_y], it.to_source)
            })
            .collect();
        let frames = batch.frames().collect();
        Self { dtype: info.dtype.name(), shape: info.shape, entry_shape: info.entry_shape(), letterboxes, frames }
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

    /// `provide_memory` is called with what the batches will be and the new warnings, and returns a span for each batch.
    fn convert(
        &self,
        py: Python<'_>,
        recipe: &Recipe,
        inputs: Vec<Input>,
        stream: Option<usize>,
        provide_memory: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let entries: Vec<_> = inputs.iter().map(|input| entry(input).of_rig(recipe.rig)).collect();
        if entries.iter().any(Entry::is_compressed) {
            let decoder = self.decoder.get()?;
            py.detach(|| decoder.decode(&recipe.checked, &entries));
        }
        let mut warnings = Vec::new();
        let batches = self.with_session(py, |session| {
            session.plan(&recipe.checked, &entries, stream.map(stream_of), &mut |warning| {
                warnings.push(warning.to_string())
            })
        })?;
        let outs: Vec<Span> =
            provide_memory.call1((Vec::from_iter(batches.iter().map(BatchFields::new)), warnings))?.extract()?;
        self.with_session(py, |session| {
            for (batch, out) in batches.iter().zip(&outs).filter(|(_, out)| out.length > 0) {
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
                session.engine_mut().run_into(batch, destination)?;
            }
            Ok(())
        })
    }
}

fn entry<'a>((frame, calibration, boxes): &'a Input) -> Entry<'a> {
    let mut entry = frame.as_ref().map_or_else(Entry::missing, |frame| frame.get().entry());
    if let Some(boxes) = boxes {
        entry = entry.with_boxes(boxes);
    }
    entry.with_calibration(calibration.as_ref().map(|calibration| &calibration.get().0))
}
