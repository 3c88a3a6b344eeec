//! The packets that are in the decoder, and the pictures that wait for them.
//!
//! FFmpeg tells of some damage only when it gives out the damaged picture. A B-frame is given out before the later
//! picture that it was predicted from, so it is held here until that one has proved whole.

use std::collections::VecDeque;

use super::header::{Checksum, Order};
use super::packet::Planes;
use super::picture::{Decoded, VideoPicture};
use super::{Result, VideoError};

/// No picture is shown more packets after its own than this. One that is still in the decoder then was dropped.
const LONGEST_DELAY: i64 = 32;

const NOT_DECODED: VideoError = VideoError::Damaged("its picture cannot be decoded");
const NOT_SHOWN: VideoError = VideoError::Damaged("the decoder gave no picture for it");

/// What is kept of a packet while it is in the decoder.
pub(super) struct Entry<T> {
    pub tag: T,
    pub planes: Planes,
    pub order: Option<Order>,
    pub crop: [u32; 4],
    pub checksum: Option<Checksum>,
}

pub(super) struct Pending<T> {
    /// Packets are numbered in the order of decoding.
    next_number: i64,
    in_decoder: VecDeque<(i64, Entry<T>)>,
    /// In the order of showing.
    decoded: VecDeque<(i64, T, Result<VideoPicture>)>,
    last_shown: Option<Order>,
    /// The first packet whose picture is wrong, and what is said of those after it.
    spoiled: Option<(i64, VideoError)>,
    /// What has become of each packet.
    pub ready: VecDeque<(T, Result<VideoPicture>)>,
}

impl<T> Pending<T> {
    pub fn new() -> Self {
        let (in_decoder, decoded, ready) = Default::default();
        Self { next_number: 0, in_decoder, decoded, last_shown: None, spoiled: None, ready }
    }

    /// Gives the number that the decoder is to pass on to the packet's picture.
    pub fn add(&mut self, entry: Entry<T>) -> i64 {
        self.next_number += 1;
        self.in_decoder.push_back((self.next_number, entry));
        self.next_number
    }

    pub fn receive(&mut self, Decoded { number, is_damaged, planes }: Decoded) {
        let place = self.in_decoder.iter().position(|(own, ..)| *own == number);
        let Some((_, entry)) = place.and_then(|place| self.in_decoder.remove(place)) else { return };
        if is_damaged || entry.checksum.is_some_and(|checksum| planes.contradict(checksum)) {
            self.spoil_from(number, VideoError::AfterDamage);
        }
        // A key frame that is lost just where the counts wrap leaves no trace but this gap in the order of showing.
        let last_shown = std::mem::replace(&mut self.last_shown, entry.order);
        if entry.order.zip(last_shown).is_some_and(|(order, last)| order.skips_zero_after(last)) {
            self.spoil_from(number.min(self.oldest_in_decoder()), VideoError::AfterLoss);
        }
        self.decoded.push_back((number, entry.tag, VideoPicture::new(planes, entry.crop, entry.planes)));
    }

    pub fn spoil_from(&mut self, number: i64, cause: VideoError) {
        if self.spoiled.as_ref().is_none_or(|(first, _)| number < *first) {
            self.spoiled = Some((number, cause));
        }
    }

    pub fn why_spoiled(&self) -> Option<VideoError> {
        self.spoiled.as_ref().map(|(_, cause)| cause.clone())
    }

    /// Passes on the pictures that no packet in the decoder can spoil any more.
    pub fn release(&mut self) {
        self.give_up_before(self.next_number - LONGEST_DELAY);
        let oldest = self.oldest_in_decoder();
        let settled = self.decoded.iter().take_while(|(number, ..)| *number < oldest).count();
        for (number, tag, picture) in self.decoded.drain(..settled) {
            let outcome = match &self.spoiled {
                Some((first, VideoError::AfterDamage)) if number == *first => Err(NOT_DECODED),
                Some((first, cause)) if number >= *first => Err(cause.clone()),
                _ => picture,
            };
            self.ready.push_back((tag, outcome));
        }
    }

    /// For when the decoder has given all that it will.
    pub fn release_all(&mut self) {
        self.give_up_before(i64::MAX);
        self.release();
        (self.last_shown, self.spoiled) = (None, None);
    }

    fn oldest_in_decoder(&self) -> i64 {
        self.in_decoder.front().map_or(i64::MAX, |(number, _)| *number)
    }

    fn give_up_before(&mut self, end: i64) {
        let overdue = self.in_decoder.partition_point(|(number, ..)| *number < end);
        self.decoded.extend(self.in_decoder.drain(..overdue).map(|(number, it)| (number, it.tag, Err(NOT_SHOWN))));
    }
}
