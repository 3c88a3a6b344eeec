//! Checked frames over memory that Python owns.

use image_to_tensor::{Decoded, Encoding, FrameFormat, Picture, Plane, RawFrame};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::error::exception;
use crate::recipe::Recipe;

/// The package's `Span`: bytes that stay valid for as long as their owner lives.
#[derive(FromPyObject)]
pub struct Span {
    pub address: usize,
    pub length: usize,
    pub is_on_gpu: bool,
    owner: Py<PyAny>,
}

impl Span {
    /// # Safety
    /// The span must be in host memory, and the slice must not outlive `owner`.
    pub unsafe fn bytes(&self) -> &'static [u8] {
        if self.length == 0 {
            return &[];
        }
        // SAFETY: the package vouches for the range, and the caller for the lifetime.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.length) }
    }
}

/// The numbers of a `sensor_msgs/Image`, under its own names.
#[derive(FromPyObject)]
struct ImageFields {
    width: u32,
    height: u32,
    step: u32,
    encoding: String,
    is_bigendian: u8,
}

/// The engine that is to convert a frame, its recipe, and the frame's place in the batch.
type Purpose = (Py<Engine>, Py<Recipe>, usize);

/// A size and an encoding that fit each other and the limits. It is checked before any pixels are copied.
#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Format(FrameFormat);

#[pymethods]
impl Format {
    #[new]
    fn new(width: u64, height: u64, encoding: &str, big_endian: bool) -> PyResult<Self> {
        let [width, height] = [width, height].map(|side| u32::try_from(side).unwrap_or(u32::MAX));
        let format = FrameFormat::new(width, height, named(encoding)?).map_err(exception)?;
        Ok(Self(if big_endian { format.big_endian() } else { format }))
    }
}

enum Pixels {
    Borrowed { frame: image_to_tensor::Frame<'static>, _owner: Py<PyAny> },
    Decoded(Decoded),
}

#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Frame(Pixels);

impl Frame {
    pub fn view(&self) -> image_to_tensor::Frame<'_> {
        match &self.0 {
            Pixels::Borrowed { frame, .. } => *frame,
            Pixels::Decoded(image) => image.frame(),
        }
    }

    fn of_picture(py: Python<'_>, purpose: Purpose, picture: Picture<'static, '_>, data: Span) -> PyResult<Self> {
        let (engine, recipe, place) = &purpose;
        let (decoder, camera) = (engine.get().decoder.get()?, recipe.get().checked.camera_at(*place));
        Ok(Self(match picture.raw() {
            Some(raw) => {
                let frame = image_to_tensor::Frame::new(raw, camera.input_encoding).map_err(exception)?;
                Pixels::Borrowed { frame, _owner: data.owner }
            }
            None => Pixels::Decoded(py.detach(|| decoder.decode(picture, camera)).map_err(exception)?),
        }))
    }
}

#[pymethods]
impl Frame {
    /// An array's rows. Those of a chroma plane follow the luma's.
    #[staticmethod]
    fn of_rows(rows: Span, format: &Format, step: usize, is_pinned: bool) -> PyResult<Self> {
        let (format, encoding) = (format.0, format.0.encoding());
        let plane = |offset: usize, step: usize| {
            if rows.is_on_gpu {
                // SAFETY: the package has checked the GPU, and keeps the frame until the work on it is done.
                unsafe { Plane::on_device((rows.address + offset) as u64, step) }
            } else {
                // SAFETY: the span is on the host, and the frame keeps its owner.
                let bytes = unsafe { rows.bytes() }.get(offset..).unwrap_or_default();
                if is_pinned { Plane::pinned(bytes, step) } else { Plane::new(bytes, step) }
            }
        };
        let mut planes = vec![plane(0, step)];
        if encoding.has_two_planes() {
            // A row of NV24's chroma takes two of the array's rows, and one of I420's takes half a row.
            let chroma_step =
                if encoding.is_planar() { step / 2 } else { encoding.lines(2).div_ceil(3) as usize * step };
            planes.push(plane(format.height() as usize * step, chroma_step));
        }
        let frame = image_to_tensor::Frame::from_planes(format, &planes).map_err(exception)?;
        Ok(Self(Pixels::Borrowed { frame, _owner: rows.owner }))
    }

    #[staticmethod]
    fn of_message(py: Python<'_>, purpose: Purpose, data: Span, message: ImageFields) -> PyResult<Self> {
        let ImageFields { width, height, step, ref encoding, is_bigendian } = message;
        // SAFETY: a message is on the host, and a frame that borrows from it keeps its owner.
        let bytes = unsafe { data.bytes() };
        let raw = RawFrame { width, height, step, encoding, big_endian: is_bigendian != 0, data: bytes };
        Self::of_picture(py, purpose, Picture::Raw(raw), data)
    }

    #[staticmethod]
    fn of_file(py: Python<'_>, purpose: Purpose, data: Span, format: &str) -> PyResult<Self> {
        // SAFETY: a file is on the host, and is decoded before its owner is dropped.
        let bytes = unsafe { data.bytes() };
        Self::of_picture(py, purpose, Picture::Compressed { format, data: bytes }, data)
    }
}

/// An encoding's bytes in a sample, samples in a pixel, array rows for every two rows of the picture, and whether
/// those rows may have gaps between them.
#[pyfunction]
pub fn samples_of(encoding: &str) -> PyResult<(u32, u32, u64, bool)> {
    let encoding = named(encoding)?;
    let has_whole_rows = !encoding.is_planar() && encoding.lines(2) <= 3;
    Ok((encoding.sample_bytes(), encoding.pixel_bytes() / encoding.sample_bytes(), encoding.lines(2), has_whole_rows))
}

fn named(name: &str) -> PyResult<Encoding> {
    Encoding::named(name).ok_or_else(|| PyValueError::new_err(format!("the encoding {name:?} is not known")))
}
