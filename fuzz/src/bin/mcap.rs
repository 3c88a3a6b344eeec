//! MCAP files, and the CDR messages in them.

#![no_main]

use image_to_tensor_fuzz::{Scratch, check, released};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check(&Scratch::with("bag.mcap", data).path, &released("results/frames.jsonl"));
});
