//! The fields of an `Image` message.

#![no_main]

use image_to_tensor::{Encoding, Frame, RawFrame};
use image_to_tensor_fuzz::convert;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&[encoding, width, height, step, flags], data)) = data.split_first_chunk() else { return };
    let encoding = Encoding::ALL[usize::from(encoding) % Encoding::ALL.len()].name();
    let [width, height, step] = [width, height, step].map(u32::from);
    convert(Frame::new(RawFrame { width, height, step, encoding, big_endian: flags & 1 == 1, data }, None));
});
