//! How a picture file says that it should be shown. As in cv_bridge, its pixels are taken as they are stored.

use exif::{In, Reader, Tag};

/// The value of EXIF's tag.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Orientation(pub u32);

impl Orientation {
    pub const UPRIGHT: Self = Self(1);

    /// Damaged EXIF data says nothing.
    pub(super) fn from_exif(data: Option<&[u8]>) -> Self {
        if let Some(data) = data
            && let Ok(fields) = Reader::new().read_raw(data.into())
            && let Some(field) = fields.get_field(Tag::Orientation, In::PRIMARY)
            && let Some(value @ 1..=8) = field.value.get_uint(0)
        {
            return Self(value);
        }
        Self::UPRIGHT
    }
}
