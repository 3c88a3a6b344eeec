//! Turns camera frames into the tensor that a neural network expects, exactly as the model's own
//! preprocessing does, with the same bits on the GPU and the CPU. This library needs no ROS; the
//! nodes and the offline tool are thin shells around it.
//!
//! A [`Frame`] is a checked view of what a camera sent, a [`Recipe`] is what a model wants, and an
//! [`Engine`] makes a [`Tensor`] of the two. Use it through a [`Session`], which refuses a frame that would give a
//! useless tensor.
//!
//! ```
//! use image_to_tensor::{Engine, EngineOptions, Frame, Recipe, Session, Tensor};
//!
//! let recipe = Recipe::preset("ultralytics")?;
//! let mut session = Session::new(Engine::new(&EngineOptions::default())?); // The GPU, if there is one.
//! let mut tensor = Tensor::new(); // Reuse it for every frame.
//!
//! let red = [0, 0, 255].repeat(1280 * 720);
//! session.convert(&recipe, [Frame::packed(1280, 720, "bgr8", &red)?], &mut tensor)?;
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
//! Parts of a frame, one of them upside down, into memory of your own. [`Plane`] and [`Destination`] also describe GPU
//! memory, and the stream that the work belongs on.
//!
//! ```
//! use image_to_tensor::*;
//!
//! let recipe = Recipe::new(RecipeOptions { width: 2, height: 2, dtype: Dtype::Uint8, color_order: ColorOrder::Gray, ..Default::default() })?;
//! let mut upside_down = recipe.camera();
//! upside_down.rotate = Rotation::Half;
//! let frame = Entry::new(Frame::packed(4, 2, "mono8", &[1, 2, 3, 4, 5, 6, 7, 8])?);
//! let entries = [frame.with_region([0, 0, 2, 2]), frame.with_region([2, 0, 2, 2]).with_camera(&upside_down)];
//!
//! let (mut engine, mut memory) = (Engine::new(&EngineOptions::default())?, [0; 8]);
//! let batch = engine.plan(&recipe, entries)?;
//! engine.run_into(&batch, Destination::host(&mut memory))?;
//! assert_eq!(memory, [1, 2, 5, 6, 8, 7, 4, 3]);
//! # Ok::<(), Error>(())
//! ```
//!
//! # Cargo features
//!
//! All are on by default. `cuda` compiles the GPU's kernels, `tool` is the offline command, and `ros` the
//! nodes, which alone need a sourced ROS 2.

#[cfg(target_endian = "big")]
compile_error!("pixels are handled as little-endian words");

// The tests share their helpers with those in `tests/`, which know the crate by its name.
#[cfg(test)]
extern crate self as image_to_tensor;

mod backend;
#[cfg(feature = "tool")]
mod bag;
mod base;
mod engine;
mod error;
mod ffi;
mod frame;
#[cfg_attr(not(feature = "ros"), allow(dead_code, reason = "only a component has a log of its own"))]
mod logging;
#[cfg(any(feature = "ros", feature = "tool"))]
#[cfg_attr(not(all(feature = "ros", feature = "tool")), allow(dead_code, reason = "each uses a part of it"))]
mod middleware;
pub mod model;
pub mod params;
#[cfg_attr(not(feature = "ros"), allow(dead_code, unused_imports, reason = "it is tested without the nodes too"))]
mod pipeline;
mod plan;
mod recipe;
#[cfg(feature = "ros")]
#[doc(hidden)]
pub mod ros;
mod session;
pub mod settings;
pub mod share;
mod tensor;
#[cfg(test)]
mod tests;
#[cfg(feature = "tool")]
#[doc(hidden)]
pub mod tool;
mod video;

#[doc(hidden)]
pub use backend::cpu::masks;
pub use backend::cuda::{Event, Gpu, GpuMemory};
pub use base::hint::Hint;
pub use base::limits;
pub use base::memory::{Aligned, Buffer};
/// The version that [`Engine::stream`] belongs to.
pub use cudarc;
pub use engine::DeviceTensor;
pub use engine::{
    Backend, Batch, Decoded, Decoder, Destination, Engine, EngineOptions, Entry, ImageEncoding, ImageOptions, Stream,
};
pub use error::{Error, Result, VideoError};
pub use frame::{ColorOrder, Encoding, Frame, FrameError, FrameFormat, Image, Picture, Plane, RawFrame, YuvMatrix};
pub use params::ParameterError;
pub use plan::{Letterbox, Plan};
pub use recipe::{
    Calibration, CalibrationError, CalibrationFiles, CameraInfo, CameraSettings, ChannelSettings, Dtype, Flip,
    Interpolation, Layout, PadValue, Placement, Recipe, RecipeOptions, ResizeMode, Rotation, Rounding, SizeFormula,
    Stack,
};
pub use session::{Judged, Session, Verdict, Warning, WarningKind};
pub use tensor::{Tensor, TensorInfo};
pub use video::{Carrier, Packet, VideoDecoder, VideoPicture};
