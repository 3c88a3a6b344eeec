//! An engine that threads share, and that works without the GIL.

use std::ffi::{CString, c_void};
use std::sync::{Mutex, PoisonError};

use image_to_tensor::params::{Parameters, Value};
use image_to_tensor::{Batch, Decoder, Destination, EngineOptions, Entry, Result, Session};
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::array::Array;
use crate::borrow::{self, Borrower};
use crate::calibration::Calibration;
use crate::device::{Device, stream_of};
use crate::error::{PreprocessingWarning, exception};
use crate::frames::Frames;
use crate::process::ProcessBound;
use crate::recipe::Recipe;
use crate::tensor::{self, Tensor};

/// A warning names the line that called the package's `convert`, which calls one more function on the way here.
const CALLERS_STACK_LEVEL: i32 = 3;

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Engine {
    running: ProcessBound<Running>,
    #[pyo3(get)]
    description: String,
    #[pyo3(get)]
    pub is_on_gpu: bool,
    why_not_gpu: Option<String>,
}

struct Running {
    session: Mutex<Session>,
    /// Threads that share the engine decode side by side, since this needs no lock.
    decoder: Decoder,
    device: Option<Device>,
}

#[derive(FromPyObject)]
enum Calibrations<'py> {
    ForAll(Bound<'py, Calibration>),
    ForEach(Vec<Option<Bound<'py, Calibration>>>),
}

/// For each frame, the bytes of its boxes' corners as float64.
type Boxes<'py> = Vec<Option<Bound<'py, PyBytes>>>;

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (backend, gpu, threads, why_not_gpu=None))]
    fn new(py: Python<'_>, backend: String, gpu: i64, threads: i64, why_not_gpu: Option<String>) -> PyResult<Self> {
        let mut options = EngineOptions::default();
        options.set("backend", &Value::Text(backend)).map_err(exception)?;
        options.set("gpu", &Value::Integer(gpu)).map_err(exception)?;
        options.set("threads", &Value::Integer(threads)).map_err(exception)?;
        let engine = py.detach(|| image_to_tensor::Engine::new(&options)).map_err(exception)?;
        let (description, device, decoder) = (engine.to_string(), Device::of(&engine)?, engine.decoder().clone());
        let is_on_gpu = device.is_some();
        let running = ProcessBound::new(Running { session: Mutex::new(Session::new(engine)), decoder, device });
        Ok(Self { running, description, is_on_gpu, why_not_gpu })
    }

    /// All of a call's work. It gives one tensor, unless `may_split`.
    #[expect(clippy::too_many_arguments, reason = "they are those of the package's `convert`")]
    fn convert(
        &self,
        recipe: &Recipe,
        frames: &Bound<'_, PyAny>,
        calibrations: Option<Calibrations<'_>>,
        boxes: Option<Boxes<'_>>,
        out: Option<&Bound<'_, PyAny>>,
        stream: Option<usize>,
        may_split: bool,
    ) -> PyResult<Vec<Tensor>> {
        let (py, running) = (frames.py(), self.running.get()?);
        let device = running.device.as_ref();
        device.inspect(|device| device.release_finished());
        let mut borrower = Borrower { device, why_not_gpu: self.why_not_gpu.as_deref(), producers: Vec::new() };
        let out = out.map(|out| borrow_out(&mut borrower, out)).transpose()?;
        let frames = Frames::new(&mut borrower, &recipe.checked, frames, stream)?;

        let mut entries: Vec<_> = frames.entries().map(|entry| entry.of_rig(recipe.rig)).collect();
        let corners = boxes.as_ref().map(corners_of);
        calibrations.iter().try_for_each(|calibrations| add_calibrations(&mut entries, calibrations))?;
        corners.iter().try_for_each(|corners| add_boxes(&mut entries, corners))?;
        let batches = running.plan(py, recipe, &entries, &borrower.producers, stream)?;
        if batches.len() > 1 && !may_split {
            let problem = format!("the entries make {} tensors of `batch_size`: use convert_batches", batches.len());
            return Err(PyValueError::new_err(problem));
        }

        let results = match out {
            Some(out) => tensor::check_out(&out, batches[0].info(), &frames).map(|()| vec![out])?,
            None => batches.iter().map(|batch| tensor::allocate(py, device, batch.info())).collect::<PyResult<_>>()?,
        };
        running.run(py, &batches, &results, stream)?;
        let mut done = None;
        if let Some(device) = device.filter(|_| stream.is_some() && results[0].gpu.is_some()) {
            let read_later = frames.arrays.iter().filter(|(_, is_read_later)| *is_read_later).map(|(array, _)| array);
            let owners = read_later.chain(&results).map(|array| array.owner.clone_ref(py)).collect();
            device.keep_until(done.insert(device.mark()?).clone(), owners);
        }
        Ok(results
            .into_iter()
            .zip(&batches)
            .map(|(array, batch)| Tensor::new(array, batch, device, done.clone()))
            .collect())
    }
}

impl Engine {
    pub fn decoder(&self) -> PyResult<&Decoder> {
        Ok(&self.running.get()?.decoder)
    }
}

impl Running {
    /// The GIL is released first, or a thread that waits for the engine would stop all the others.
    fn with_session<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Session) -> Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| work(&mut self.session.lock().unwrap_or_else(PoisonError::into_inner))).map_err(exception)
    }

    /// The work on the `producers` comes before all that the engine does from here on.
    fn plan<'a>(
        &self,
        py: Python<'_>,
        recipe: &Recipe,
        entries: &[Entry<'a>],
        producers: &[usize],
        stream: Option<usize>,
    ) -> PyResult<Vec<Batch<'a>>> {
        if entries.iter().any(Entry::is_compressed) {
            py.detach(|| self.decoder.decode(&recipe.checked, entries));
        }
        let mut warnings = Vec::new();
        let batches = self.with_session(py, |session| {
            // The work takes its place in the call's own stream anyway.
            for &producer in producers.iter().filter(|&&producer| Some(producer) != stream) {
                session.engine_mut().follow(stream_of(producer))?;
            }
            session.plan(&recipe.checked, entries, stream.map(stream_of), &mut |it| warnings.push(it.to_string()))
        })?;
        for text in warnings {
            PyErr::warn(py, &py.get_type::<PreprocessingWarning>(), &CString::new(text)?, CALLERS_STACK_LEVEL)?;
        }
        Ok(batches)
    }

    /// Each of the `results` must be able to take its batch.
    fn run(&self, py: Python<'_>, batches: &[Batch], results: &[Array], stream: Option<usize>) -> PyResult<()> {
        self.with_session(py, |session| {
            for (batch, out) in batches.iter().zip(results).filter(|(batch, _)| batch.info().bytes() > 0) {
                let bytes = batch.info().bytes();
                let mut destination = if out.gpu.is_some() {
                    // SAFETY: the array has the batch's size, and is kept until the tensor is complete.
                    unsafe { Destination::device(out.address as u64, bytes) }
                } else {
                    // SAFETY: the array has the batch's size, it is writable, and no frame lies in it.
                    Destination::host(unsafe { std::slice::from_raw_parts_mut(out.address as *mut u8, bytes) })
                };
                if let Some(stream) = stream {
                    // SAFETY: the user gave this as a CUDA stream, and the frames are kept until it is done.
                    destination = unsafe { destination.on_stream(stream as *mut c_void).keeping_pinned_frames() };
                }
                session.engine_mut().run_into(batch, destination)?;
            }
            Ok(())
        })
    }
}

fn borrow_out(borrower: &mut Borrower, out: &Bound<'_, PyAny>) -> PyResult<Array> {
    if !borrow::is_array(out)? {
        let problem = format!("`out` is of type {}: give a NumPy array or a DLPack tensor", out.get_type().name()?);
        return Err(PyTypeError::new_err(problem));
    }
    // PyTorch's C exchange does not ask this, and autograd would not learn of the write.
    if out.getattr_opt(intern!(out.py(), "requires_grad"))?.is_some_and(|it| it.is_truthy().unwrap_or(false)) {
        return Err(PyBufferError::new_err("`out` requires a gradient: give `out.detach()`"));
    }
    borrower.array(out)
}

fn add_calibrations<'a>(entries: &mut [Entry<'a>], calibrations: &'a Calibrations) -> PyResult<()> {
    let frames = entries.len();
    for (place, entry) in entries.iter_mut().enumerate() {
        let calibration = match calibrations {
            Calibrations::ForAll(calibration) => Some(calibration),
            Calibrations::ForEach(each) if each.len() == frames => each[place].as_ref(),
            Calibrations::ForEach(each) => {
                let problem =
                    format!("`camera_info` has {} items for {frames} frames: give one for each, or None", each.len());
                return Err(PyValueError::new_err(problem));
            }
        };
        *entry = entry.with_calibration(calibration.map(|calibration| &calibration.get().0));
    }
    Ok(())
}

fn corners_of(boxes: &Boxes) -> Vec<Option<Vec<[f64; 4]>>> {
    let corners = |bytes: &Bound<'_, PyBytes>| {
        bytes.as_bytes().as_chunks::<8>().0.as_chunks::<4>().0.iter().map(|it| it.map(f64::from_ne_bytes)).collect()
    };
    boxes.iter().map(|bytes| bytes.as_ref().map(corners)).collect()
}

fn add_boxes<'a>(entries: &mut [Entry<'a>], corners: &'a [Option<Vec<[f64; 4]>>]) -> PyResult<()> {
    if corners.len() != entries.len() {
        let (given, frames) = (corners.len(), entries.len());
        let problem = format!("`boxes` has {given} items for {frames} frames: give an array for each, or None");
        return Err(PyValueError::new_err(problem));
    }
    for (entry, corners) in entries.iter_mut().zip(corners) {
        if let Some(corners) = corners {
            *entry = entry.with_boxes(corners);
        }
    }
    Ok(())
}
