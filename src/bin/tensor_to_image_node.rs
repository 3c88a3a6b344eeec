//! The `tensor_to_image` node.

fn main() -> std::process::ExitCode {
    #[cfg(feature = "ros")]
    return image_to_tensor::ros::tensor_to_image_node::main();
    #[cfg(not(feature = "ros"))]
    {
        eprintln!("This was built without the Cargo feature `ros`: build it with colcon, in a sourced ROS 2.");
        2.into()
    }
}
