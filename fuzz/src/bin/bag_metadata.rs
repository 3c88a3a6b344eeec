//! A bag's `metadata.yaml`.

#![no_main]

use image_to_tensor_fuzz::{Scratch, check, released};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = Scratch::with("metadata.yaml", data);
    std::fs::copy(released("bag.mcap"), file.path.with_file_name("bag_0.mcap")).unwrap();
    check(file.path.parent().unwrap(), &released("results/frames.jsonl"));
});
