//! The readers of H.264 and H.265 headers. They need FFmpeg behind them.

#![no_main]

use image_to_tensor::{Carrier, Packet, VideoDecoder};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut decoder = VideoDecoder::new();
    // In a sample file, the byte 0xfe ends each packet.
    for (stamp, data) in (0..).zip(data.split(|&byte| byte == 0xfe)) {
        decoder.push(Packet { data, stamp, carrier: Carrier::CompressedVideo { format: "" } }, ());
        while decoder.pop().is_some() {}
    }
    decoder.finish();
    while decoder.pop().is_some() {}
});
