//! The `replay` node.

fn main() -> std::process::ExitCode {
    #[cfg(all(feature = "ros", feature = "tool"))]
    return image_to_tensor::ros::replay_node::main();
    #[cfg(not(all(feature = "ros", feature = "tool")))]
    {
        eprintln!(
            "This was built without the Cargo features `ros` and `tool`: build it with colcon, in a sourced ROS 2."
        );
        2.into()
    }
}
