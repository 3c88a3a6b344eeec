//! `image_to_tensor._native`: the library, CUDA and DLPack for the Python package beside this crate.
//!
//! The module is private, and the package is its only caller. The package checks shapes, types and strides, and
//! vouches for each address that it passes. `_native.pyi` describes the module from Python's side.

mod calibration;
mod dlpack;
mod engine;
mod error;
mod frame;
mod gpu;
mod process;
mod recipe;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        calibration::Calibration,
        dlpack::{read_capsule, to_capsule},
        engine::Engine,
        error::GpuError,
        frame::{ArrayLayout, Format, Frame},
        gpu::{Event, Gpu, GpuMemory},
        recipe::Recipe,
    };
}
