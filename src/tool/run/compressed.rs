//! JPEG and PNG frames that are kept beyond their turn in the bag, so that several can be decoded at once.

use crate::bag::{CalibratedMessage, CameraMessage, Header, ImageData};
use crate::engine::{Decoded, Decoder, Entry};
use crate::frame::Picture;
use crate::pipeline::{Calibrated, FrameSet};
use crate::recipe::Recipe;

struct CompressedMessage {
    header: Header,
    format: String,
    data: Vec<u8>,
}

/// The frames of one batch, with room for their pixels.
pub(super) struct CompressedSet {
    set: FrameSet<Calibrated<CompressedMessage>>,
    pub decoded: Vec<Decoded>,
}

impl CompressedSet {
    /// Gives `None` if any frame is raw, since that is quicker to convert than to copy.
    pub fn copy_of(set: &FrameSet<CalibratedMessage>) -> Option<Self> {
        let mut frames = Vec::new();
        for (camera, frame) in &set.frames {
            let Some(frame) = frame else {
                frames.push((*camera, None));
                continue;
            };
            let CameraMessage { header, pixels: ImageData::Compressed { format, data } } = &frame.message else {
                return None;
            };
            let copy = CompressedMessage { header: header.clone(), format: format.clone(), data: data.to_vec() };
            frames.push((*camera, Some(frame.with_message(copy))));
        }
        Some(Self::new(set.with_frames(frames)))
    }

    pub fn of_file(camera: usize, header: Header, data: Vec<u8>) -> Self {
        let message = CompressedMessage { header, format: String::new(), data };
        Self::new(FrameSet::of_frames([(camera, Some(Calibrated::alone(message)))]))
    }

    fn new(set: FrameSet<Calibrated<CompressedMessage>>) -> Self {
        Self { decoded: Decoded::several(set.frames.len()), set }
    }

    pub fn compressed_bytes(&self) -> usize {
        self.set.present().map(|(_, frame)| frame.message.data.len()).sum()
    }

    /// Returns the bytes of the pixels. A failure is kept in `decoded`, until its frame is planned.
    pub fn decode(&self, decoder: &Decoder, recipe: &Recipe) -> usize {
        let entries = self.set.entries(recipe, &self.decoded, CompressedMessage::entry);
        // Each entry says which camera it is from, so those that are refused already can be left out.
        decoder.decode(recipe, &Vec::from_iter(entries.iter().flatten().copied()));
        let mut bytes = 0;
        for (place, entry) in entries.iter().enumerate() {
            if let Ok(entry) = entry
                && let Ok(Some(frame)) = decoder.frame(recipe, place, entry)
            {
                bytes += frame.format().packed_bytes();
            }
        }
        bytes
    }

    pub fn messages(&self) -> FrameSet<CalibratedMessage<'_>> {
        let frames =
            self.set.frames.iter().map(|(camera, frame)| {
                (*camera, frame.as_ref().map(|frame| frame.with_message(frame.message.borrowed())))
            });
        self.set.with_frames(frames)
    }
}

impl CompressedMessage {
    fn entry<'a>(&'a self, decoded: &'a Decoded) -> Entry<'a> {
        Entry::of_picture(Picture::Compressed { format: &self.format, data: &self.data }, decoded)
    }

    fn borrowed(&self) -> CameraMessage<'_> {
        let pixels = ImageData::Compressed { format: self.format.clone(), data: &self.data };
        CameraMessage { header: self.header.clone(), pixels }
    }
}
