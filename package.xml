<?xml version="1.0"?>
<package format="3">
  <name>image_to_tensor</name>
  <version>0.1.0</version>
  <description>Turns camera frames into the tensor a neural network expects, on the GPU or the CPU.</description>
  <maintainer email="maintainers@example.com">The image_to_tensor maintainers</maintainer>
  <license>Apache-2.0</license>

  <depend>diagnostic_msgs</depend>
  <depend>image_to_tensor_msgs</depend>
  <depend>sensor_msgs</depend>
  <depend>std_msgs</depend>

  <!-- What rclrs, which comes from crates.io, links and compiles in. -->
  <depend>action_msgs</depend>
  <depend>builtin_interfaces</depend>
  <depend>rcl</depend>
  <depend>rcl_action</depend>
  <depend>rcl_interfaces</depend>
  <depend>rosgraph_msgs</depend>
  <depend>unique_identifier_msgs</depend>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>

  <export>
    <build_type>ament_cargo</build_type>
  </export>
</package>
