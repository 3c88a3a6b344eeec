//! The headers of H.264, by section 7.3 of the standard. Fields that are skipped go by its names.

use std::collections::HashMap;

use super::bits::Bits;
use super::header::{self, Header, Kind, Order, Parser, Unit};
use super::{Result, VideoError};
use crate::frame::ColorTags;

const SLICE: u32 = 1;
const IDR_SLICE: u32 = 5;
const SEQUENCE_SET: u32 = 7;
const PICTURE_SET: u32 = 8;

pub(super) fn opens_stream(unit: &[u8]) -> bool {
    u32::from(unit[0]) & 0x9f == SEQUENCE_SET
}

#[derive(Default)]
pub(super) struct H264 {
    sequence_sets: HashMap<u32, SequenceSet>,
    /// The sequence set of each picture set.
    picture_sets: HashMap<u32, u32>,
}

struct SequenceSet {
    frame_number_bits: u32,
    order_bits: Option<u32>,
    tags: ColorTags,
    crop: [u32; 4],
    has_common_profile: bool,
}

impl Parser for H264 {
    fn read(&mut self, unit: &[u8]) -> Result<Unit> {
        let bits = &mut Bits::new(unit);
        let is_reference = bits.fixed(3)? != 0;
        match bits.fixed(5)? {
            SEQUENCE_SET => {
                let profile = bits.fixed(8)?;
                bits.skip(16)?; // The constraints and the level.
                let id = bits.unsigned_up_to(31)?;
                self.sequence_sets.remove(&id);
                self.sequence_sets.insert(id, SequenceSet::read(bits, profile)?);
                Ok(Unit::ParameterSet([SEQUENCE_SET, id]))
            }
            PICTURE_SET => {
                let id = bits.unsigned_up_to(255)?;
                self.picture_sets.insert(id, bits.unsigned_up_to(31)?);
                Ok(Unit::ParameterSet([PICTURE_SET, id]))
            }
            SLICE => self.read_slice(bits, Kind::Trailing, is_reference),
            IDR_SLICE => self.read_slice(bits, Kind::ClosedKey, is_reference),
            _ => Ok(Unit::Other),
        }
    }
}

impl H264 {
    fn read_slice(&self, bits: &mut Bits, kind: Kind, is_reference: bool) -> Result<Unit> {
        let first_macroblock = bits.unsigned()?;
        if first_macroblock > 0 {
            return Ok(Unit::LaterSlice(None));
        }
        bits.skip_codes(1)?; // slice_type
        let Some(set) = self.picture_sets.get(&bits.unsigned()?).and_then(|id| self.sequence_sets.get(id)) else {
            return Ok(Unit::Unreadable);
        };
        let number = bits.fixed(set.frame_number_bits)?;
        if kind == Kind::ClosedKey {
            bits.skip_codes(1)?; // idr_pic_id
        }
        let order = match set.order_bits {
            Some(count) => Some(Order { count: bits.fixed(count)?, bits: count, counts_per_picture: 2 }),
            None => None,
        };
        // Each picture's number is one more than the last reference picture's, so that one stands for all before it.
        let cycle = 1 << set.frame_number_bits;
        let previous = (number + cycle - 1) % cycle;
        Ok(Unit::FirstSlice(Header {
            kind,
            id: is_reference.then_some(number),
            needs: vec![previous],
            keeps: if is_reference { Vec::new() } else { vec![previous] },
            cycle,
            least_place: order.map_or(previous + 1, Order::least_place),
            order,
            tags: set.tags,
            crop: set.crop,
            has_common_profile: set.has_common_profile,
            checksum: None,
        }))
    }
}

impl SequenceSet {
    /// Reads from after the id.
    fn read(bits: &mut Bits, profile: u32) -> Result<Self> {
        match profile {
            66 | 77 => {}
            100 => read_sample_format(bits, "H.264 High")?,
            110 => read_sample_format(bits, "H.264 High 10")?,
            122 => read_sample_format(bits, "H.264 High 4:2:2")?,
            244 => read_sample_format(bits, "H.264 High 4:4:4")?,
            _ => {
                let name = if profile == 88 { "Extended".into() } else { format!("with profile_idc {profile}") };
                let problem = format!("it is H.264 {name}: have the sender use Baseline, Main or High");
                return Err(VideoError::Unsupported(problem));
            }
        }
        let frame_number_bits = 4 + bits.unsigned_up_to(12)?;
        let order_bits = match bits.unsigned_up_to(2)? {
            0 => Some(4 + bits.unsigned_up_to(12)?),
            1 => {
                bits.skip(1)?; // delta_pic_order_always_zero_flag
                bits.skip_codes(2)?;
                let offsets = bits.unsigned_up_to(255)?;
                bits.skip_codes(offsets)?;
                None
            }
            _ => None,
        };
        bits.skip_codes(1)?; // max_num_ref_frames
        bits.skip(1)?; // gaps_in_frame_num_value_allowed_flag
        let [width, height] = [bits.unsigned()?, bits.unsigned()?].map(|macroblocks| (u64::from(macroblocks) + 1) * 16);
        header::check_size(width, height)?;
        let is_progressive = bits.flag()?;
        if !is_progressive {
            return Err(VideoError::Unsupported("it is interlaced: have the sender encode whole frames".into()));
        }
        bits.skip(1)?; // direct_8x8_inference_flag
        let crop = header::crop(bits, [width as u32, height as u32])?;
        Ok(Self {
            frame_number_bits,
            order_bits,
            tags: header::color_tags(bits)?,
            crop,
            has_common_profile: profile <= 100,
        })
    }
}

/// The fields that only the High profiles have.
fn read_sample_format(bits: &mut Bits, profile: &str) -> Result<()> {
    let chroma = bits.unsigned_up_to(3)?;
    if chroma == 3 {
        bits.skip(1)?; // separate_colour_plane_flag
    }
    let depth = 8 + bits.unsigned_up_to(6)?.max(bits.unsigned_up_to(6)?);
    header::check_samples(profile, chroma, depth)?;
    bits.skip(1)?; // qpprime_y_zero_transform_bypass_flag
    if bits.flag()? {
        for length in [16, 16, 16, 16, 16, 16, 64, 64] {
            if bits.flag()? {
                skip_scaling_list(bits, length)?;
            }
        }
    }
    Ok(())
}

/// A scale of 0 ends a list early.
fn skip_scaling_list(bits: &mut Bits, length: u32) -> Result<()> {
    let mut scale = 8;
    for _ in 0..length {
        scale = (scale + bits.signed()?).rem_euclid(256);
        if scale == 0 {
            break;
        }
    }
    Ok(())
}
