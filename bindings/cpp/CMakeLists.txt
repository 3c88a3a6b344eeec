cmake_minimum_required(VERSION 3.16)
project(image_to_tensor_cpp C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(ament_cmake REQUIRED)

# Cargo's shared library is installed beside the executables, where the loader does not look. A link makes it visible,
# and unlike a copy it cannot go stale.
ament_index_has_resource(rust_prefix packages image_to_tensor)
set(rust_library "${rust_prefix}/lib/image_to_tensor/libimage_to_tensor.so")
if(NOT EXISTS "${rust_library}")
  message(FATAL_ERROR "libimage_to_tensor.so is not installed: build the package image_to_tensor first")
endif()
file(RELATIVE_PATH link_text "${CMAKE_INSTALL_PREFIX}/lib" "${rust_library}")
install(DIRECTORY DESTINATION lib)
install(CODE "file(CREATE_LINK \"${link_text}\" \"\$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/libimage_to_tensor.so\" SYMBOLIC)")
ament_environment_hooks("${ament_cmake_package_templates_ENVIRONMENT_HOOK_LIBRARY_PATH}")

add_library(engine INTERFACE)
target_compile_features(engine INTERFACE cxx_std_17)
target_include_directories(engine INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include/${PROJECT_NAME}>)
target_link_libraries(engine INTERFACE
  $<BUILD_INTERFACE:${rust_library}> $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/lib/libimage_to_tensor.so>)
install(TARGETS engine EXPORT ${PROJECT_NAME})
install(DIRECTORY include/ DESTINATION include/${PROJECT_NAME})
ament_export_targets(${PROJECT_NAME})

find_package(rclcpp_components QUIET)
if(rclcpp_components_FOUND)
  find_package(image_to_tensor_msgs REQUIRED)
  find_package(sensor_msgs REQUIRED)
  add_library(image_to_tensor_component SHARED src/component.cpp src/endpoints.cpp src/host.cpp src/waiter.cpp)
  target_compile_options(image_to_tensor_component PRIVATE -Wall -Wextra -Wpedantic)
  target_link_libraries(image_to_tensor_component PRIVATE
    engine rclcpp_components::component ${image_to_tensor_msgs_TARGETS} ${sensor_msgs_TARGETS})
  # A converter that is stuck on the GPU lets go of its host only after the container has unloaded the component.
  target_link_options(image_to_tensor_component PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)
  install(TARGETS image_to_tensor_component LIBRARY DESTINATION lib)
  # It is listed under the node's package, since that is the name that users know.
  ament_index_register_resource(rclcpp_components PACKAGE_NAME image_to_tensor
    CONTENT "image_to_tensor::ImageToTensorNode;lib/libimage_to_tensor_component.so\n")
else()
  message(NOTICE "The component image_to_tensor::ImageToTensorNode is left out: rclcpp_components is not installed.")
endif()

ament_package()
