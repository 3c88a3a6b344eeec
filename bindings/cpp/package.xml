<?xml version="1.0"?>
<package format="3">
  <name>image_to_tensor_cpp</name>
  <version>0.1.0</version>
  <description>image_to_tensor inside a C++ process: the rclcpp component, and the engine for a detector's own callback.</description>
  <maintainer email="maintainers@example.com">The image_to_tensor maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <depend>image_to_tensor</depend>
  <depend>image_to_tensor_msgs</depend>
  <depend>rcl</depend>
  <depend>rcl_interfaces</depend>
  <depend>rclcpp</depend>
  <depend>rclcpp_components</depend>
  <depend>sensor_msgs</depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
