//! ONNX files.

#![no_main]

use image_to_tensor::model::{self, OnnxModel};
use image_to_tensor::{Recipe, RecipeOptions};
use image_to_tensor_fuzz::Scratch;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = Scratch::with("model.onnx", data);
    model::import(&file.path, Some(&RecipeOptions::default())).ok();
    if let Ok(model) = OnnxModel::read(&file.path) {
        model.misfits(&Recipe::default(), None);
    }
});
