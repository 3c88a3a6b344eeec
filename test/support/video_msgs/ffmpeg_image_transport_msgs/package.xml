<?xml version="1.0"?>
<package format="3">
  <name>ffmpeg_image_transport_msgs</name>
  <version>0.0.0</version>
  <description>For the tests: the one message of this name's package that carries video.</description>
  <maintainer email="maintainers@example.com">The image_to_tensor maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <depend>std_msgs</depend>
  <member_of_group>rosidl_interface_packages</member_of_group>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
