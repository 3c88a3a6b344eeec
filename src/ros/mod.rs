//! The nodes, in their own executables and in a component container. Public only for the executables in `src/bin`.

mod arguments;
pub mod camera_node;
mod component;
mod environment;
mod heap;
mod host;
mod lifecycle;
mod messages;
mod parameter_services;
mod process;
mod qos;
#[cfg(feature = "tool")]
pub mod replay_node;
mod runtime;
mod silence;
mod subscription;
pub mod tensor_to_image_node;
mod throttle;
pub(crate) mod video_messages;
