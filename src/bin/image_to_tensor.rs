//! The offline tool.

#[cfg(feature = "tool")]
use image_to_tensor::tool::main;

#[cfg(not(feature = "tool"))]
fn main() -> Result<(), &'static str> {
    Err("this was built without the Cargo feature `tool`: add --features tool")
}
