# Uses the installed C++ API as a detector's package would, and hosts the node as the component does.
cmake_minimum_required(VERSION 3.16)
project(cpp_tests C CXX)

find_package(image_to_tensor_client REQUIRED)
find_package(image_to_tensor_cpp REQUIRED)
find_package(image_to_tensor_msgs REQUIRED)
find_package(rcl_interfaces REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(Threads REQUIRED)
add_compile_options(-Wall -Wextra -Werror)
option(SANITIZE "Build the container with AddressSanitizer" ON)

# The wheels have rcl's headers and libraries, but not its CMake files.
add_library(plain_rcl INTERFACE)
foreach(package rcl rcl_yaml_param_parser rmw)
  find_library(${package}_library ${package} REQUIRED)
  target_link_libraries(plain_rcl INTERFACE ${${package}_library})
endforeach()
# A ROS that was built with one middleware has only that one's library.
find_library(middleware_library NAMES rmw_implementation rmw_fastrtps_cpp rmw_cyclonedds_cpp REQUIRED)
target_link_libraries(plain_rcl INTERFACE ${middleware_library})
foreach(header rcl/rcl.h rcl_yaml_param_parser/types.h rmw/rmw.h
    rosidl_dynamic_typesupport/api type_description_interfaces/srv)
  string(REGEX REPLACE "/.*" "" package ${header})
  find_path(${package}_headers ${header} PATH_SUFFIXES ${package})
  if(${package}_headers)
    target_include_directories(plain_rcl SYSTEM INTERFACE ${${package}_headers})
  endif()
endforeach()
foreach(messages image_to_tensor_msgs rcl_interfaces sensor_msgs)
  target_link_libraries(plain_rcl INTERFACE ${messages}::${messages}__rosidl_typesupport_cpp)
endforeach()
target_link_libraries(plain_rcl INTERFACE image_to_tensor_cpp::engine Threads::Threads ${CMAKE_DL_LIBS})

add_executable(convert_messages convert_messages.cpp)
target_link_libraries(convert_messages plain_rcl)

find_package(ffmpeg_image_transport_msgs QUIET)
find_package(foxglove_msgs QUIET)
if(ffmpeg_image_transport_msgs_FOUND AND foxglove_msgs_FOUND)
  add_executable(decode_video decode_video.cpp)
  target_link_libraries(decode_video plain_rcl foxglove_msgs::foxglove_msgs__rosidl_typesupport_cpp
    ffmpeg_image_transport_msgs::ffmpeg_image_transport_msgs__rosidl_typesupport_cpp)
endif()

add_executable(map_back map_back.cpp)
target_link_libraries(map_back plain_rcl image_to_tensor_client::image_to_tensor_client)

set(host ${CMAKE_CURRENT_SOURCE_DIR}/../../../bindings/cpp/src)
add_executable(rcl_container rcl_container.cpp watch_rcl.cpp ${host}/endpoints.cpp ${host}/host.cpp ${host}/waiter.cpp)
target_include_directories(rcl_container PRIVATE ${host})
target_link_libraries(rcl_container plain_rcl image_to_tensor_msgs::image_to_tensor_msgs__rosidl_typesupport_c)
target_link_options(rcl_container PRIVATE LINKER:--wrap=rcl_publisher_init,--wrap=rcl_publisher_fini)
if(SANITIZE)
  target_compile_options(rcl_container PRIVATE -fsanitize=address)
  target_link_options(rcl_container PRIVATE -fsanitize=address)
endif()

find_package(rclcpp_components QUIET)
if(rclcpp_components_FOUND)
  add_library(in_process SHARED in_process.cpp)
  target_link_libraries(in_process rclcpp_components::component image_to_tensor_cpp::engine
    image_to_tensor_client::image_to_tensor_client ${image_to_tensor_msgs_TARGETS} ${sensor_msgs_TARGETS})
  # With this, the build folder serves as an ament prefix.
  file(GENERATE OUTPUT share/ament_index/resource_index/rclcpp_components/in_process
    CONTENT "in_process::Camera;$<TARGET_FILE:in_process>\nin_process::Detector;$<TARGET_FILE:in_process>\n")
endif()
