//! The headers of H.265, by section 7.3 of the standard. Fields that are skipped go by its names.

use std::collections::HashMap;

use super::bits::Bits;
use super::header::{self, Checksum, Header, Kind, Order, Parser, Unit};
use super::{Result, VideoError};
use crate::frame::ColorTags;

const VIDEO_SET: u32 = 32;
const SEQUENCE_SET: u32 = 33;
const PICTURE_SET: u32 = 34;
const SUFFIX_SEI: u32 = 40;
const PICTURE_HASH: u32 = 132;
const MOST_REFERENCES: u32 = 16;

pub(super) fn opens_stream(unit: &[u8]) -> bool {
    [VIDEO_SET, SEQUENCE_SET].iter().any(|&kind| unit.starts_with(&[2 * kind as u8, 1]))
}

#[derive(Default)]
pub(super) struct H265 {
    sequence_sets: HashMap<u32, SequenceSet>,
    picture_sets: HashMap<u32, PictureSet>,
}

struct SequenceSet {
    /// Of the number of the block at which a slice starts.
    address_bits: u32,
    order_bits: u32,
    short_term_sets: Vec<Vec<Reference>>,
    /// There is no list where no picture has long-term references.
    long_term: Option<Vec<Reference>>,
    tags: ColorTags,
    crop: [u32; 4],
    has_common_profile: bool,
}

struct PictureSet {
    sequence_set: u32,
    has_dependent_slices: bool,
    has_output_flag: bool,
    extra_bits: u32,
}

#[derive(Clone, Copy)]
struct Reference {
    /// Its order count. That of a short-term reference is relative to the picture's.
    count: i32,
    /// Otherwise it is only kept for a later picture.
    is_used: bool,
}

impl Parser for H265 {
    fn read(&mut self, unit: &[u8]) -> Result<Unit> {
        let bits = &mut Bits::new(unit);
        let (unit_type, layer) = (bits.fixed(7)?, bits.fixed(6)?);
        bits.skip(3)?; // nuh_temporal_id_plus1
        match unit_type {
            _ if layer > 0 => Ok(Unit::Other),
            VIDEO_SET => Ok(Unit::ParameterSet([VIDEO_SET, bits.fixed(4)?])),
            SEQUENCE_SET => {
                bits.skip(4)?; // sps_video_parameter_set_id
                let sub_layers = bits.fixed(3)?;
                bits.skip(1)?; // sps_temporal_id_nesting_flag
                let profile = read_profile(bits, sub_layers)?;
                let id = bits.unsigned_up_to(15)?;
                self.sequence_sets.remove(&id);
                self.sequence_sets.insert(id, SequenceSet::read(bits, profile, sub_layers)?);
                Ok(Unit::ParameterSet([SEQUENCE_SET, id]))
            }
            PICTURE_SET => {
                let (id, sequence_set) = (bits.unsigned_up_to(63)?, bits.unsigned_up_to(15)?);
                let set = PictureSet {
                    sequence_set,
                    has_dependent_slices: bits.flag()?,
                    has_output_flag: bits.flag()?,
                    extra_bits: bits.fixed(3)?,
                };
                self.picture_sets.insert(id, set);
                Ok(Unit::ParameterSet([PICTURE_SET, id]))
            }
            SUFFIX_SEI if bits.fixed(8)? == PICTURE_HASH => read_picture_hash(bits),
            0..=7 => self.read_slice(bits, Kind::Trailing, true),
            8 | 9 => self.read_slice(bits, Kind::Leading, true), // RASL
            16..=18 => self.read_slice(bits, Kind::ClosedKey, true), // BLA
            19 | 20 => self.read_slice(bits, Kind::ClosedKey, false), // IDR
            21 => self.read_slice(bits, Kind::OpenKey, true),    // CRA
            _ => Ok(Unit::Other),
        }
    }
}

impl H265 {
    /// Only an IDR picture has neither an order count nor references.
    fn read_slice(&self, bits: &mut Bits, kind: Kind, has_order: bool) -> Result<Unit> {
        let is_first = bits.flag()?;
        if matches!(kind, Kind::ClosedKey | Kind::OpenKey) {
            bits.skip(1)?; // no_output_of_prior_pics_flag
        }
        let picture_set = self.picture_sets.get(&bits.unsigned()?);
        let set = picture_set.and_then(|it| self.sequence_sets.get(&it.sequence_set));
        let (Some(picture_set), Some(set)) = (picture_set, set) else {
            return Ok(if is_first { Unit::Unreadable } else { Unit::LaterSlice(None) });
        };
        if !is_first {
            bits.skip(picture_set.has_dependent_slices.into())?;
            return Ok(Unit::LaterSlice(Some(bits.fixed(set.address_bits)?)));
        }
        bits.skip(picture_set.extra_bits)?;
        bits.skip_codes(1)?; // slice_type
        bits.skip(picture_set.has_output_flag.into())?;

        let count = if has_order { bits.fixed(set.order_bits)? } else { 0 };
        let references = if has_order { set.read_references(bits, count)? } else { Vec::new() };
        let order = Order { count, bits: set.order_bits, counts_per_picture: 1 };
        let cycle = 1 << set.order_bits;
        let id = |reference: &Reference| reference.count.cast_unsigned() % cycle;
        // A key frame uses none, but FFmpeg must start afresh unless all that it keeps are there.
        let needed = references.iter().filter(|reference| reference.is_used || kind == Kind::OpenKey);
        Ok(Unit::FirstSlice(Header {
            kind,
            id: Some(count),
            needs: needed.map(id).collect(),
            keeps: references.iter().map(id).collect(),
            cycle,
            least_place: order.least_place(),
            order: Some(order),
            tags: set.tags,
            crop: set.crop,
            has_common_profile: set.has_common_profile,
            checksum: None,
        }))
    }
}

impl SequenceSet {
    /// Reads from after the id.
    fn read(bits: &mut Bits, profile: u32, sub_layers: u32) -> Result<Self> {
        let chroma = bits.unsigned_up_to(3)?;
        if chroma == 3 {
            bits.skip(1)?; // separate_colour_plane_flag
        }
        let [width, height] = [bits.unsigned()?, bits.unsigned()?];
        header::check_size(width.into(), height.into())?;
        let crop = header::crop(bits, [width, height])?;
        let depth = 8 + bits.unsigned_up_to(8)?.max(bits.unsigned_up_to(8)?);
        header::check_samples(&name_of(profile), chroma, depth)?;
        let order_bits = 4 + bits.unsigned_up_to(12)?;
        let buffer_sizes = if bits.flag()? { sub_layers + 1 } else { 1 };
        bits.skip_codes(3 * buffer_sizes)?;
        let block = 8 << (bits.unsigned_up_to(3)? + bits.unsigned_up_to(3)?);
        let address_bits = (width.div_ceil(block) * height.div_ceil(block)).next_power_of_two().ilog2();
        skip_coding_tools(bits)?;

        let mut short_term_sets = Vec::new();
        for _ in 0..bits.unsigned_up_to(64)? {
            short_term_sets.push(read_short_term_set(bits, &short_term_sets, false)?);
        }
        let mut long_term = None;
        if bits.flag()? {
            let count = bits.unsigned_up_to(32)?;
            long_term = Some((0..count).map(|_| read_long_term(bits, order_bits)).collect::<Result<_>>()?);
        }
        bits.skip(2)?; // sps_temporal_mvp_enabled_flag, strong_intra_smoothing_enabled_flag
        Ok(Self {
            address_bits,
            order_bits,
            short_term_sets,
            long_term,
            tags: header::color_tags(bits)?,
            crop,
            has_common_profile: (1..=3).contains(&profile),
        })
    }

    /// Those of the picture with this order count, each with its own.
    fn read_references(&self, bits: &mut Bits, count: u32) -> Result<Vec<Reference>> {
        let mut references = match bits.flag()? {
            true => bits.choose(&self.short_term_sets)?.clone(),
            false => read_short_term_set(bits, &self.short_term_sets, true)?,
        };
        references.iter_mut().for_each(|reference| reference.count += count.cast_signed());
        let Some(listed) = &self.long_term else { return Ok(references) };
        let from_list = if listed.is_empty() { 0 } else { bits.unsigned_up_to(MOST_REFERENCES)? };
        for index in 0..from_list + bits.unsigned_up_to(MOST_REFERENCES)? {
            references.push(match index < from_list {
                true => *bits.choose(listed)?,
                false => read_long_term(bits, self.order_bits)?,
            });
            if bits.flag()? {
                bits.skip_codes(1)?; // delta_poc_msb_cycle_lt
            }
        }
        Ok(references)
    }
}

/// Reads from after the message's type. Encoders can also write weaker sums than MD5, which are left unchecked.
fn read_picture_hash(bits: &mut Bits) -> Result<Unit> {
    const MD5: u32 = 0;
    bits.skip(8)?; // payload_size
    if bits.fixed(8)? != MD5 {
        return Ok(Unit::Other);
    }
    let mut checksum = Checksum::default();
    for byte in checksum.as_flattened_mut() {
        *byte = bits.fixed(8)? as u8;
    }
    Ok(Unit::Checksum(checksum))
}

/// Reads profile_tier_level, and gives general_profile_idc.
fn read_profile(bits: &mut Bits, sub_layers: u32) -> Result<u32> {
    bits.skip(3)?; // general_profile_space, general_tier_flag
    let profile = bits.fixed(5)?;
    bits.skip(88)?; // The constraints and the level.
    if sub_layers > 0 {
        let present = bits.fixed(16)?;
        for layer in 0..sub_layers {
            let has_profile = (present >> (15 - 2 * layer)) & 1;
            let has_level = (present >> (14 - 2 * layer)) & 1;
            bits.skip(88 * has_profile + 8 * has_level)?;
        }
    }
    Ok(profile)
}

fn name_of(profile: u32) -> String {
    match profile {
        1 => "H.265 Main".into(),
        2 => "H.265 Main 10".into(),
        4 => "H.265 with range extensions".into(),
        _ => format!("H.265 with profile_idc {profile}"),
    }
}

/// Skips a sequence set's fields between the size of its blocks and its references.
fn skip_coding_tools(bits: &mut Bits) -> Result<()> {
    bits.skip_codes(4)?; // The sizes and depths of the transforms.
    let uses_scaling_lists = bits.flag()?;
    if uses_scaling_lists && bits.flag()? {
        // The two largest sizes have a DC value beside their 64.
        for (lists, values) in [(6, 16), (6, 64), (6, 65), (2, 65)] {
            for _ in 0..lists {
                let codes = if bits.flag()? { values } else { 1 };
                bits.skip_codes(codes)?;
            }
        }
    }
    bits.skip(2)?; // amp_enabled_flag, sample_adaptive_offset_enabled_flag
    let has_pcm = bits.flag()?;
    if has_pcm {
        bits.skip(8)?;
        bits.skip_codes(2)?;
        bits.skip(1)?;
    }
    Ok(())
}

fn read_long_term(bits: &mut Bits, order_bits: u32) -> Result<Reference> {
    Ok(Reference { count: bits.fixed(order_bits)?.cast_signed(), is_used: bits.flag()? })
}

/// Reads st_ref_pic_set. The earlier pictures come first, and the nearest first of each kind.
fn read_short_term_set(bits: &mut Bits, earlier: &[Vec<Reference>], is_in_slice: bool) -> Result<Vec<Reference>> {
    let read_distance = |bits: &mut Bits| Ok(1 + bits.unsigned_up_to(i16::MAX as u32)?.cast_signed());
    let mut set = Vec::new();
    let is_predicted = !earlier.is_empty() && bits.flag()?;
    if is_predicted {
        let back = if is_in_slice { bits.unsigned_up_to(earlier.len() as u32 - 1)? } else { 0 };
        let sign = if bits.flag()? { -1 } else { 1 };
        let shift = sign * read_distance(bits)?;
        let model = earlier[earlier.len() - 1 - back as usize].iter().map(|reference| reference.count);
        for count in model.chain([0]).map(|count| count + shift) {
            let is_used = bits.flag()?;
            let is_kept = is_used || bits.flag()?;
            if is_kept && count != 0 {
                set.push(Reference { count, is_used });
            }
        }
        set.sort_by_key(|reference| (reference.count > 0, reference.count.abs()));
    } else {
        let lengths = [bits.unsigned_up_to(MOST_REFERENCES)?, bits.unsigned_up_to(MOST_REFERENCES)?];
        for (length, sign) in lengths.into_iter().zip([-1, 1]) {
            let mut count = 0;
            for _ in 0..length {
                count += sign * read_distance(bits)?;
                set.push(Reference { count, is_used: bits.flag()? });
            }
        }
    }
    if set.len() > MOST_REFERENCES as usize {
        return Err(VideoError::Damaged("a picture has more references than H.265 allows"));
    }
    Ok(set)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes_of(bits: &str) -> Vec<u8> {
        let bits = format!("{:1<64}", bits.replace(' ', ""));
        u64::from_str_radix(&bits, 2).unwrap().to_be_bytes().into()
    }

    fn listed(references: &[Reference]) -> Vec<(i32, bool)> {
        references.iter().map(|reference| (reference.count, reference.is_used)).collect()
    }

    /// Hardware encoders write these forms, and x265 does not.
    #[test]
    fn references_can_be_predicted_from_a_listed_set_or_be_long_term() {
        let model = read_short_term_set(&mut Bits::new(&bytes_of("011 010  1 1  010 0  010 1")), &[], false).unwrap();
        assert_eq!(listed(&model), [(-1, true), (-3, false), (2, true)]);

        let long_term = Some(vec![Reference { count: 7, is_used: true }]);
        let set = SequenceSet {
            address_bits: 0,
            order_bits: 4,
            short_term_sets: vec![model],
            long_term,
            tags: ColorTags::None,
            crop: [0; 4],
            has_common_profile: true,
        };
        let shifted_by_minus_one = "0 1 1 1 1  01 00 1 1";
        let one_listed_and_one_not = "010 010  0  0011 0 1 1";
        let slice = bytes_of(&format!("{shifted_by_minus_one} {one_listed_and_one_not}"));
        let references = set.read_references(&mut Bits::new(&slice), 10).unwrap();
        assert_eq!(listed(&references), [(9, true), (8, false), (11, true), (7, true), (3, false)]);
    }
}
