//! Reads each packet's headers, and takes from it what the decoder needs.

use std::collections::{BTreeMap, BTreeSet};

use super::bits::{self, START_CODE};
use super::error::{Result, VideoError};
use super::header::{Header, Kind, Parser, Unit};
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
    parameter_sets: BTreeMap<[u32; 2], Vec<u8>>,
    /// Those that the decoder has not had. They may have come in a packet that was skipped.
    unsent: BTreeSet<[u32; 2]>,
    slices: SliceLayout,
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
            parameter_sets: BTreeMap::new(),
            unsent: BTreeSet::new(),
            slices: SliceLayout::default(),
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
                (Unit::ParameterSet(key), _) => self.keep(key, unit),
                (Unit::FirstSlice(header), Content::NoPicture) => content = Content::Picture(header, vec![unit]),
                (Unit::Unreadable, Content::NoPicture) => content = Content::Unreadable,
                (Unit::FirstSlice(_) | Unit::Unreadable, _) => {
                    let problem = "a message holds several pictures: have the sender put each in its own";
                    return Err(VideoError::Unsupported(problem.into()));
                }
                (Unit::LaterSlice(_) | Unit::Checksum, Content::NoPicture) => {
                    return Err(VideoError::Damaged("its first slice is missing. Each message needs a whole picture"));
                }
                (Unit::LaterSlice(address), Content::Picture(_, units)) => {
                    units.push(unit);
                    addresses.extend(address);
                }
                (Unit::Checksum, Content::Picture(_, units)) => units.push(unit),
                _ => {}
            }
        }
        if let Content::Picture(header, _) = &content
            && self.slices.lacks_one(addresses, header.kind)
        {
            return Err(VideoError::Damaged("one of its slices is missing"));
        }
        Ok(content)
    }

    fn keep(&mut self, key: [u32; 2], parameter_set: &[u8]) {
        self.unsent.insert(key);
        if self.parameter_sets.insert(key, parameter_set.into()).is_some_and(|old| old != parameter_set) {
            self.slices.may_change = true;
        }
    }

    /// The pieces of a packet that has these units, and the parameter sets that are new.
    pub fn pieces<'a>(&'a self, units: &[&'a [u8]]) -> Vec<&'a [u8]> {
        let sets = self.unsent.iter().map(|key| self.parameter_sets[key].as_slice());
        sets.chain(units.iter().copied()).flat_map(|unit| [&START_CODE, unit]).collect()
    }

    pub fn note_sent(&mut self) {
        self.unsent.clear();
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
