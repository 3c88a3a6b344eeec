cmake_minimum_required(VERSION 3.18)
project(image_to_tensor_container_bench CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic>")

find_package(ament_cmake REQUIRED)
find_package(composition_interfaces REQUIRED)
find_package(image_to_tensor_client REQUIRED)
find_package(image_to_tensor_cpp REQUIRED)
find_package(rclcpp REQUIRED)
find_package(rclcpp_components REQUIRED)
find_package(sensor_msgs REQUIRED)

# The CUDA driver is loaded at run time, so this builds and runs without CUDA.
add_library(gpu STATIC src/gpu.cpp)
target_link_libraries(gpu PRIVATE ${CMAKE_DL_LIBS})

# Each component has a library of its own, so that a container loads only what its contender needs.
macro(add_components source classes)
  set(target container_bench_${source})
  add_library(${target} SHARED src/${source}.cpp)
  target_link_libraries(${target} PRIVATE rclcpp::rclcpp rclcpp_components::component ${sensor_msgs_TARGETS} ${ARGN})
  foreach(class ${classes})
    rclcpp_components_register_nodes(${target} container_bench::${class})
  endforeach()
  install(TARGETS ${target} LIBRARY DESTINATION lib)
endmacro()

add_components(camera Camera)
add_components(borrowing_detector BorrowingDetector gpu image_to_tensor_client::image_to_tensor_client)
add_components(engine_detector EngineDetector gpu image_to_tensor_cpp::engine)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  # Debian ships OpenCV's CMake files only with the whole of OpenCV, and two of its libraries are enough.
  find_path(OPENCV_HEADERS opencv2/imgproc.hpp PATH_SUFFIXES opencv4 opencv5 REQUIRED)
  find_library(OPENCV_CORE opencv_core REQUIRED)
  find_library(OPENCV_IMGPROC opencv_imgproc REQUIRED)
  add_library(peers STATIC ../peers/copies.cu ../peers/plain_kernels.cu)
  target_compile_options(peers PRIVATE -Xcompiler=-fopenmp)
  target_include_directories(peers SYSTEM INTERFACE ../peers ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${OPENCV_HEADERS})
  add_components(careful_detectors "StagingDetector;OpenCvDetector" gpu peers gomp ${OPENCV_CORE} ${OPENCV_IMGPROC})
else()
  message(NOTICE "The peers are left out: there is no CUDA compiler.")
endif()

add_executable(load_components src/load_components.cpp)
target_link_libraries(load_components PRIVATE rclcpp::rclcpp ${composition_interfaces_TARGETS})
install(TARGETS load_components DESTINATION lib/${PROJECT_NAME})

ament_package()
