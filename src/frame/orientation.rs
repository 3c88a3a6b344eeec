//! How a picture file says that it should be shown. As in cv_bridge, its pixels are taken as they are stored.

use exif::{In, Reader, Tag};

/// The value of EXIF's tag.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Orientation(pub u32);

impl Orientation {
    pub const UPRIGHT: Self = Self(1);

    /// Damaged EXIF data says nothing.
    pub(super) fn from_exif(data: Option<&[u8]>) -> Self {
        let read = |data: &[u8]| {
            let fields = Reader::new().read_raw(data.into()).ok()?;
            fields.get_field(Tag::Orientation, In::PRIMARY)?.value.get_uint(0)
        };
        data.and_then(read).filter(|value| (1..=8).contains(value)).map_or(Self::UPRIGHT, Self)
    }
}
