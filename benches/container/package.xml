<?xml version="1.0"?>
<package format="3">
  <name>image_to_tensor_container_bench</name>
  <version>0.1.0</version>
  <description>Times a frame's way from a camera to a detector in a component container.</description>
  <maintainer email="maintainers@example.com">The image_to_tensor maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>

  <depend>composition_interfaces</depend>
  <depend>image_to_tensor_client</depend>
  <depend>image_to_tensor_cpp</depend>
  <depend>libopencv-dev</depend>
  <depend>rclcpp</depend>
  <depend>rclcpp_components</depend>
  <depend>sensor_msgs</depend>
  <depend>std_msgs</depend>

  <exec_depend>image_to_tensor</exec_depend>
  <exec_depend>rmw_cyclonedds_cpp</exec_depend>
  <exec_depend>rmw_fastrtps_cpp</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
