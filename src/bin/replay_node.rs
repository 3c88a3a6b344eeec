//! The `replay` node.

#[cfg(all(feature = "ros", feature = "tool"))]
use image_to_tensor::ros::replay_node::main;

#[cfg(not(all(feature = "ros", feature = "tool")))]
fn main() -> Result<(), &'static str> {
    Err("this was built without the Cargo features `ros` and `tool`: build it with colcon, in a sourced ROS 2")
}
