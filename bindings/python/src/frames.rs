//! Reads whatever a caller gives as frames.

use image_to_tensor::{Decoded, Encoding, Entry, Frame, FrameFormat, Picture, Plane, RawFrame, Recipe, Stack};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList, PyMemoryView, PyString, PyTuple};

use crate::array::{Array, bytes_at, shape_of, span};
use crate::borrow::{self, Borrower};
use crate::error::exception;
use crate::layout::{FrameLayout, gray_encoding};
use crate::video::VideoPicture;

/// The numbers of a `sensor_msgs/Image`, under its own names.
#[derive(FromPyObject)]
struct ImageFields {
    width: u32,
    height: u32,
    step: u32,
    encoding: String,
    is_bigendian: u8,
}

/// They serve one call, since a picture is decoded with that call's settings.
enum Pixels {
    Missing,
    Array(Frame<'static>),
    Video(Py<VideoPicture>),
    Message(ImageFields, &'static [u8], Box<Decoded>),
    File { format: String, data: &'static [u8], decoded: Box<Decoded> },
}

/// The checked frames of one call, and the memory that they lie in.
pub struct Frames<'a> {
    recipe: &'a Recipe,
    stream: Option<usize>,
    pixels: Vec<Pixels>,
    /// The place and the `frame_id` of each message of a stack.
    frame_ids: Vec<(usize, String)>,
    /// The caller's arrays, each with whether the GPU reads it where it is, perhaps after the call has returned.
    pub arrays: Vec<(Array, bool)>,
    /// Of the frames that cannot be read where they lie.
    copies: Vec<Vec<u8>>,
}

impl<'a> Frames<'a> {
    /// `given` is a frame, a batch in one array, or a list of either.
    pub fn new(
        borrower: &mut Borrower,
        recipe: &'a Recipe,
        given: &Bound<'_, PyAny>,
        stream: Option<usize>,
    ) -> PyResult<Self> {
        let mut frames =
            Self { recipe, stream, pixels: Vec::new(), frame_ids: Vec::new(), arrays: Vec::new(), copies: Vec::new() };
        if given.is_none() {
            return Err(PyValueError::new_err(
                "the frame is None: check that it was read, since `cv2.imread` fails so",
            ));
        }
        if !given.is_instance_of::<PyList>() && !given.is_instance_of::<PyTuple>() {
            frames.add(borrower, given)?;
            return Ok(frames);
        }
        recipe.check_frame_count(given.len()?).map_err(exception)?;
        for frame in given.try_iter()? {
            frames.add(borrower, &frame?)?;
        }
        Ok(frames)
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        let entries = self.pixels.iter().map(|pixels| match *pixels {
            Pixels::Missing => Entry::missing(),
            Pixels::Array(frame) => Entry::new(frame),
            Pixels::Video(ref picture) => picture.get().decoded.get().expect("`add` has asked").into(),
            Pixels::Message(ImageFields { width, height, step, ref encoding, is_bigendian }, data, ref decoded) => {
                let raw = RawFrame { width, height, step, encoding, big_endian: is_bigendian != 0, data };
                Entry::of_picture(Picture::Raw(raw), decoded)
            }
            Pixels::File { ref format, data, ref decoded } => {
                Entry::of_picture(Picture::Compressed { format, data }, decoded)
            }
        });
        entries.enumerate().map(|(place, entry)| match self.frame_ids.iter().find(|(own, _)| *own == place) {
            Some((_, frame_id)) => entry.with_frame_id(frame_id),
            None => entry,
        })
    }

    fn add(&mut self, borrower: &mut Borrower, frame: &Bound<'_, PyAny>) -> PyResult<()> {
        let pixels = if frame.is_none() {
            Pixels::Missing
        } else if let Ok(picture) = frame.cast_exact::<VideoPicture>() {
            picture.get().decoded.get()?;
            self.note_frame_id(picture.get().packet.bind(frame.py()))?;
            Pixels::Video(picture.clone().unbind())
        } else if borrow::is_array(frame)? {
            let array = borrower.array(frame)?;
            return self.add_array(borrower, frame.py(), array);
        } else if frame.is_instance_of::<PyBytes>()
            || frame.is_instance_of::<PyByteArray>()
            || frame.is_instance_of::<PyMemoryView>()
        {
            Pixels::File { format: String::new(), data: self.borrow_bytes(frame)?, decoded: Box::default() }
        } else {
            self.note_frame_id(frame)?;
            self.read_message(frame)?
        };
        self.pixels.push(pixels);
        Ok(())
    }

    fn note_frame_id(&mut self, message: &Bound<'_, PyAny>) -> PyResult<()> {
        if self.recipe.options().stack != Stack::Channels {
            return Ok(());
        }
        // A `CompressedVideo` has its `frame_id` without a header.
        let header = message.getattr_opt("header")?;
        if let Some(frame_id) = header.as_ref().unwrap_or(message).getattr_opt("frame_id")? {
            self.frame_ids.push((self.pixels.len(), frame_id.extract()?));
        }
        Ok(())
    }

    fn read_message(&mut self, message: &Bound<'_, PyAny>) -> PyResult<Pixels> {
        let py = message.py();
        if let Some(data) = message.getattr_opt(intern!(py, "data"))? {
            let has_field = |name| message.hasattr(name).unwrap_or(false);
            if ["width", "height", "step", "encoding", "is_bigendian"].into_iter().all(has_field) {
                let fields: ImageFields = message.extract().map_err(|_| {
                    PyTypeError::new_err(
                        "an Image's width, height and step must be whole numbers from 0 up, and its encoding a string",
                    )
                })?;
                // Its data may have to be copied, so a size past the limit is refused first.
                FrameFormat::new(fields.width, fields.height, Encoding::ALL[0]).map_err(exception)?;
                return Ok(Pixels::Message(fields, self.borrow_bytes(&data)?, Box::default()));
            }
            if let Some(format) =
                message.getattr_opt(intern!(py, "format"))?.filter(|it| it.is_instance_of::<PyString>())
            {
                return Ok(Pixels::File {
                    format: format.extract()?,
                    data: self.borrow_bytes(&data)?,
                    decoded: Box::default(),
                });
            }
        }
        Err(PyTypeError::new_err(format!(
            "a frame cannot be of type {}: give a NumPy array, a DLPack tensor, a PIL image, the path or the bytes of a \
             JPEG or PNG, an Image or CompressedImage message, or a VideoDecoder's picture",
            message.get_type().name()?
        )))
    }

    fn borrow_bytes(&mut self, data: &Bound<'_, PyAny>) -> PyResult<&'static [u8]> {
        let array = borrow::bytes(data)?;
        // SAFETY: it is NumPy's, so on the host, and `entries` lends the bytes only while this keeps the array.
        let bytes = unsafe { array.bytes() };
        self.arrays.push((array, false));
        Ok(bytes)
    }

    fn add_array(&mut self, borrower: &Borrower, py: Python<'_>, array: Array) -> PyResult<()> {
        if !(2..=4).contains(&array.axes.len()) || array.span().is_empty() {
            return Err(PyValueError::new_err(format!(
                "an array of shape {} is not a frame: give (height, width), (height, width, channels), (channels, height, \
                 width) or a batch of the last two, none of them 0. Give a JPEG or PNG as bytes",
                shape_of(&array.axes)
            )));
        }
        gray_encoding(array.element)?;
        let (count, stride, axes) = match &array.axes[..] {
            [batch, axes @ ..] if axes.len() == 3 => (batch.length, batch.stride, axes),
            axes => (1, 0, axes),
        };
        self.recipe.check_frame_count(self.pixels.len() + count).map_err(exception)?;
        // SAFETY: the bytes are used only if they are on the host, and only for the question.
        let is_pinned =
            array.gpu.is_none() && borrower.device.is_some_and(|it| it.gpu.is_pinned(unsafe { array.bytes() }));

        let recipe = self.recipe;
        let encoding_at = |place: usize| recipe.camera_at(place).input_encoding;
        let mut encoding = encoding_at(self.pixels.len());
        let mut layout = FrameLayout::new(axes, array.element, encoding)?;
        self.pixels.reserve(count);
        for index in 0..count as isize {
            if encoding != encoding_at(self.pixels.len()) {
                encoding = encoding_at(self.pixels.len());
                layout = FrameLayout::new(axes, array.element, encoding)?;
            }
            let address = array.address.wrapping_add_signed(index * stride);
            let addresses = span(address, axes, array.element.bytes);
            let frame = match layout.in_place() {
                Some((format, step)) => frame_of(format, step, |offset, step| {
                    if array.gpu.is_some() {
                        // SAFETY: the borrower has checked the GPU, and the array is kept until the work on it is done.
                        return unsafe { Plane::on_device((address + offset) as u64, step) };
                    }
                    // SAFETY: it is on the host, and `entries` lends the frame only while this keeps the array.
                    let bytes = unsafe { bytes_at(address + offset..addresses.end) };
                    if is_pinned { Plane::pinned(bytes, step) } else { Plane::new(bytes, step) }
                }),
                None => self.copy_of(borrower, py, &array, is_pinned, &layout, address),
            };
            self.pixels.push(Pixels::Array(frame?));
        }
        let is_read_later = is_pinned || array.gpu.is_some();
        self.arrays.push((array, is_read_later));
        Ok(())
    }

    /// The frame of this array that starts at `address`, copied on the host once no stream is writing it any more.
    fn copy_of(
        &mut self,
        borrower: &Borrower,
        py: Python<'_>,
        array: &Array,
        is_pinned: bool,
        layout: &FrameLayout,
        address: usize,
    ) -> PyResult<Frame<'static>> {
        let addresses = span(address, &layout.axes, array.element.bytes);
        let offset = address - addresses.start;
        let copy = if let Some(gpu) = array.gpu {
            let device = borrower.device_for(gpu)?;
            device.wait_for(py, borrower.producers.iter().copied().chain(self.stream).chain([device.stream]))?;
            let mut downloaded = vec![0; addresses.len()];
            // SAFETY: these are the frame's addresses, and the work that writes them is done.
            py.detach(|| unsafe { device.gpu.download(addresses.start as u64, &mut downloaded) }).map_err(exception)?;
            py.detach(|| layout.packed(&downloaded, offset))?
        } else {
            if let Some(device) = borrower.device.filter(|_| is_pinned) {
                device.wait_for(py, self.stream.into_iter())?;
            }
            // SAFETY: the array is on the host, and outlives this call.
            let bytes = unsafe { bytes_at(addresses) };
            py.detach(|| layout.packed(bytes, offset))?
        };
        // SAFETY: the copy's bytes stay in place, and `entries` lends the frame only while this keeps them.
        let bytes = unsafe { bytes_at(copy.as_ptr() as usize..copy.as_ptr() as usize + copy.len()) };
        self.copies.push(copy);
        frame_of(layout.format, layout.format.row_bytes() as usize, |offset, step| Plane::new(&bytes[offset..], step))
    }
}

/// The rows of a chroma plane follow the luma's. `plane` makes a plane from its offset and its step.
fn frame_of(
    format: FrameFormat,
    step: usize,
    plane: impl Fn(usize, usize) -> Plane<'static>,
) -> PyResult<Frame<'static>> {
    let encoding = format.encoding();
    if !encoding.has_two_planes() {
        return Frame::from_planes(format, &[plane(0, step)]).map_err(exception);
    }
    // A row of NV24's chroma takes two of the array's rows, and one of I420's takes half a row.
    let chroma_step = if encoding.is_planar() { step / 2 } else { encoding.lines(2).div_ceil(3) as usize * step };
    Frame::from_planes(format, &[plane(0, step), plane(format.height() as usize * step, chroma_step)])
        .map_err(exception)
}
