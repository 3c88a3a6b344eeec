//! The `frames.jsonl` that `check` compares with.

#![no_main]

use image_to_tensor_fuzz::{Scratch, check, released};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check(&released("bag.mcap"), &Scratch::with("frames.jsonl", data).path);
});
