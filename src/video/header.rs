//! What the headers say of a picture, in terms that fit both codecs.

use super::bits::Bits;
use super::{Result, VideoError};
use crate::base::limits::VIDEO_SIDE;
use crate::frame::{ColorTags, YuvMatrix};

/// One codec's syntax. It remembers the parameter sets, which the slices refer to.
pub(super) trait Parser: Send {
    fn read(&mut self, unit: &[u8]) -> Result<Unit>;
}

pub(super) enum Unit {
    /// With its type and its id. A later one of the same replaces it.
    ParameterSet([u32; 2]),
    FirstSlice(Header),
    /// A first slice whose parameter sets have not come.
    Unreadable,
    /// With where it starts, unless FFmpeg itself notices when one is missing.
    LaterSlice(Option<u32>),
    Checksum(Checksum),
    /// It has no bearing on the pixels.
    Other,
}

/// The MD5 of each plane, before the crop.
pub(super) type Checksum = [[u8; 16]; 3];

pub(super) struct Header {
    pub kind: Kind,
    /// The number by which later pictures name this one, if they can.
    pub id: Option<u32>,
    /// The pictures that it is predicted from, and those that it leaves for later ones.
    pub needs: Vec<u32>,
    pub keeps: Vec<u32>,
    /// After so many pictures, the ids come round again.
    pub cycle: u32,
    /// It is shown at least so many pictures after its closed key frame.
    pub least_place: u32,
    /// There is none where pictures are shown in the order of their packets.
    pub order: Option<Order>,
    pub tags: ColorTags,
    /// The left, top, right and bottom of what is shown of the coded picture.
    pub crop: [u32; 4],
    /// Whether it is in one of the profiles that every hardware decoder has.
    pub has_common_profile: bool,
    pub checksum: Option<Checksum>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A key frame that nothing after it looks behind, such as an IDR picture.
    ClosedKey,
    /// A key frame that may have leading pictures: H.265's CRA.
    OpenKey,
    /// It is shown before its key frame, and may need what came before that. Only its like need it.
    Leading,
    Trailing,
}

/// The low bits of a picture's order count, which is its place in the order of showing.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub count: u32,
    pub bits: u32,
    pub counts_per_picture: u32,
}

impl Order {
    /// How many pictures after `other` this one is shown. Of the answers that the low bits allow, it is the nearest.
    pub fn pictures_after(self, other: Self) -> i32 {
        let unused = 32 - self.bits;
        let counts = (self.count.wrapping_sub(other.count) << unused).cast_signed() >> unused;
        counts.signum() * counts.unsigned_abs().div_ceil(self.counts_per_picture).cast_signed()
    }

    /// For a picture that is no closed key frame, and so cannot have the place 0.
    pub fn least_place(self) -> u32 {
        let count = if self.count == 0 { 1 << self.bits } else { self.count };
        count.div_ceil(self.counts_per_picture)
    }

    /// Whether the count has started again since the picture that was shown before, without a picture for its start.
    pub fn skips_zero_after(self, shown_before: Self) -> bool {
        (self.counts_per_picture..shown_before.count).contains(&self.count)
    }
}

/// `profile` is the codec's name with the profile's. `chroma` is the standards' chroma_format_idc.
pub(super) fn check_samples(profile: &str, chroma: u32, bits: u32) -> Result<()> {
    let sampling = ["4:0:0", "4:2:0", "4:2:2", "4:4:4"][chroma as usize];
    if (sampling, bits) == ("4:2:0", 8) {
        return Ok(());
    }
    Err(VideoError::Unsupported(format!(
        "it is {profile}, in {bits}-bit {sampling}: have the sender encode 8-bit 4:2:0, which FFmpeg calls yuv420p"
    )))
}

pub(super) fn check_size(width: u64, height: u64) -> Result<()> {
    if width.max(height) <= VIDEO_SIDE.into() {
        return Ok(());
    }
    Err(VideoError::Unsupported(format!("its size of {width}x{height} is past the limit of {VIDEO_SIDE} a side")))
}

/// Reads the flag of a crop and its margins, which count pairs of pixels. Returns its edges in a picture of this size.
pub(super) fn crop(bits: &mut Bits, [width, height]: [u32; 2]) -> Result<[u32; 4]> {
    let mut margins = [0; 4];
    if bits.flag()? {
        for margin in &mut margins {
            *margin = bits.unsigned()?.saturating_mul(2);
        }
    }
    let [left, right, top, bottom] = margins;
    Ok([left, top, width.saturating_sub(right), height.saturating_sub(bottom)])
}

/// Reads from vui_parameters_present_flag on, as far as both codecs agree.
pub(super) fn color_tags(bits: &mut Bits) -> Result<ColorTags> {
    const EXTENDED_ASPECT_RATIO: u32 = 255;
    const UNSPECIFIED: u32 = 2;
    if !bits.flag()? {
        return Ok(ColorTags::None);
    }
    if bits.flag()? && bits.fixed(8)? == EXTENDED_ASPECT_RATIO {
        bits.skip(32)?;
    }
    if bits.flag()? {
        bits.skip(1)?; // overscan_appropriate_flag
    }
    if !bits.flag()? {
        return Ok(ColorTags::None);
    }
    bits.skip(3)?; // video_format
    let is_full_range = bits.flag()?;
    // The matrix follows the primaries and the transfer function.
    let matrix = if bits.flag()? { bits.fixed(24)? & 0xff } else { UNSPECIFIED };
    Ok(match (matrix, is_full_range) {
        // Encoders write this when they have been told nothing.
        (UNSPECIFIED, false) => ColorTags::None,
        (1, false) => ColorTags::Known(YuvMatrix::Bt709),
        (1, true) => ColorTags::Known(YuvMatrix::Bt709Full),
        (5 | 6, false) => ColorTags::Known(YuvMatrix::Bt601),
        (5 | 6 | UNSPECIFIED, true) => ColorTags::Known(YuvMatrix::Bt601Full),
        (other, _) => ColorTags::OtherMatrix(other as u8),
    })
}
