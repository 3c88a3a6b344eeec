//! What a camera sent, checked once.

mod color_order;
mod compressed;
mod encoding;
mod jpeg;
mod layout;
mod orientation;
mod picture;
mod plane;

pub use color_order::ColorOrder;
pub use encoding::Encoding;
pub(crate) use encoding::{ChromaRows, Depth, Pixels, YuvLayout};
#[cfg(feature = "cuda")]
pub(crate) use jpeg::UncheckedJpeg;
pub(crate) use jpeg::is_jpeg;
pub(crate) use orientation::Orientation;
pub use picture::Picture;
pub(crate) use plane::Location;
pub use plane::Plane;

use crate::base::limits::SOURCE_SIDE;
use crate::params::shortened;

/// The fields of a `sensor_msgs/Image`, unchecked.
#[derive(Clone, Copy, Debug)]
pub struct RawFrame<'data, 'label> {
    /// Pixels in a row.
    pub width: u32,
    /// Rows.
    pub height: u32,
    /// Bytes from one row to the next.
    pub step: u32,
    /// The name of an [`Encoding`].
    pub encoding: &'label str,
    /// The byte order of 16-bit and float samples.
    pub big_endian: bool,
    /// The rows.
    pub data: &'data [u8],
}

/// Everything about a frame that its [`Plan`](crate::Plan) depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameFormat {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) encoding: Encoding,
    pub(crate) big_endian: bool,
}

/// What a frame's encoding rests on, and so whether a recipe's `input_encoding` replaces it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Basis {
    /// A message's label. Its byte order is kept, since that may count for another encoding.
    Label { big_endian: bool },
    /// The format of the caller's own planes.
    Planes,
    /// A file with one channel, which may be grey or a mosaic.
    OneChannelFile,
    /// A file whose sender has turned a colour frame grey.
    MadeGray { original: Encoding },
    /// A colour file, or the caller's own `input_encoding`.
    Settled,
}

/// A checked, borrowed view of a frame. Nothing after it checks again.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub(crate) format: FrameFormat,
    pub(crate) first: Plane<'a>,
    pub(crate) chroma: Option<Plane<'a>>,
    /// The step as a message has it.
    pub(crate) stated_step: Option<u32>,
    pub(crate) basis: Basis,
    pub(crate) orientation: Orientation,
}

/// A frame that owns its pixels, with no gaps between the rows and little-endian samples.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub(crate) format: FrameFormat,
    pub(crate) data: Vec<u8>,
    basis: Basis,
    orientation: Orientation,
}

/// Why a frame cannot be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum FrameError {
    #[error("the encoding {label:?} is not known: {advice}")]
    UnknownEncoding { label: String, advice: String },
    #[error("the encoding {label} has no colour meaning: set `input_encoding` to what it holds ({meanings})")]
    AmbiguousEncoding { label: String, meanings: String },
    #[error(
        "`input_encoding` is {wanted}, of {} bytes a pixel, but the {label} frame has {found}: \
         choose an encoding of that size", wanted.pixel_bytes()
    )]
    WrongOverride { wanted: Encoding, label: String, found: u32 },
    #[error("the size {width}x{height} is outside the limits of 1 to {SOURCE_SIDE} pixels a side")]
    Size { width: u32, height: u32 },
    #[error("a {format} frame cannot be decoded: {rule}")]
    Shape { format: FrameFormat, rule: &'static str },
    #[error("the step is {step}, but a row of {format} takes {} bytes: fix the camera driver", format.row_bytes())]
    Step { format: FrameFormat, step: u32 },
    #[error("there are {found} bytes of data, but {format} with step {step} takes {needed}: fix the camera driver")]
    Length { format: FrameFormat, step: u32, found: usize, needed: u64 },
    #[error(
        "{format} has step {step}, but its {found} bytes show rows that are {likely} bytes apart, so the picture \
         would be slanted: fix the camera driver, or choose a width that is a multiple of 64"
    )]
    Slanted { format: FrameFormat, step: u32, found: usize, likely: usize },
    #[error(
        "{format} with step {step} takes {needed} bytes, but there are {found}, which leaves the start of the chroma \
         plane in doubt: have the camera driver send the planes without a gap"
    )]
    Planes { format: FrameFormat, step: u32, found: usize, needed: u64 },
    #[error("{0}")]
    UnknownRange(String),
    #[error("the address of the frame's {0} bytes is null")]
    Null(usize),
    #[error("the frame cannot be read on the GPU: {0}")]
    Address(String),
    #[error("the compressed image cannot be decoded: {0}")]
    Compressed(String),
}

impl FrameFormat {
    /// Checks that frames of this size can have this encoding. Samples are little-endian.
    pub fn new(width: u32, height: u32, encoding: Encoding) -> Result<Self, FrameError> {
        check_size(width, height)?;
        let format = Self { width, height, encoding, big_endian: false };
        let rule = match encoding.pixels {
            Pixels::Bayer { .. } if width < 3 || height < 3 => "a Bayer mosaic needs at least 3x3 pixels",
            Pixels::Yuv(layout) if layout.chroma_shift == 1 && width % 2 == 1 => "its width must be even",
            Pixels::Yuv(_) if encoding.lines(2) == 3 && height % 2 == 1 => "its height must be even",
            _ => return Ok(format),
        };
        Err(FrameError::Shape { format, rule })
    }

    /// What a message's fields say, with `input_encoding` in place of its label.
    pub(crate) fn of(raw: &RawFrame, input_encoding: Option<Encoding>) -> Result<Self, FrameError> {
        let encoding = input_encoding.map_or_else(|| raw.labelled_encoding(), |wanted| raw.check_override(wanted))?;
        let format = Self::new(raw.width, raw.height, encoding)?;
        Ok(if raw.big_endian { format.big_endian() } else { format })
    }

    /// The same with big-endian samples, if they have more than one byte.
    pub fn big_endian(self) -> Self {
        Self { big_endian: self.encoding.depth != Depth::U8, ..self }
    }

    /// Pixels in a row.
    pub fn width(&self) -> u32 {
        self.width
    }

    /// Rows.
    pub fn height(&self) -> u32 {
        self.height
    }

    /// How the bytes make colours.
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// The smallest step.
    pub fn row_bytes(&self) -> u32 {
        self.width * self.encoding.pixel_bytes()
    }

    /// The length of a frame's data at the smallest step.
    pub fn packed_bytes(&self) -> usize {
        self.row_bytes() as usize * self.encoding.lines(self.height) as usize
    }
}

impl FrameFormat {
    /// This format as a recipe with this `input_encoding` reads it.
    pub(crate) fn read_as(self, input_encoding: Option<Encoding>) -> Result<Self, FrameError> {
        let Some(wanted) = input_encoding else { return Ok(self) };
        // The data's length is unknown here, so the other encoding must take exactly as much.
        let layout = |encoding: Encoding| (encoding.pixel_bytes(), encoding.lines(2), encoding.is_planar());
        if layout(wanted) != layout(self.encoding) {
            let (label, found) = (self.encoding.to_string(), self.encoding.pixel_bytes());
            return Err(FrameError::WrongOverride { wanted, label, found });
        }
        let format = Self::new(self.width, self.height, wanted)?;
        Ok(Self { big_endian: self.big_endian, ..format })
    }
}

impl std::fmt::Display for FrameFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}x{} {}", self.width, self.height, self.encoding)
    }
}

fn check_size(width: u32, height: u32) -> Result<(), FrameError> {
    let fits = |side| (1..=SOURCE_SIDE).contains(&side);
    if fits(width) && fits(height) { Ok(()) } else { Err(FrameError::Size { width, height }) }
}

impl RawFrame<'_, '_> {
    fn labelled_encoding(&self) -> Result<Encoding, FrameError> {
        Encoding::named(self.encoding).ok_or_else(|| {
            let (label, meanings) = (shortened(self.encoding), Encoding::meanings_of(self.encoding));
            if !meanings.is_empty() {
                return FrameError::AmbiguousEncoding { label, meanings: Encoding::list(&meanings) };
            }
            let advice = match Encoding::known_elsewhere_as(&label) {
                Some(ours) => format!("set `input_encoding: {ours}`"),
                None => "have the camera send one that docs/node.md lists, or set `input_encoding` if only its name \
                         is wrong"
                    .into(),
            };
            FrameError::UnknownEncoding { label, advice }
        })
    }

    /// Narrower pixels would pass every other check, and read the left part of each row as a picture.
    fn check_override(&self, wanted: Encoding) -> Result<Encoding, FrameError> {
        let labelled = Encoding::named(self.encoding).or_else(|| Encoding::meanings_of(self.encoding).pop());
        match labelled.map(Encoding::pixel_bytes) {
            Some(found) if found > wanted.pixel_bytes() && self.step / found >= self.width => {
                Err(FrameError::WrongOverride { wanted, label: shortened(self.encoding), found })
            }
            _ => Ok(wanted),
        }
    }
}

impl<'a> Frame<'a> {
    /// Checks a message's fields. `input_encoding` overrides its label; without it, the recipe's does.
    ///
    /// [`Decoder::frame`](crate::Decoder::frame) also takes the messages that need decoding.
    pub fn new(raw: RawFrame<'a, '_>, input_encoding: Option<Encoding>) -> Result<Self, FrameError> {
        if compressed::is_at_start_of(raw.data) {
            return Err(compressed::refuse("it lies in a raw frame, so read it with `Decoder::frame`"));
        }
        let format = FrameFormat::of(&raw, input_encoding)?;
        let basis = if input_encoding.is_some() { Basis::Settled } else { Basis::Label { big_endian: raw.big_endian } };
        let (step, luma_rows) = layout::find(format, raw.step, raw.data)?;
        let first = Plane::new(raw.data, step);
        let chroma = format.chroma_after(first, luma_rows);
        Ok(Self { format, first, chroma, stated_step: Some(raw.step), basis, orientation: Orientation::UPRIGHT })
    }

    /// A frame whose planes are given one by one: the only one, or the luma and then the chroma. The chroma of I420
    /// is one plane, in which the rows of V follow those of U.
    ///
    /// This is how to give a part of a larger image, a hardware decoder's surface, or page-locked memory.
    pub fn from_planes(format: FrameFormat, planes: &[Plane<'a>]) -> Result<Self, FrameError> {
        let (luma, chroma_extent) = format.extents();
        let (first, chroma) = match (planes, chroma_extent) {
            (&[only], None) => (only, None),
            (&[first, chroma], Some(extent)) if first.is_on_device() == chroma.is_on_device() => {
                (first, Some(format.fitted(chroma, extent)?))
            }
            (_, None) => return Err(FrameError::Shape { format, rule: "it has one plane" }),
            _ => {
                return Err(FrameError::Shape { format, rule: "it has two planes, both on the host or both on a GPU" });
            }
        };
        let first = format.fitted(first, luma)?;
        Ok(Self { format, first, chroma, stated_step: None, basis: Basis::Planes, orientation: Orientation::UPRIGHT })
    }

    /// A frame with no gaps between its rows.
    pub fn packed(width: u32, height: u32, encoding: &str, data: &'a [u8]) -> Result<Self, FrameError> {
        let raw = RawFrame { width, height, step: 0, encoding, big_endian: false, data };
        let format = FrameFormat::new(width, height, raw.labelled_encoding()?)?;
        Self::new(RawFrame { step: format.row_bytes(), ..raw }, None)
    }

    /// A frame on a GPU whose planes follow each other in a buffer of this length.
    pub(crate) fn from_one_buffer(format: FrameFormat, first: Plane<'a>, bytes: usize) -> Result<Self, FrameError> {
        let (step, lines) = (first.step as u32, format.encoding.lines(format.height));
        if (bytes as u64) < u64::from(step) * lines && !layout::ends_with_its_last_pixel(format, step, bytes) {
            return Err(FrameError::Length { format, step, found: bytes, needed: u64::from(step) * lines });
        }
        layout::check_halves(format, step)?;
        let unplaced = FrameError::Planes { format, step, found: bytes, needed: u64::from(step) * lines };
        let luma_rows = layout::luma_rows(format, first.step, bytes).ok_or(unplaced)?;
        Self::from_planes(format, &Vec::from_iter([first].into_iter().chain(format.chroma_after(first, luma_rows))))
    }

    /// The same frame, in host memory that is page-locked.
    pub(crate) fn pinned(self) -> Self {
        let pin = |plane: Plane<'a>| Plane::pinned(plane.data, plane.step);
        Self { first: pin(self.first), chroma: self.chroma.map(pin), ..self }
    }

    /// This frame as a recipe with this `input_encoding` reads it.
    pub(crate) fn read_as(self, input_encoding: Option<Encoding>) -> Result<Self, FrameError> {
        let FrameFormat { width, height, encoding, .. } = self.format;
        match self.basis {
            Basis::Label { big_endian } if input_encoding.is_some() => {
                let (step, data) = (self.stated_step.unwrap_or_default(), self.first.data);
                Self::new(RawFrame { width, height, step, encoding: encoding.name(), big_endian, data }, input_encoding)
            }
            Basis::Planes => Ok(Self { format: self.format.read_as(input_encoding)?, ..self }),
            Basis::OneChannelFile => {
                Ok(Self { format: compressed::one_channel_as(self.format, input_encoding)?, ..self })
            }
            _ => Ok(self),
        }
    }

    /// Whether the two are views of the same pixels.
    pub(crate) fn is(&self, other: &Self) -> bool {
        let place = |plane: Plane| (plane.data.as_ptr(), plane.step, plane.location);
        let identity = |frame: &Self| (frame.format, place(frame.first), frame.chroma.map(place));
        identity(self) == identity(other)
    }

    /// The size and encoding.
    pub fn format(&self) -> FrameFormat {
        self.format
    }
}

/// Leaves out the megabytes of pixels.
impl std::fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Frame").field("format", &self.format).field("step", &self.first.step).finish_non_exhaustive()
    }
}

impl Image {
    pub(crate) fn new(format: FrameFormat, data: Vec<u8>) -> Self {
        Self { format, data, basis: Basis::Settled, orientation: Orientation::UPRIGHT }
    }

    /// A view of the image.
    pub fn frame(&self) -> Frame<'_> {
        let first = Plane::new(&self.data, self.format.row_bytes() as usize);
        Frame {
            format: self.format,
            first,
            chroma: None,
            stated_step: None,
            basis: self.basis,
            orientation: self.orientation,
        }
    }

    /// The size and encoding.
    pub fn format(&self) -> FrameFormat {
        self.format
    }

    /// The rows.
    pub fn data(&self) -> &[u8] {
        &self.data
    }
}
