//! Turns camera frames into the tensor that a neural network expects, exactly as the model's own
//! preprocessing does, with the same bits on the GPU and the CPU. This library needs no ROS; the
//! nodes and the offline tool are thin shells around it.
//!
//! A [`Frame`] is a checked view of what a camera sent, a [`Recipe`] is what a model wants, and an
//! [`Engine`] makes a [`Tensor`] of the two.
//!
//! ```
//! use image_to_tensor::{Engine, EngineOptions, Frame, Recipe, Tensor};
//!
//! let recipe = Recipe::preset("ultralytics")?;
//! let mut engine = Engine::new(&EngineOptions::default())?; // The GPU, if there is one.
//! let mut tensor = Tensor::new(); // Reuse it for every frame.
//!
//! let red = [0, 0, 255].repeat(1280 * 720);
//! engine.convert(&recipe, [Frame::packed(1280, 720, "bgr8", &red)?], &mut tensor)?;
//!
//! assert_eq!(tensor.info().shape, [1, 3, 640, 640]);
//! assert_eq!(tensor.as_f32().unwrap()[320 * 640], 1.0);
//!
//! // A detector's box, back in the camera's pixels.
//! let letterbox = tensor.info().letterboxes[0];
//! assert_eq!(letterbox.box_to_source([0.0, 140.0, 640.0, 500.0]), [0.0, 0.0, 1280.0, 720.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A recipe of your own, a batch of unlike frames, and the way back to an image:
//!
//! ```
//! use image_to_tensor::*;
//!
//! let recipe = Recipe::new(RecipeOptions { width: 64, height: 64, dtype: Dtype::Float16, ..Default::default() })?;
//! let mut engine = Engine::new(&EngineOptions::default())?;
//! let (gray, yuv) = ([200; 32 * 16], [128; 100 * 100 * 2]);
//! let mut tensor = Tensor::new();
//! engine.convert(&recipe, [Frame::packed(32, 16, "mono8", &gray)?, Frame::packed(100, 100, "yuyv", &yuv)?], &mut tensor)?;
//! assert_eq!(tensor.info().shape, [2, 3, 64, 64]);
//!
//! let options = ImageOptions { remove_padding: true, ..Default::default() };
//! let image = engine.restore(tensor.info(), tensor.data(), 0, &options)?;
//! assert_eq!(image.data(), [200; 64 * 32 * 3]);
//! # Ok::<(), Error>(())
//! ```
//!
//! # Cargo features
//!
//! All are on by default. `cuda` is the GPU back end, `tool` the offline command, and `ros` the
//! nodes, which alone need a sourced ROS 2.

#[cfg(target_endian = "big")]
compile_error!("pixels are handled as little-endian words");

mod backend;
#[cfg(feature = "tool")]
mod bag;
mod engine;
mod error;
mod frame;
pub mod limits;
#[cfg(any(feature = "ros", feature = "tool"))]
#[cfg_attr(not(all(feature = "ros", feature = "tool")), allow(dead_code, reason = "each uses a part of it"))]
mod middleware;
pub mod params;
#[cfg(any(feature = "ros", test))]
#[cfg_attr(not(feature = "ros"), allow(dead_code, unused_imports, reason = "it is tested without the nodes too"))]
mod pipeline;
mod plan;
mod recipe;
#[cfg(feature = "ros")]
#[doc(hidden)]
pub mod ros;
pub mod settings;
pub mod share;
mod sync;
mod tensor;
#[cfg(test)]
mod tests;
#[cfg(feature = "tool")]
#[doc(hidden)]
pub mod tool;

pub use engine::{Backend, Batch, Engine, EngineOptions, ImageEncoding, ImageOptions};
#[cfg(feature = "cuda")]
pub use engine::{DeviceFrames, DeviceTensor};
pub use error::{Error, Result};
pub use frame::{Encoding, Frame, FrameError, FrameFormat, Image, Picture, RawFrame};
pub use params::ParameterError;
pub use plan::{Letterbox, Plan};
pub use recipe::{
    ColorOrder, Dtype, Flip, Interpolation, Layout, Placement, Recipe, RecipeOptions, ResizeMode, Rotation, Rounding,
    YuvMatrix,
};
pub use tensor::{Aligned, Buffer, Tensor, TensorInfo};
