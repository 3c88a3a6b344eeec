<?xml version="1.0"?>
<package format="3">
  <name>image_to_tensor_client</name>
  <version>0.1.0</version>
  <description>For detector authors, in Python and C++: borrow shared tensors, and map results back to the camera image.</description>
  <maintainer email="maintainers@example.com">The image_to_tensor maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <depend>image_to_tensor_msgs</depend>
  <exec_depend>python3-numpy</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
