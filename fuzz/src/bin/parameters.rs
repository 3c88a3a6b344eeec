//! Parameter files.

#![no_main]

use image_to_tensor::params::{self, Node, Source};
use image_to_tensor::settings::Settings;
use image_to_tensor_fuzz::Scratch;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = Scratch::with("parameters.yaml", data);
    params::load::<Settings>(&[Source::File(file.path)], Node::Named("/image_to_tensor"), &mut drop).ok();
});
