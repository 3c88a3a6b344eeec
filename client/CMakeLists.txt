cmake_minimum_required(VERSION 3.16)
project(image_to_tensor_client CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(image_to_tensor_msgs REQUIRED)
find_package(Threads REQUIRED)

# The CUDA driver is loaded at run time, so this builds and runs without CUDA.
add_library(${PROJECT_NAME} SHARED
  src/connection.cpp src/driver.cpp src/fork.cpp src/gpu_work.cpp src/python_api.cpp src/tensor_reader.cpp)
target_compile_features(${PROJECT_NAME} PUBLIC cxx_std_17)
target_compile_options(${PROJECT_NAME} PRIVATE -Wall -Wextra -Wpedantic)
target_include_directories(${PROJECT_NAME} PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include/${PROJECT_NAME}>)
# Whoever borrows also subscribes, and so needs the messages' type support as well as their headers.
target_link_libraries(${PROJECT_NAME}
  PUBLIC
    image_to_tensor_msgs::image_to_tensor_msgs__rosidl_generator_cpp
    image_to_tensor_msgs::image_to_tensor_msgs__rosidl_typesupport_cpp
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# CUDA may call back into this library after the component that loaded it has been unloaded.
target_link_options(${PROJECT_NAME} PRIVATE LINKER:-z,nodelete)

install(TARGETS ${PROJECT_NAME} EXPORT ${PROJECT_NAME} LIBRARY DESTINATION lib)
install(DIRECTORY include/ DESTINATION include/${PROJECT_NAME})
ament_python_install_package(${PROJECT_NAME})

ament_export_targets(${PROJECT_NAME} HAS_LIBRARY_TARGET)
ament_export_dependencies(image_to_tensor_msgs)
ament_package()
