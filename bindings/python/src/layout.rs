//! Finds a frame in an array's shape and strides.

use image_to_tensor::{Encoding, FrameFormat};
use pyo3::PyResult;
use pyo3::exceptions::{PyTypeError, PyValueError};

use crate::array::{Axis, Element, is_contiguous, shape_of};
use crate::error::exception;

/// A last axis of this length or less is taken to be the channels.
const MOST_CHANNELS: usize = 4;

/// One frame's array, whatever the order of its axes was.
pub struct FrameLayout {
    pub format: FrameFormat,
    /// The array's rows, which include those of a chroma plane; its columns; and its channels.
    pub axes: [Axis; 3],
    sample_bytes: usize,
}

pub fn element_of(encoding: Encoding) -> Element {
    let bytes = encoding.sample_bytes() as usize;
    Element::new(if bytes == 4 { 'f' } else { 'u' }, bytes)
}

/// The encoding of an array that has one channel, and nothing else to say what it holds.
pub fn gray_encoding(element: Element) -> PyResult<Encoding> {
    let name = match (element.kind, element.bytes) {
        ('u', 1) => Some("mono8"),
        ('u', 2) => Some("mono16"),
        ('f', 4) => Some("mono32f"),
        _ => None,
    };
    let refusal = || format!("a frame cannot have elements of type {element}: use uint8, uint16 or float32");
    name.and_then(Encoding::named).ok_or_else(|| PyTypeError::new_err(refusal()))
}

impl FrameLayout {
    /// `given` has two or three axes, none of them empty.
    pub fn new(given: &[Axis], element: Element, stated: Option<Encoding>) -> PyResult<Self> {
        let encoding = stated.map_or_else(|| gray_encoding(element), Ok)?;
        let channels = (encoding.pixel_bytes() / encoding.sample_bytes()) as usize;
        let axes @ [rows, columns, samples] = match *given {
            [first, rows, columns] if first.length == channels && columns.length > MOST_CHANNELS => {
                [rows, columns, first]
            }
            [rows, columns, samples] => [rows, columns, samples],
            _ => [given[0], given[1], Axis { length: 1, stride: 0 }],
        };
        if stated.is_none() && samples.length != 1 {
            return Err(PyValueError::new_err(format!(
                "a frame of shape {} does not say what its channels are: give encoding=, such as \"bgr8\" for OpenCV's \
                 arrays or \"rgb8\" for Pillow's and PyTorch's",
                shape_of(given)
            )));
        }
        let expected = element_of(encoding);
        if (element.kind, element.bytes) != (expected.kind, expected.bytes) {
            return Err(PyTypeError::new_err(format!(
                "{encoding} has elements of type {expected}, but the frame has {element}: convert the frame, or give its \
                 own encoding"
            )));
        }
        let rows_for_two = encoding.lines(2) as usize;
        if samples.length != channels || !(rows.length * 2).is_multiple_of(rows_for_two) {
            return Err(PyValueError::new_err(format!(
                "{encoding} has the shape {}, but the frame has {}: rearrange the frame, or give its own encoding",
                shape_in_words(rows_for_two, channels),
                shape_of(given)
            )));
        }
        let [width, height] =
            [columns.length, rows.length * 2 / rows_for_two].map(|it| it.try_into().unwrap_or(u32::MAX));
        let format = FrameFormat::new(width, height, encoding).map_err(exception)?;
        Ok(Self {
            format: if element.big_endian { format.big_endian() } else { format },
            axes,
            sample_bytes: element.bytes,
        })
    }

    /// The format and the step with which the engine reads the array where it lies, if it can.
    pub fn in_place(&self) -> Option<(FrameFormat, usize)> {
        let [rows, columns, samples] = self.axes;
        let step_of = |row_bytes: usize, when_alone: usize| match rows.length {
            1 => Some(when_alone),
            _ => u32::try_from(rows.stride).ok().map(|step| step as usize).filter(|&step| step >= row_bytes),
        };
        if is_contiguous(&[columns, samples], self.sample_bytes) {
            let (encoding, row_bytes) = (self.format.encoding(), self.format.row_bytes() as usize);
            // Gaps between the array's rows would lie within the chroma rows of I420 and NV24.
            let may_have_gaps = !encoding.is_planar() && encoding.lines(2) <= 3;
            return step_of(row_bytes, row_bytes)
                .filter(|&step| may_have_gaps || step == row_bytes)
                .map(|step| (self.format, step));
        }
        let row_bytes = columns.length * self.sample_bytes;
        let plane_bytes = usize::try_from(samples.stride).ok()?;
        let step = step_of(row_bytes, plane_bytes.max(row_bytes))?;
        if !is_contiguous(&[columns], self.sample_bytes) || !plane_bytes.is_multiple_of(step) {
            return None;
        }
        Some((self.format.channels_first((plane_bytes / step).try_into().ok()?).ok()?, step))
    }

    /// A copy with no gaps and the channels last. The first element is at this `offset` in `bytes`.
    pub fn packed(&self, bytes: &[u8], offset: usize) -> PyResult<Vec<u8>> {
        let mut copy = Vec::new();
        let length = self.format.packed_bytes();
        copy.try_reserve_exact(length).map_err(|error| pyo3::exceptions::PyMemoryError::new_err(error.to_string()))?;
        copy.resize(length, 0);
        match self.sample_bytes {
            1 => self.copy_samples::<1>(bytes, offset, &mut copy),
            2 => self.copy_samples::<2>(bytes, offset, &mut copy),
            _ => self.copy_samples::<4>(bytes, offset, &mut copy),
        }
        Ok(copy)
    }

    fn copy_samples<const N: usize>(&self, bytes: &[u8], offset: usize, copy: &mut [u8]) {
        let [_, columns, samples] = self.axes;
        for (y, row) in copy.as_chunks_mut::<N>().0.chunks_exact_mut(columns.length * samples.length).enumerate() {
            for channel in 0..samples.length {
                let mut place =
                    offset.wrapping_add_signed(y as isize * self.axes[0].stride + channel as isize * samples.stride);
                for pixel in row.chunks_exact_mut(samples.length) {
                    pixel[channel].copy_from_slice(&bytes[place..place + N]);
                    place = place.wrapping_add_signed(columns.stride);
                }
            }
        }
    }
}

/// An encoding's array has so many rows for every two of the picture.
fn shape_in_words(rows_for_two: usize, channels: usize) -> String {
    match (rows_for_two, channels) {
        (2, 1) => "(height, width)".into(),
        (2, _) => format!("(height, width, {channels}) or ({channels}, height, width)"),
        (3, _) => "(height * 3 / 2, width)".into(),
        _ => "(height * 3, width)".into(),
    }
}
