//! Reads each packet's headers, and takes from it what the decoder needs.

use std::fmt;

use super::bits;
use super::coded::ParameterSets;
use super::header::{Header, Kind, Parser, Unit};
use super::{Result, VideoError};
use super::{h264, h265};

const FORBIDDEN_BIT: u8 = 0x80;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standard {
    H264,
    H265,
}

impl Standard {
    /// Only parameter sets tell the two apart. Labels do not, since depthai-ros calls both libx264.
    pub fn opened_by(data: &[u8]) -> Option<Self> {
        bits::nal_units(data).find_map(|unit| match unit {
            _ if h264::opens_stream(unit) => Some(Self::H264),
            _ if h265::opens_stream(unit) => Some(Self::H265),
            _ => None,
        })
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::H264 { "H.264" } else { "H.265" })
    }
}

pub(super) enum Content<'a> {
    /// With the units that its pixels are made from. Cameras put faulty notes in the others, which FFmpeg would refuse.
    Picture(Header, Vec<&'a [u8]>),
    /// A picture whose parameter sets have not come.
    Unreadable,
    NoPicture,
}

pub(super) struct Stream {
    pub standard: Standard,
    parser: Box<dyn Parser>,
    pub parameter_sets: ParameterSets,
    slices: SliceLayout,
    /// How many of the latest pictures have had a checksum.
    checksums_in_a_row: u32,
}

impl Stream {
    pub fn new(standard: Standard) -> Self {
        let parser: Box<dyn Parser> = match standard {
            Standard::H264 => Box::new(h264::H264::default()),
            Standard::H265 => Box::new(h265::H265::default()),
        };
        Self {
            standard,
            parser,
            parameter_sets: ParameterSets::default(),
            slices: SliceLayout::default(),
            checksums_in_a_row: 0,
        }
    }

    pub fn read<'a>(&mut self, data: &'a [u8]) -> Result<Content<'a>> {
        let mut content = Content::NoPicture;
        let mut addresses = Vec::new();
        for unit in bits::nal_units(data) {
            if unit[0] & FORBIDDEN_BIT != 0 {
                return Err(VideoError::Damaged("one of its units starts with the forbidden bit"));
            }
            match (self.parser.read(unit)?, &mut content) {
                (Unit::ParameterSet(key), _) => self.slices.may_change |= self.parameter_sets.insert(key, unit),
                (Unit::FirstSlice(header), Content::NoPicture) => content = Content::Picture(header, vec![unit]),
                (Unit::Unreadable, Content::NoPicture) => content = Content::Unreadable,
                (Unit::FirstSlice(_) | Unit::Unreadable, _) => {
                    let problem = "a message holds several pictures: have the sender put each in its own";
                    return Err(VideoError::Unsupported(problem.into()));
                }
                (Unit::LaterSlice(_) | Unit::Checksum(_), Content::NoPicture) => {
                    return Err(VideoError::Damaged("its first slice is missing. Each message needs a whole picture"));
                }
                (Unit::LaterSlice(address), Content::Picture(_, units)) => {
                    units.push(unit);
                    addresses.extend(address);
                }
                (Unit::Checksum(checksum), Content::Picture(header, _)) => header.checksum = Some(checksum),
                _ => {}
            }
        }
        if let Content::Picture(header, _) = &content {
            self.check_whole(header, addresses)?;
        }
        Ok(content)
    }

    /// Holds a picture to the habits of its encoder. A checksum comes last, so a packet that is cut short has lost it.
    fn check_whole(&mut self, header: &Header, addresses: Vec<u32>) -> Result<()> {
        let expects_checksum = self.checksums_in_a_row > 1 && !self.slices.may_change;
        self.checksums_in_a_row = header.checksum.map_or(0, |_| self.checksums_in_a_row.saturating_add(1));
        if self.slices.lacks_one(addresses, header.kind) {
            return Err(VideoError::Damaged("one of its slices is missing"));
        }
        if expects_checksum && header.checksum.is_none() {
            return Err(VideoError::Damaged("it lacks the checksum that the stream's other pictures have"));
        }
        Ok(())
    }
}

/// Where the slices after the first start. Nothing in H.265 says how many a picture has, but most encoders cut each alike.
#[derive(Default)]
struct SliceLayout {
    last: Vec<u32>,
    /// The last that two pictures in a row have had.
    usual: Vec<u32>,
    /// Some encoders cut their key frames in another way than the rest.
    of_last_key_frame: Option<Vec<u32>>,
    /// New parameter sets have come, so the next key frame may start another stream.
    may_change: bool,
}

impl SliceLayout {
    /// Notes the next picture's, and says whether those are the usual ones with some left out.
    fn lacks_one(&mut self, addresses: Vec<u32>, kind: Kind) -> bool {
        let is_key_frame = matches!(kind, Kind::ClosedKey | Kind::OpenKey);
        if is_key_frame && self.may_change {
            *self = Self::default();
        }
        let mut lacks_one = addresses.len() < self.usual.len() && addresses.iter().all(|it| self.usual.contains(it));
        if is_key_frame {
            lacks_one &= self.of_last_key_frame.as_ref() != Some(&addresses);
            self.of_last_key_frame = Some(addresses.clone());
        }
        if addresses == self.last {
            self.usual.clone_from(&addresses);
        }
        self.last = addresses;
        lacks_one
    }
}
