//! The JSON files of Transformers and timm.

#![no_main]

use image_to_tensor::model;
use image_to_tensor_fuzz::Scratch;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    model::import(&Scratch::with("preprocessor_config.json", data).path, None).ok();
});
