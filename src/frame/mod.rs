//! What a camera sent, checked once.

mod compressed;
mod compressed_depth;
mod encoding;
mod error;
mod format;
pub(crate) mod jpeg;
mod layout;
mod orientation;
mod percentiles;
mod picture;
mod plane;
mod yuv;

pub(crate) use compressed::{is_picture_file, is_video};
pub(crate) use compressed_depth::is_compressed_depth;
pub(crate) use encoding::{ChromaRows, Pixels, SampleType, YuvLayout};
pub use encoding::{ColorOrder, Encoding};
pub use error::FrameError;
pub use format::FrameFormat;
pub(crate) use orientation::Orientation;
pub use picture::{Picture, RawFrame};
pub use plane::Plane;
pub(crate) use plane::{Location, last_bytes};
pub(crate) use yuv::ColorTags;
pub use yuv::YuvMatrix;

/// What a frame's encoding rests on, and so whether a recipe's `input_encoding` replaces it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EncodingOrigin {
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
    pub(crate) encoding_origin: EncodingOrigin,
    pub(crate) orientation: Orientation,
}

/// A frame that owns its pixels, with no gaps between the rows and little-endian samples.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub(crate) format: FrameFormat,
    pub(crate) data: Vec<u8>,
    encoding_origin: EncodingOrigin,
    orientation: Orientation,
}

impl<'a> Frame<'a> {
    /// Checks a message's fields. `input_encoding` overrides its label; without it, the recipe's does.
    ///
    /// [`Entry::of_picture`](crate::Entry::of_picture) also takes the messages that need decoding.
    ///
    /// # Errors
    /// - For the label: [`FrameError::UnknownEncoding`], `AmbiguousEncoding`, `MayBeDepth` or `WrongOverride`.
    /// - For the size: [`FrameError::Size`] or `Shape`.
    /// - For the step and the data: [`FrameError::Step`], `Length`, `Slanted` or `Planes`.
    /// - [`FrameError::Compressed`] if the data is a JPEG or PNG.
    pub fn new(raw: RawFrame<'a, '_>, input_encoding: Option<Encoding>) -> Result<Self, FrameError> {
        if is_picture_file(raw.data) {
            return Err(FrameError::undecodable("it lies in a raw frame, so read it with `Entry::of_picture`"));
        }
        let format = FrameFormat::of(&raw, input_encoding)?;
        let first = Plane::new(raw.data, layout::step(format, raw.step, raw.data.len())? as usize);
        let chroma = layout::chroma_plane(format, first, raw.data.len())?;
        let encoding_origin = if input_encoding.is_some() {
            EncodingOrigin::Settled
        } else {
            EncodingOrigin::Label { big_endian: raw.big_endian }
        };
        Ok(Self {
            format,
            first,
            chroma,
            stated_step: Some(raw.step),
            encoding_origin,
            orientation: Orientation::UPRIGHT,
        })
    }

    /// A frame with no gaps between its rows.
    ///
    /// # Errors
    /// Those of [`new`](Self::new).
    pub fn packed(width: u32, height: u32, encoding: &str, data: &'a [u8]) -> Result<Self, FrameError> {
        let raw = RawFrame { width, height, step: 0, encoding, big_endian: false, data };
        Self::new(RawFrame { step: FrameFormat::of(&raw, None)?.row_bytes(), ..raw }, None)
    }

    /// A frame whose planes are given one by one: the only one, or the luma and then the chroma. The chroma of I420
    /// is one plane, in which the rows of V follow those of U.
    ///
    /// This is how to give a part of a larger image, a hardware decoder's surface, or page-locked memory.
    ///
    /// # Errors
    /// [`FrameError::Shape`] for the wrong number of planes, and [`FrameError::Step`] or `Length` for a short one.
    pub fn from_planes(format: FrameFormat, planes: &[Plane<'a>]) -> Result<Self, FrameError> {
        let refuse = |rule| Err(FrameError::Shape { format, rule });
        let (first_extent, chroma_extent) = format.extents();
        let (first, chroma) = match (planes, chroma_extent) {
            (&[only], None) => (only, None),
            (&[first, chroma], Some(extent)) if first.is_on_device() == chroma.is_on_device() => {
                (first, Some(format.trim(chroma, extent)?))
            }
            (_, None) => return refuse("it has one plane"),
            (_, Some(_)) => return refuse("it has two planes, both on the host or both on a GPU"),
        };
        let first = format.trim(first, first_extent)?;
        Ok(Self {
            format,
            first,
            chroma,
            stated_step: None,
            encoding_origin: EncodingOrigin::Planes,
            orientation: Orientation::UPRIGHT,
        })
    }

    /// A frame whose planes follow each other in a buffer of this length, such as a hardware decoder's.
    ///
    /// # Errors
    /// As [`from_planes`](Self::from_planes), and if the length fits no layout of the planes.
    pub fn from_one_buffer(format: FrameFormat, first: Plane<'a>, bytes: usize) -> Result<Self, FrameError> {
        match layout::chroma_plane(format, first, bytes)? {
            Some(chroma) => Self::from_planes(format, &[first, chroma]),
            None => Self::from_planes(format, &[first]),
        }
    }

    /// The same frame, in host memory that is page-locked.
    pub(crate) fn pinned(self) -> Self {
        let pin = |plane: Plane<'a>| Plane::pinned(plane.data, plane.step);
        Self { first: pin(self.first), chroma: self.chroma.map(pin), ..self }
    }

    /// This frame as a recipe with this `input_encoding` reads it.
    pub(crate) fn read_as(self, input_encoding: Option<Encoding>) -> Result<Self, FrameError> {
        let Some(wanted) = input_encoding else { return Ok(self) };
        match self.encoding_origin {
            EncodingOrigin::Label { big_endian } => {
                let FrameFormat { width, height, encoding, .. } = self.format;
                let (step, data) = (self.stated_step.unwrap_or_default(), self.first.data);
                Self::new(RawFrame { width, height, step, encoding: encoding.name(), big_endian, data }, Some(wanted))
            }
            EncodingOrigin::Planes => Ok(Self { format: self.format.read_as(wanted)?, ..self }),
            EncodingOrigin::OneChannelFile => {
                Ok(Self { format: compressed::one_channel_as(self.format, wanted)?, ..self })
            }
            EncodingOrigin::MadeGray { .. } | EncodingOrigin::Settled => Ok(self),
        }
    }

    /// Replaces each offset into a 16-bit or float frame on the host by the bytes of the sample that lies there.
    pub(crate) fn fetch_samples(&self, offsets: &mut [u64]) {
        // Nothing here depends on what has been read, so the processor waits for many of the cache's misses at once.
        let (data, is_short) = (self.first.data, self.format.encoding.sample_type == SampleType::U16);
        for offset in offsets {
            *offset = match data[*offset as usize..] {
                [a, b, ..] if is_short => u16::from_le_bytes([a, b]).into(),
                [a, b, c, d, ..] => u32::from_le_bytes([a, b, c, d]).into(),
                _ => 0,
            };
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
        Self { format, data, encoding_origin: EncodingOrigin::Settled, orientation: Orientation::UPRIGHT }
    }

    /// A black image, for a decoder to fill.
    fn blank(format: FrameFormat) -> Result<Self, FrameError> {
        Ok(Self::new(format, zeroed(format.packed_bytes())?))
    }

    /// A view of the image.
    pub fn frame(&self) -> Frame<'_> {
        let Self { format, encoding_origin, orientation, .. } = *self;
        let first = Plane::new(&self.data, format.row_bytes() as usize);
        Frame { format, first, chroma: None, stated_step: None, encoding_origin, orientation }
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

/// A few bytes of a file's header can ask for gigabytes.
fn zeroed(bytes: usize) -> Result<Vec<u8>, FrameError> {
    let no_memory = |()| FrameError::undecodable(format!("there is no memory for its {bytes} bytes"));
    bytemuck::try_zeroed_vec(bytes).map_err(no_memory)
}
