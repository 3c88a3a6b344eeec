cmake_minimum_required(VERSION 3.16)
project(image_to_tensor_msgs)

# These messages are megabytes long, and unoptimised converters copy them a byte at a time.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/Letterbox.msg
  msg/Region.msg
  msg/Regions.msg
  msg/SharedTensor.msg
  msg/Tensor.msg
  msg/TensorInfo.msg
  srv/GetProgress.srv srv/ReportDelivery.srv
  DEPENDENCIES std_msgs
)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
