//! The `image_to_tensor` node.

fn main() -> std::process::ExitCode {
    #[cfg(feature = "ros")]
    return image_to_tensor::ros::camera_node::main();
    #[cfg(not(feature = "ros"))]
    {
        eprintln!("This was built without the Cargo feature `ros`: build it with colcon, in a sourced ROS 2.");
        2.into()
    }
}
