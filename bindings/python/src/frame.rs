//! Frames and pictures over memory that Python owns.

use image_to_tensor::{Decoded, Encoding, Entry, FrameFormat, Picture, Plane, RawFrame};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::exception;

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
    Array(image_to_tensor::Frame<'static>),
    Message(ImageFields, &'static [u8]),
    File { format: String, data: &'static [u8] },
}

/// It serves one call, since a picture is decoded into it with that call's settings.
#[pyclass(frozen, module = "image_to_tensor._native")]
pub struct Frame {
    pixels: Pixels,
    decoded: Decoded,
    /// It keeps the pixels alive.
    _owner: Py<PyAny>,
}

impl Frame {
    fn new(pixels: Pixels, memory: Span) -> Self {
        Self { pixels, decoded: Decoded::default(), _owner: memory.owner }
    }

    pub fn entry(&self) -> Entry<'_> {
        let picture = match self.pixels {
            Pixels::Array(frame) => return Entry::new(frame),
            Pixels::Message(ImageFields { width, height, step, ref encoding, is_bigendian }, data) => {
                Picture::Raw(RawFrame { width, height, step, encoding, big_endian: is_bigendian != 0, data })
            }
            Pixels::File { ref format, data } => Picture::Compressed { format, data },
        };
        Entry::of_picture(picture, &self.decoded)
    }
}

#[pymethods]
impl Frame {
    /// An array's rows. Those of a chroma plane follow the luma's.
    #[staticmethod]
    fn of_rows(rows: Span, format: &Format, step: usize, is_pinned: bool) -> PyResult<Self> {
        let format = format.0;
        let encoding = format.encoding();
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
        Ok(Self::new(Pixels::Array(frame), rows))
    }

    #[staticmethod]
    fn of_message(data: Span, message: ImageFields) -> Self {
        // SAFETY: a message is on the host, and the frame keeps its owner.
        Self::new(Pixels::Message(message, unsafe { data.bytes() }), data)
    }

    #[staticmethod]
    fn of_file(data: Span, format: String) -> Self {
        // SAFETY: a file is on the host, and the frame keeps its owner.
        Self::new(Pixels::File { format, data: unsafe { data.bytes() } }, data)
    }
}

/// The shape of an encoding's arrays.
#[pyclass(frozen, get_all, module = "image_to_tensor._native")]
pub struct ArrayLayout {
    sample_bytes: u32,
    channels: u32,
    /// The array's rows for every two rows of the picture.
    rows_for_two: u64,
    /// Whether the array's rows are whole rows of a plane, so that there may be gaps between them.
    may_have_gaps: bool,
}

#[pymethods]
impl ArrayLayout {
    #[new]
    fn new(encoding: &str) -> PyResult<Self> {
        let encoding = named(encoding)?;
        Ok(Self {
            sample_bytes: encoding.sample_bytes(),
            channels: encoding.pixel_bytes() / encoding.sample_bytes(),
            rows_for_two: encoding.lines(2),
            may_have_gaps: !encoding.is_planar() && encoding.lines(2) <= 3,
        })
    }
}

fn named(name: &str) -> PyResult<Encoding> {
    Encoding::named(name).ok_or_else(|| PyValueError::new_err(format!("the encoding {name:?} is not known")))
}
