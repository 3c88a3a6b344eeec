# Uses the installed client as a detector's package would.
cmake_minimum_required(VERSION 3.16)
project(read_tensor C CXX)

find_package(image_to_tensor_client REQUIRED)
add_executable(read_tensor read_tensor.cpp)
target_compile_options(read_tensor PRIVATE -Wall -Wextra -Werror)
target_link_libraries(read_tensor image_to_tensor_client::image_to_tensor_client ${CMAKE_DL_LIBS})
