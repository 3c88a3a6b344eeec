//! The `tensor_to_image` node.

#[cfg(feature = "ros")]
use image_to_tensor::ros::tensor_to_image_node::main;

#[cfg(not(feature = "ros"))]
fn main() -> Result<(), &'static str> {
    Err("this was built without the Cargo feature `ros`: build it with colcon, in a sourced ROS 2")
}
