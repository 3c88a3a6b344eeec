//! What a codec is given.

use std::collections::BTreeMap;

use super::bits::START_CODE;
use super::header::Header;
use super::stream::Standard;

/// A stream's latest parameter sets. They may have come in a packet that was skipped, or that another codec was given.
#[derive(Default)]
pub(super) struct ParameterSets {
    /// By type and id, each with the count at which it came.
    latest: BTreeMap<[u32; 2], (u64, Vec<u8>)>,
    count: u64,
}

impl ParameterSets {
    /// Says whether it takes the place of a different one.
    pub fn insert(&mut self, key: [u32; 2], set: &[u8]) -> bool {
        self.count += 1;
        self.latest.insert(key, (self.count, set.into())).is_some_and(|(_, old)| old != set)
    }
}

/// A picture whose references have all been decoded.
pub(super) struct Coded<'a> {
    /// The codec passes this on to the decoded picture.
    pub number: i64,
    pub standard: Standard,
    pub header: &'a Header,
    pub units: &'a [&'a [u8]],
    pub sets: &'a ParameterSets,
}

impl Coded<'_> {
    /// The pieces of a packet for a codec that has had so many parameter sets, which it then counts as sent. FFmpeg
    /// gets each only once, so that a damaged one does not fail the next key frame too.
    pub fn pieces(&self, sets_sent: &mut u64) -> Vec<&[u8]> {
        let sent = std::mem::replace(sets_sent, self.sets.count);
        let sets = self.sets.latest.values().filter(|(count, _)| *count > sent).map(|(_, set)| set.as_slice());
        sets.chain(self.units.iter().copied()).flat_map(|unit| [&START_CODE, unit]).collect()
    }
}
