//! The messages of compressed_depth_image_transport.
//!
//! The label is the original encoding and then `; compressedDepth`, perhaps with `png` or `rvl` after it. The data is a
//! header and a picture of 16-bit samples. They are the original's own, or for floats their quantised inverses.

use super::compressed::decode_png;
use super::{ColorOrder, Encoding, FrameError, FrameFormat, Image, Pixels, SampleType};
use crate::params::shortened;

pub(crate) fn is_compressed_depth(label: &str) -> bool {
    label.split_once(';').is_some_and(|(_, compression)| compression.contains("compressedDepth"))
}

pub(super) fn decode(label: &str, data: &[u8], input_encoding: Option<Encoding>) -> Result<Image, FrameError> {
    let (original, compression) = label.split_once(';').unwrap_or_default();
    // The header is a number for the format, which is always 0, and the two numbers of the quantisation.
    let (header, picture) = data.split_first_chunk::<12>().ok_or_else(cut_short)?;
    let [_, numerator, offset]: [f32; 3] = bytemuck::cast(*header);
    let mut image = match compression.trim() {
        "compressedDepth" | "compressedDepth png" => decode_png(picture)?,
        "compressedDepth rvl" => decode_rvl(picture)?,
        _ => return Err(FrameError::undecodable(format!("{:?} is neither png nor rvl", shortened(label)))),
    };
    let FrameFormat { width, height, encoding: stored, .. } = image.format;
    if stored.name() != "mono16" {
        return Err(FrameError::undecodable(format!("its picture is {stored}, and depth has one channel of 16 bits")));
    }
    match original.trim() {
        "32FC1" => {
            let mut metres = Image::blank(FrameFormat::new(width, height, depth(SampleType::F32))?)?;
            for (out, &sample) in metres.data.as_chunks_mut().0.iter_mut().zip(image.data.as_chunks().0) {
                let inverse = f32::from(u16::from_le_bytes(sample));
                *out = if inverse == 0.0 { f32::NAN } else { numerator / (inverse - offset) }.to_le_bytes();
            }
            Ok(metres)
        }
        // The sender does not know what its samples are, so the user may.
        "16UC1" | "mono16" if input_encoding == Some(stored) => Ok(image),
        "16UC1" | "mono16" => {
            image.format.encoding = depth(SampleType::U16);
            Ok(image)
        }
        other => Err(FrameError::undecodable(format!("it was {:?}, and depth is 16UC1 or 32FC1", shortened(other)))),
    }
}

fn depth(samples: SampleType) -> Encoding {
    Encoding::find(Pixels::Packed { order: ColorOrder::Depth, samples: 1 }, samples).expect("both kinds are encodings")
}

fn cut_short() -> FrameError {
    FrameError::undecodable("its depths are cut short or damaged")
}

/// After the width and the height, runs of holes and of depths take turns. Each depth is its step from the last.
fn decode_rvl(data: &[u8]) -> Result<Image, FrameError> {
    let (size, words) = data.split_first_chunk::<8>().ok_or_else(cut_short)?;
    let [width, height]: [u32; 2] = bytemuck::cast(*size);
    let mut image = Image::blank(FrameFormat::of_file(width, height, 1, SampleType::U16)?)?;
    let mut numbers = RvlNumbers { words: words.as_chunks().0.iter(), word: 0, nibbles: 0 };
    read_runs(&mut numbers, image.data.as_chunks_mut().0).ok_or_else(cut_short)?;
    Ok(image)
}

/// RVL has no checksum. Damage shows as a run or a depth out of range, or as data that is left over or missing.
fn read_runs(numbers: &mut RvlNumbers, mut pixels: &mut [[u8; 2]]) -> Option<()> {
    let mut depth = 0_u16;
    while !pixels.is_empty() {
        pixels.split_off_mut(..numbers.next()? as usize)?;
        for pixel in pixels.split_off_mut(..numbers.next()? as usize)? {
            let number = numbers.next()?;
            let step = (number >> 1) as i32 ^ -((number & 1) as i32);
            depth = u16::try_from(i32::from(depth) + step).ok()?;
            *pixel = depth.to_le_bytes();
        }
    }
    numbers.words.as_slice().is_empty().then_some(())
}

/// Each nibble has three bits of a number, the lowest first, and says whether more follow. A word's highest comes first.
struct RvlNumbers<'a> {
    words: std::slice::Iter<'a, [u8; 4]>,
    word: u32,
    nibbles: u32,
}

impl RvlNumbers<'_> {
    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let mut number = 0;
        for shift in (0..30).step_by(3) {
            if self.nibbles == 0 {
                (self.word, self.nibbles) = (u32::from_le_bytes(*self.words.next()?), 8);
            }
            let nibble = self.word >> 28;
            (self.word, self.nibbles) = (self.word << 4, self.nibbles - 1);
            number |= (nibble & 7) << shift;
            if nibble < 8 {
                return Some(number);
            }
        }
        None
    }
}
