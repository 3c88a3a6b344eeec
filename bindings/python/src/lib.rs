//! `image_to_tensor._native`: the library, CUDA and DLPack for the Python package beside this crate.
//!
//! The module is private, and the package is its only caller. `_native.pyi` describes it from Python's side.

mod array;
mod borrow;
mod calibration;
mod device;
mod dlpack;
mod engine;
mod error;
mod frames;
mod labels;
mod layout;
mod numpy;
mod process;
mod recipe;
mod tensor;
mod video;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        calibration::Calibration,
        engine::Engine,
        error::{GpuError, PreprocessingWarning},
        labels::{Resampler, move_boxes, move_boxes_of_entries, move_oriented_boxes, move_points},
        recipe::Recipe,
        tensor::Tensor,
        video::{VideoDecoder, VideoPicture},
    };
}
