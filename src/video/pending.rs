//! The packets that are in the decoder, and the pictures that wait for them.
//!
//! FFmpeg tells of some damage only when it gives out the damaged picture. A B-frame is given out before the later
//! picture that it was predicted from, so it is held here until that one has proved whole.

use std::collections::VecDeque;

use super::error::{Result, VideoError};
use super::ffmpeg::DecodedPlanes;
use super::packet::Planes;
use super::picture::VideoPicture;

/// No picture is shown more packets after its own than this. One that is still in the decoder then was dropped.
const LONGEST_DELAY: i64 = 32;

const NOT_SHOWN: VideoError = VideoError::Damaged("the decoder gave no picture for it");

pub(super) struct Pending<T> {
    /// Packets are numbered in the order of decoding.
    next_number: i64,
    in_decoder: VecDeque<(i64, T, Planes)>,
    /// In the order of showing.
    decoded: VecDeque<(i64, T, Result<VideoPicture>)>,
    first_damaged: Option<i64>,
    /// What has become of each packet.
    pub ready: VecDeque<(T, Result<VideoPicture>)>,
}

impl<T> Pending<T> {
    pub fn new() -> Self {
        let (in_decoder, decoded, ready) = Default::default();
        Self { next_number: 0, in_decoder, decoded, first_damaged: None, ready }
    }

    /// Gives the number that the decoder is to pass on to the packet's picture.
    pub fn add(&mut self, tag: T, planes: Planes) -> i64 {
        self.next_number += 1;
        self.in_decoder.push_back((self.next_number, tag, planes));
        self.next_number
    }

    pub fn receive(&mut self, decoded: DecodedPlanes) {
        let number = decoded.number();
        let place = self.in_decoder.iter().position(|(own, ..)| *own == number);
        let Some((_, tag, planes)) = place.and_then(|place| self.in_decoder.remove(place)) else { return };
        if decoded.is_damaged() {
            self.note_damage(number);
        }
        self.decoded.push_back((number, tag, VideoPicture::new(decoded, planes)));
    }

    pub fn note_damage(&mut self, number: i64) {
        self.first_damaged = Some(self.first_damaged.map_or(number, |first| first.min(number)));
    }

    pub fn has_damage(&self) -> bool {
        self.first_damaged.is_some()
    }

    /// Passes on the pictures that no packet in the decoder can spoil any more.
    pub fn release(&mut self) {
        self.give_up_before(self.next_number - LONGEST_DELAY);
        let oldest = self.in_decoder.front().map_or(i64::MAX, |(number, ..)| *number);
        let settled = self.decoded.iter().take_while(|(number, ..)| *number < oldest).count();
        for (number, tag, picture) in self.decoded.drain(..settled) {
            let outcome = match self.first_damaged {
                Some(first) if number == first => Err(VideoError::Damaged("its picture cannot be decoded")),
                Some(first) if number > first => Err(VideoError::AfterDamage),
                _ => picture,
            };
            self.ready.push_back((tag, outcome));
        }
    }

    /// For when the decoder has given all that it will.
    pub fn release_all(&mut self) {
        self.give_up_before(i64::MAX);
        self.release();
        self.first_damaged = None;
    }

    fn give_up_before(&mut self, end: i64) {
        let overdue = self.in_decoder.partition_point(|(number, ..)| *number < end);
        self.decoded.extend(self.in_decoder.drain(..overdue).map(|(number, tag, _)| (number, tag, Err(NOT_SHOWN))));
    }
}
