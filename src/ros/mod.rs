//! The nodes: a thin shell around the library. Public only for the executables in `src/bin`.

mod arguments;
pub mod camera_node;
mod environment;
mod input;
mod logging;
mod messages;
mod parameter_services;
mod qos;
#[cfg(feature = "tool")]
pub mod replay_node;
mod runtime;
mod silence;
pub mod tensor_to_image_node;
