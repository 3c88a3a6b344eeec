//! A frame's size and encoding.

use std::mem::discriminant;

use super::{ChromaRows, ColorOrder, ColorTags, Encoding, FrameError, Pixels, Plane, RawFrame, SampleType};
use crate::base::limits::SOURCE_SIDE;
use crate::params::shortened;

/// A table of a frame's lines is made for the GPU, so their number is limited.
const MOST_PLANE_ROWS: u32 = 4 * SOURCE_SIDE;

/// Everything about a frame that its [`Plan`](crate::Plan) depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameFormat {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) encoding: Encoding,
    pub(crate) big_endian: bool,
    /// The rows from one channel's plane to the next, or 0 if a pixel's samples lie side by side.
    pub(crate) plane_rows: u32,
    pub(crate) color_tags: ColorTags,
}

/// A plane's rows, and the bytes of each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Extent {
    pub rows: usize,
    pub row_bytes: usize,
}

impl Extent {
    /// From the first row's start to the last one's end.
    pub fn bytes(self, step: usize) -> usize {
        (self.rows - 1) * step + self.row_bytes
    }
}

impl FrameFormat {
    /// Checks that frames of this size can have this encoding. Samples are little-endian.
    ///
    /// # Errors
    /// [`FrameError::Size`] past the limits, and [`FrameError::Shape`] for a size that the encoding cannot have.
    pub fn new(width: u32, height: u32, encoding: Encoding) -> Result<Self, FrameError> {
        check_size(width, height)?;
        let format = Self { width, height, encoding, big_endian: false, plane_rows: 0, color_tags: ColorTags::None };
        let halves_rows = matches!(encoding.chroma_plane(), Some(ChromaRows::HalfHeight | ChromaRows::Planar { .. }));
        let rule = match encoding.pixels {
            Pixels::Bayer { .. } if width < 3 || height < 3 => "a Bayer mosaic needs at least 3x3 pixels",
            Pixels::Yuv(layout) if layout.chroma_shift == 1 && width % 2 == 1 => "its width must be even",
            _ if halves_rows && height % 2 == 1 => "its height must be even",
            _ => return Ok(format),
        };
        Err(FrameError::Shape { format, rule })
    }

    /// What a message's fields say, with `input_encoding` in place of its label.
    pub(crate) fn of(raw: &RawFrame, input_encoding: Option<Encoding>) -> Result<Self, FrameError> {
        let encoding = match input_encoding {
            Some(wanted) => check_override(raw, wanted)?,
            None => Encoding::named(raw.encoding).ok_or_else(|| unusable_label(raw.encoding))?,
        };
        let format = Self::new(raw.width, raw.height, encoding)?;
        Ok(if raw.big_endian { format.big_endian() } else { format })
    }

    /// That of a decoded file with so many samples in a pixel.
    pub(super) fn of_file(
        width: u32,
        height: u32,
        samples: usize,
        sample_type: SampleType,
    ) -> Result<Self, FrameError> {
        let order = if samples == 1 { ColorOrder::Gray } else { ColorOrder::Rgb };
        let encoding = Encoding::find(Pixels::Packed { order, samples: samples as u32 }, sample_type);
        Self::new(width, height, encoding.ok_or_else(|| FrameError::undecodable("its pixel format is not known"))?)
    }

    /// This format with another encoding. The data's length is unknown here, so that must take exactly as much.
    pub(super) fn read_as(self, wanted: Encoding) -> Result<Self, FrameError> {
        let found = self.encoding.pixel_bytes();
        let kind_of_planes = |encoding: Encoding| encoding.chroma_plane().as_ref().map(discriminant);
        let has_like_planes = kind_of_planes(wanted) == kind_of_planes(self.encoding);
        if wanted.pixel_bytes() != found || !has_like_planes {
            return Err(FrameError::WrongOverride { wanted, label: self.encoding.to_string(), found });
        }
        let format = Self { big_endian: self.big_endian, ..Self::new(self.width, self.height, wanted)? };
        if self.plane_rows > 0 { format.channels_first(self.plane_rows) } else { Ok(format) }
    }

    /// The same with a plane for each channel, as PyTorch has its pictures. Each starts `plane_rows` steps after the one
    /// before, which is the height unless the frame is part of a larger one. All of them are given as one [`Plane`].
    ///
    /// # Errors
    /// [`FrameError::Shape`] unless the encoding is one of RGB or BGR, and `plane_rows` is from the height to 65536.
    pub fn channels_first(self, plane_rows: u32) -> Result<Self, FrameError> {
        let rule = if !matches!(self.encoding.pixels, Pixels::Packed { samples: 3.., .. }) {
            "only RGB and BGR can have their channels first"
        } else if !(self.height..=MOST_PLANE_ROWS).contains(&plane_rows) {
            "its channels' planes must not overlap, nor be more than 65536 rows apart"
        } else {
            return Ok(Self { plane_rows, ..self });
        };
        Err(FrameError::Shape { format: self, rule })
    }

    /// The same with big-endian samples, if they have more than one byte.
    pub fn big_endian(self) -> Self {
        Self { big_endian: self.encoding.sample_type != SampleType::U8, ..self }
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

    /// From one pixel to the next within a row.
    pub(crate) fn pixel_bytes(&self) -> u32 {
        if self.plane_rows > 0 { self.encoding.sample_bytes() } else { self.encoding.pixel_bytes() }
    }

    /// The smallest step.
    pub fn row_bytes(&self) -> u32 {
        self.width * self.pixel_bytes()
    }

    /// The length of a frame's data at the smallest step.
    pub fn packed_bytes(&self) -> usize {
        self.row_bytes() as usize * (self.encoding.lines(self.height) as usize + 2 * self.plane_rows as usize)
    }

    /// Of the first plane, and of the chroma plane if there is one.
    pub(crate) fn extents(&self) -> (Extent, Option<Extent>) {
        let (rows, row_bytes) = (self.height as usize, self.row_bytes() as usize);
        let chroma = match self.encoding.chroma_plane() {
            Some(ChromaRows::HalfHeight) => Some(Extent { rows: rows / 2, row_bytes }),
            Some(ChromaRows::DoubleWidth) => Some(Extent { rows, row_bytes: row_bytes * 2 }),
            Some(ChromaRows::Planar { .. }) => Some(Extent { rows, row_bytes: row_bytes / 2 }),
            _ => None,
        };
        (Extent { rows: rows + 2 * self.plane_rows as usize, row_bytes }, chroma)
    }

    /// Checks that the plane has this extent, and leaves out the data after its last row.
    pub(super) fn trim(self, plane: Plane<'_>, extent: Extent) -> Result<Plane<'_>, FrameError> {
        let step = u32::try_from(plane.step).map_err(|_| FrameError::Step { format: self, step: u32::MAX })?;
        if plane.step < extent.row_bytes {
            return Err(FrameError::Step { format: self, step });
        }
        let (found, needed) = (plane.data.len(), extent.bytes(plane.step));
        if found < needed && !plane.is_on_device() {
            return Err(FrameError::Length { format: self, step, found, needed: needed as u64 });
        }
        Ok(Plane { data: &plane.data[..needed.min(found)], ..plane })
    }
}

impl std::fmt::Display for FrameFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}x{} {}", self.width, self.height, self.encoding)
    }
}

pub(super) fn check_size(width: u32, height: u32) -> Result<(), FrameError> {
    let fits = |side| (1..=SOURCE_SIDE).contains(&side);
    if fits(width) && fits(height) { Ok(()) } else { Err(FrameError::Size { width, height }) }
}

fn unusable_label(label: &str) -> FrameError {
    let (depths, others): (Vec<_>, Vec<_>) = Encoding::meanings_of(label).into_iter().partition(|it| it.is_depth());
    let label = shortened(label);
    if let [depth] = depths[..] {
        return FrameError::MayBeDepth { label, depth, others: Encoding::list(&others) };
    }
    if !others.is_empty() {
        return FrameError::AmbiguousEncoding { label, meanings: Encoding::list(&others) };
    }
    let advice = match Encoding::known_elsewhere_as(&label) {
        Some(ours) => format!("set `input_encoding: {ours}`"),
        None => {
            "have the camera send one that docs/node.md lists, or set `input_encoding` if only its name is wrong".into()
        }
    };
    FrameError::UnknownEncoding { label, advice }
}

/// Narrower pixels would pass every other check, and read the left part of each row as a picture.
fn check_override(raw: &RawFrame, wanted: Encoding) -> Result<Encoding, FrameError> {
    let labelled = Encoding::named(raw.encoding).or_else(|| Encoding::meanings_of(raw.encoding).pop());
    if let Some(found) = labelled.map(Encoding::pixel_bytes)
        && (found > wanted.pixel_bytes() || (wanted.is_depth() && found < wanted.pixel_bytes()))
        && raw.step / found >= raw.width
    {
        return Err(FrameError::WrongOverride { wanted, label: shortened(raw.encoding), found });
    }
    Ok(wanted)
}
